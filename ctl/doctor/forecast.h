/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_DOCTOR_FORECAST_H
#define FORKSAFE_CTL_DOCTOR_FORECAST_H

#include "ctl/doctor/cgroup.h"
#include "ctl/doctor/process.h"

/* What a fork would do now. The numbers are bytes. */
struct forecast {
	__u64 pinned;
	/* The pinned bytes that no mark covers, so that their address is not known. */
	__u64 unmarked;
	__u64 dontfork;

	/* The child would lack these, or might, although the program did not ask for that. */
	__u64 hidden;
	bool hides_heap;
	bool hides_stack;
	__u64 copied;
	__u64 copied_hugetlb;
	__u64 shared;
	/* Copy-on-write could move the parent off these pages while the adapter still uses them. */
	__u64 exposed;
	/* Marked hugetlb memory that the module must map into the child before that runs. */
	__u64 needs_child_setup;
	/* Marked private memory of a protected process that is not between its anchors. */
	__u64 outside;
	/* The part of @copied that "share" leaves to the hugetlb pool. */
	__u64 left_to_pool;
};

/* @verbs_hides: the process's libibverbs may have set MADV_DONTFORK. */
struct forecast forecast_fork(const struct process *process, const struct node *node,
			      const struct cgroup_limits *limits, bool verbs_hides);
/* How much pinned memory and snapshots a job may have and still share, or -1 if it cannot swap. */
long long most_unswappable(const struct node *node, const struct cgroup_limits *limits);

#endif /* FORKSAFE_CTL_DOCTOR_FORECAST_H */
