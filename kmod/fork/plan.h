/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PLAN_H
#define FORKSAFE_PLAN_H

#include "mm/mm.h"

enum forksafe_treatment {
	FORKSAFE_LEAVE, /* to the kernel's own copy */
	FORKSAFE_LEAVE_TO_POOL, /* likewise, only because the hugetlb pool has room for that */
	FORKSAFE_SNAPSHOT, /* if there is room for one */
	FORKSAFE_MUST_SNAPSHOT, /* since the kernel's copy would corrupt the parent's DMA */
	FORKSAFE_OMIT,
};

/**
 * struct forksafe_plan - the choices for one fork of the current process
 * @fmm: its state
 * @policy: one that protects
 * @alone: the module attached it, and no other thread can write during the fork
 * @budget: how many more pages may be snapshotted by choice
 * @pool_pages: how many base pages it has left to be copied into the hugetlb pool
 */
struct forksafe_plan {
	struct forksafe_mm *fmm;
	enum forksafe_policy policy;
	bool alone;
	unsigned long budget;
	unsigned long pool_pages;
};

/* These need the mmap lock. */
void forksafe_plan_init(struct forksafe_plan *plan, struct forksafe_mm *fmm,
			struct forksafe_mm_policy mm_policy);
enum forksafe_treatment forksafe_plan_choose(struct forksafe_plan *plan,
					     struct vm_area_struct *vma);
bool forksafe_plan_replaces(const struct forksafe_plan *plan, struct vm_area_struct *vma);
bool forksafe_huge_page_is_pinned(struct vm_area_struct *vma, unsigned long address);

int forksafe_plan_get_spans(struct forksafe_get_spans *arg);

#endif /* FORKSAFE_PLAN_H */
