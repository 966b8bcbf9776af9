/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_DOCTOR_PROCESS_H
#define FORKSAFE_CTL_DOCTOR_PROCESS_H

#include "ctl/doctor/files.h"
#include "ctl/doctor/libraries.h"
#include "ctl/doctor/node.h"
#include "ctl/module/device.h"
#include "ctl/module/words.h"

/* A VMA that does not belong to a device driver. */
struct mapping {
	__u64 start;
	__u64 end;
	bool is_writable;
	bool is_shared;
	bool is_anonymous;
	bool is_hugetlb;
	bool is_heap;
	bool is_stack;
	bool dontfork;
};

struct process {
	int pid;
	struct contents status;
	struct contents environment;
	struct mapping *mappings;
	size_t nr_mappings;
	/* All VMAs, the drivers' too, as vm.max_map_count counts them. */
	size_t map_count;
	struct mark_listing listing;
	/* The addresses of the two [forksafe] mappings, or zero. A policy acts between them. */
	__u64 low_anchor;
	__u64 high_anchor;

	/* DEFAULT if it is not attached, or if the module cannot be asked. */
	enum forksafe_policy policy;
	bool is_protected;
	/* libforksafe stands in for libibverbs' fork support, or will at its first use. */
	bool is_wrapped;
};

/* Exits if the process is gone or is not the caller's to see. */
void process_examine(struct process *process, int pid, const struct node *node,
		     struct libraries *libraries);
void process_free(struct process *process);

struct contents proc_contents(int pid, const char *file);
/* The raw name: pass it through printable(). */
struct phrase process_name(int pid);
/* The value in a /proc/PID/environ, or NULL. */
const char *variable_in(const struct contents *environment, const char *name);

#endif /* FORKSAFE_CTL_DOCTOR_PROCESS_H */
