/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PLAN_H
#define FORKSAFE_PLAN_H

#include "mm/mm.h"

enum forksafe_treatment {
	FORKSAFE_LEAVE, /* to the kernel's own copy */
	FORKSAFE_SNAPSHOT,
	FORKSAFE_OMIT,
};

/**
 * struct forksafe_plan - the choices for one fork of the current process
 * @fmm: NULL if it has its policy from its parent and has marked nothing
 * @policy: one that protects
 * @alone: the module attached it, and no other thread can write during the fork
 * @budget: how many more pages may be snapshotted by choice
 */
struct forksafe_plan {
	struct forksafe_mm *fmm;
	enum forksafe_policy policy;
	bool alone;
	unsigned long budget;
};

/* These need the mmap lock. */
void forksafe_plan_init(struct forksafe_plan *plan, struct forksafe_mm_policy mm_policy);
enum forksafe_treatment forksafe_plan_choose(struct forksafe_plan *plan,
					     struct vm_area_struct *vma);
bool forksafe_plan_replaces(const struct forksafe_plan *plan, struct vm_area_struct *vma);

int forksafe_plan_get_spans(struct forksafe_get_spans *arg);

#endif /* FORKSAFE_PLAN_H */
