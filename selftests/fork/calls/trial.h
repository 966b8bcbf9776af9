/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_TRIAL_H
#define SELFTESTS_TRIAL_H

#include <stdbool.h>
#include <sys/mman.h>

#include "support/backing.h"
#include "support/util.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PARTS 4
#define SEEN_LENGTH 256

/* In place of a part's seed. The parent's is INHERITED. */
enum { UNKNOWN = -1, ZEROES, INHERITED, WRITTEN };

/* The mapping that a trial works on. If it is partly marked, that is its two middle parts. */
struct subject {
	enum backing backing;
	char *start;
	size_t length;
	size_t part;
	/* Where each part is now and what it holds. The bytes are checked after every trial. */
	char *at[PARTS];
	int seeds[PARTS];
	/* What the trial saw, to be compared with its twin's. */
	char *seen;
};

/* Memory calls that a new child makes. */
struct trial {
	const char *name;
	void (*run)(struct subject *subject);
	/* The child must be the only process that maps its pages. */
	bool alone;
	/* The parent clears a marked part before the fork. Such a trial runs alone. */
	bool inherits_zeroes;
	/* If there is one, @run must dump core, and the parent calls this afterwards. */
	void (*read_core)(struct subject *subject);
};

void add_trial(struct trial *trial);

/* The arguments after the name are further members of its struct trial. */
#define TRIAL(id, ...)								\
	static void try_##id(struct subject *subject);				\
	static __attribute__((constructor)) void add_##id(void)			\
	{									\
		static struct trial trial = { #id, try_##id, __VA_ARGS__ };	\
										\
		add_trial(&trial);						\
	}									\
	static void try_##id(struct subject *subject)

void see(struct subject *subject, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Sees how a call ended that gives -1 or MAP_FAILED with errno, and tells if it succeeded. */
#define works(subject, call) see_result(subject, (long)(call))
bool see_result(struct subject *subject, long result);
/* Sees whether @bytes are none, some or all of @total, give or take an eighth. */
void see_share(struct subject *subject, const char *what, size_t bytes, size_t total);
/* Sees a field of /proc/self/smaps, such as "Swap:", as a share of the subject. */
void see_smaps(struct subject *subject, const char *field);
void see_resident(struct subject *subject);
/* Sees whether a system call can read and write the start of each part. */
void see_access(struct subject *subject);
/* The VmFlags of /proc/self/smaps. */
char *flags_at(const void *address);

/* The start of the marked parts. */
char *middle(const struct subject *subject);
/* Free address space, aligned as the subject is, for twice its length. */
char *elsewhere(const struct subject *subject);
void write_parts(struct subject *subject, int first, int count, int seed);
/* Notes what a call has made of these parts. */
void parts_hold(struct subject *subject, int first, int count, int seed);
void parts_moved(struct subject *subject, int first, int count, char *to);
bool bytes_are_right(const struct subject *subject);

/* The test makes this empty memory cgroup, and turns swap on. */
#define SQUEEZED "/sys/fs/cgroup/forksafe-squeezed"

#endif /* SELFTESTS_TRIAL_H */
