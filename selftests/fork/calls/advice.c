// SPDX-License-Identifier: MIT
/*
 * Trials of each advice to madvise(), but for MADV_HWPOISON and MADV_SOFT_OFFLINE, which
 * take pages from the node for good. MADV_PAGEOUT is in placement.c. The numbers are here
 * since older C libraries lack some.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "trial.h"

#define COLD 20
#define POPULATE_READ 22
#define POPULATE_WRITE 23
#define DONTNEED_LOCKED 24
#define COLLAPSE 25
#define GUARD_REMOVE 103

/* Each flag is two letters, after a space. */
static void see_flags_not_in(struct subject *subject, char sign, const char *flags,
			     const char *others)
{
	for (; strlen(flags) >= 3; flags += 3)
		if (!memmem(others, strlen(others), flags, 3))
			see(subject, "%c%.2s", sign, flags + 1);
}

static bool advise(struct subject *subject, int advice)
{
	char *before = flags_at(middle(subject)), *after;
	bool taken = works(subject, madvise(subject->start, subject->length, advice));

	after = flags_at(middle(subject));
	see_flags_not_in(subject, '+', after, before);
	see_flags_not_in(subject, '-', before, after);
	free(before);
	free(after);
	return taken;
}

/* The advice, and then the one that undoes it. */
#define PAIR(name, advice, opposite)		\
	TRIAL(name)				\
	{					\
		advise(subject, advice);	\
		advise(subject, opposite);	\
	}

PAIR(madv_random, MADV_RANDOM, MADV_NORMAL)
PAIR(madv_sequential, MADV_SEQUENTIAL, MADV_NORMAL)
PAIR(madv_mergeable, MADV_MERGEABLE, MADV_UNMERGEABLE)
PAIR(madv_hugepage, MADV_HUGEPAGE, MADV_NOHUGEPAGE)
PAIR(madv_dodump, MADV_DONTDUMP, MADV_DODUMP)

#define HINT(name, advice)			\
	TRIAL(name)				\
	{					\
		advise(subject, advice);	\
		see_resident(subject);		\
	}

HINT(madv_willneed, MADV_WILLNEED)
HINT(madv_cold, COLD)
HINT(madv_populate_read, POPULATE_READ)
HINT(madv_populate_write, POPULATE_WRITE)
HINT(madv_remove, MADV_REMOVE)

static void discard(struct subject *subject, int advice)
{
	if (advise(subject, advice))
		parts_hold(subject, 0, PARTS, ZEROES);
	see_resident(subject);
	write_parts(subject, 2, 1, WRITTEN);
}

TRIAL(madv_dontneed)
{
	discard(subject, MADV_DONTNEED);
}

TRIAL(madv_dontneed_locked)
{
	discard(subject, DONTNEED_LOCKED);
}

/* The kernel may keep or drop each page, until it is written again. */
TRIAL(madv_free)
{
	write_parts(subject, 0, PARTS, WRITTEN);
	if (advise(subject, MADV_FREE))
		parts_hold(subject, 0, PARTS, UNKNOWN);
	see_smaps(subject, "LazyFree:");
	write_parts(subject, 1, 1, INHERITED);
}

TRIAL(madv_free_unwritten)
{
	if (advise(subject, MADV_FREE))
		parts_hold(subject, 0, PARTS, UNKNOWN);
	write_parts(subject, 1, 1, WRITTEN);
}

TRIAL(madv_guard_install)
{
	if (advise(subject, GUARD_INSTALL))
		parts_hold(subject, 0, PARTS, ZEROES);
	see_access(subject);
	advise(subject, GUARD_REMOVE);
}

static void collapse(struct subject *subject)
{
	madvise(subject->start, subject->length, MADV_HUGEPAGE);
	if (advise(subject, COLLAPSE))
		see_smaps(subject, "AnonHugePages:");
}

TRIAL(madv_collapse)
{
	write_parts(subject, 0, PARTS, WRITTEN);
	collapse(subject);
}

TRIAL(madv_collapse_unwritten)
{
	collapse(subject);
}

/* The grandchild must lack the mapping, or hold @seed. */
static void fork_again(struct subject *subject, bool absent, int seed)
{
	pid_t child = fork();

	if (!child) {
		if (absent)
			_exit(mappings_between(subject->start, subject->length));
		parts_hold(subject, 0, PARTS, seed);
		require(bytes_are_right(subject));
		write_parts(subject, 1, 1, WRITTEN);
		_exit(!bytes_are_right(subject));
	}
	require(!wait_code(child));
}

TRIAL(madv_dofork)
{
	fork_again(subject, advise(subject, MADV_DONTFORK), INHERITED);
	if (advise(subject, MADV_DOFORK))
		fork_again(subject, false, INHERITED);
}

TRIAL(madv_wipeonfork)
{
	fork_again(subject, false, advise(subject, MADV_WIPEONFORK) ? ZEROES : INHERITED);
	if (advise(subject, MADV_KEEPONFORK))
		fork_again(subject, false, INHERITED);
}

/* A kernel may skip the page tables of a mapping that it takes for empty. */
TRIAL(fork)
{
	fork_again(subject, false, INHERITED);
	see_resident(subject);
}
