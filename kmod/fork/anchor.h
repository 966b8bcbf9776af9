/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_ANCHOR_H
#define FORKSAFE_ANCHOR_H

#include "mm/mm.h"

int forksafe_anchors_place(struct forksafe_mm *fmm, struct forksafe_mm_policy mm_policy);

/* These need the mmap lock. */
struct forksafe_mm_policy forksafe_anchors_inherited(struct mm_struct *mm);
bool forksafe_anchors_present(const struct forksafe_mm *fmm);
bool forksafe_anchors_enclose(const struct forksafe_mm *fmm, const struct vm_area_struct *vma);

#endif /* FORKSAFE_ANCHOR_H */
