/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_VMA_FLAGS_H
#define FORKSAFE_VMA_FLAGS_H

#include "base/vma.h"

bool forksafe_vma_is_wiped(struct vm_area_struct *vma);
bool forksafe_vma_is_left_out(struct vm_area_struct *vma);
bool forksafe_vma_is_excluded(struct vm_area_struct *vma);
bool forksafe_vma_has_dontfork(struct vm_area_struct *vma);

/* These need the mmap write lock. */
void forksafe_vma_exclude(struct vm_area_struct *vma, bool leave_out);
void forksafe_vma_restore(struct vm_area_struct *vma);

struct forksafe_page_range forksafe_mremap_source(void);
void forksafe_mremap_clear_dontfork(void);

#endif /* FORKSAFE_VMA_FLAGS_H */
