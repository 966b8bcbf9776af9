/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PLAN_H
#define FORKSAFE_PLAN_H

#include "fork/anchor.h"

struct forksafe_process;
struct vm_area_struct;

enum forksafe_treatment {
	FORKSAFE_LEAVE, /* to the kernel's own copy */
	FORKSAFE_SNAPSHOT,
	FORKSAFE_OMIT,
};

/**
 * struct forksafe_plan - the choices for one fork of the current process
 * @process: NULL if it has its policy from its parent and has marked nothing
 * @policy: one that protects
 * @alone: it is adopted, and no other thread can write during the fork
 * @budget: how many more pages may be snapshotted by choice
 */
struct forksafe_plan {
	struct forksafe_process *process;
	enum forksafe_policy policy;
	bool alone;
	unsigned long budget;
};

/* These need the mmap lock. */
void forksafe_plan_init(struct forksafe_plan *plan, struct forksafe_terms terms);
enum forksafe_treatment forksafe_plan_choose(struct forksafe_plan *plan,
					     struct vm_area_struct *vma);
bool forksafe_plan_hides_all_of(const struct forksafe_plan *plan, struct vm_area_struct *vma);
bool forksafe_stock_fork_corrupts(struct vm_area_struct *vma);

int forksafe_plan_get_spans(struct forksafe_get_spans *arg);

#endif /* FORKSAFE_PLAN_H */
