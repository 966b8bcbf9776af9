/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_VMA_H
#define FORKSAFE_VMA_H

#include <linux/hugetlb.h>
#include <linux/mm.h>
#include <linux/module.h>

/* These are whole pages, from @start up to but not including @end. */
struct forksafe_page_range {
	unsigned long start;
	unsigned long end;
};

/*
 * Waits out the faults that hold only the per-VMA lock: vm_flags_set() calls
 * vma_start_write(), on kernels that have it. The caller holds the mmap write lock.
 */
static inline void forksafe_vma_lock(struct vm_area_struct *vma)
{
	vm_flags_set(vma, 0);
}

/* The module's own VMAs are its anchors, and what replaces a hugetlb VMA in a child. */
static inline bool forksafe_vma_is_ours(const struct vm_area_struct *vma)
{
	return vma->vm_file && vma->vm_file->f_op->owner == THIS_MODULE;
}

static inline bool forksafe_vma_is_anchor(const struct vm_area_struct *vma)
{
	return forksafe_vma_is_ours(vma) && (vma->vm_flags & VM_IO);
}

/*
 * A driver decides the flags of its own VMAs, so we never change them. An anchor counts
 * as a driver's. A hugetlb VMA and its replacement are the program's, despite VM_SPECIAL.
 */
static inline bool forksafe_vma_is_drivers(struct vm_area_struct *vma)
{
	if (forksafe_vma_is_ours(vma))
		return forksafe_vma_is_anchor(vma);
	return vma->vm_file && !is_vm_hugetlb_page(vma) && (vma->vm_flags & VM_SPECIAL);
}

/* Tells whether munmap() accepts any range of base pages in @vma. */
static inline bool forksafe_vma_can_be_split(struct vm_area_struct *vma)
{
	return !is_vm_hugetlb_page(vma) && !(vma->vm_flags & VM_SEALED);
}

static inline unsigned long forksafe_vma_page_size(struct vm_area_struct *vma)
{
	return is_vm_hugetlb_page(vma) ? huge_page_size(hstate_vma(vma)) : PAGE_SIZE;
}

/*
 * Before Linux 5.12, copy_hugetlb_page_range() write-protects pinned pages too. The
 * parent's next store then moves it to a new page, and the adapter stays on the old one.
 */
static inline bool forksafe_stock_fork_corrupts(struct vm_area_struct *vma)
{
	return !FORK_COPIES_PINNED_HUGETLB && is_vm_hugetlb_page(vma) &&
	       !(vma->vm_flags & (VM_MAYSHARE | VM_DONTCOPY));
}

#endif /* FORKSAFE_VMA_H */
