/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_DOCTOR_FORECAST_H
#define FORKSAFE_CTL_DOCTOR_FORECAST_H

#include "ctl/doctor/process.h"

/* What a fork would do now. All but the truths are in bytes. */
struct forecast {
	__u64 pinned;
	/* The part of that whose address is not known, for want of a mark. */
	__u64 unplaced;
	__u64 dontfork;

	/* Absent from the child, or perhaps so, through no wish of the program's. */
	__u64 hidden;
	bool hides_heap;
	bool hides_stack;
	__u64 copied;
	__u64 copied_hugetlb;
	__u64 shared;
	/* The parent may lose these pages to the child, and the adapter not notice. */
	__u64 exposed;
	/* Marked hugetlb memory that only the module's work in the child can supply. */
	__u64 needs_birth;
};

/* @verbs_hides: the process's libibverbs may have set MADV_DONTFORK. */
struct forecast forecast_fork(const struct process *process, const struct node *node,
			      bool verbs_hides);

#endif /* FORKSAFE_CTL_DOCTOR_FORECAST_H */
