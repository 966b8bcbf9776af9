/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_VMA_H
#define FORKSAFE_VMA_H

#include <linux/hugetlb.h>
#include <linux/mm.h>

/* Waits out the faults that hold only the mapping's own lock. Needs the mmap write lock. */
static inline void forksafe_vma_lock(struct vm_area_struct *vma)
{
	vm_flags_set(vma, 0);
}

/* A driver's mapping of its own. Its flags are its business. */
static inline bool forksafe_vma_is_drivers(struct vm_area_struct *vma)
{
	return vma->vm_file && !is_vm_hugetlb_page(vma) && (vma->vm_flags & VM_SPECIAL);
}

/* Whether a child can unmap any pages of its copy. */
static inline bool forksafe_vma_can_be_trimmed(struct vm_area_struct *vma)
{
	return !is_vm_hugetlb_page(vma) && !(vma->vm_flags & VM_SEALED);
}

static inline unsigned long forksafe_vma_page_size(struct vm_area_struct *vma)
{
	return is_vm_hugetlb_page(vma) ? huge_page_size(hstate_vma(vma)) : PAGE_SIZE;
}

#endif /* FORKSAFE_VMA_H */
