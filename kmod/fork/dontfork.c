// SPDX-License-Identifier: GPL-2.0-only
/*
 * Undoes libibverbs' MADV_DONTFORK in a process that has no libforksafe.
 *
 * Nothing tells who set VM_DONTCOPY. On registered pages it counts as libibverbs', and
 * elsewhere as the program's wish. It is cleared for the length of each fork only,
 * because libibverbs' own MADV_DOFORK merges the VMAs again only if it finds the flag
 * set. Where that call will never come, it is cleared for good.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "fork/dontfork.h"
#include "fork/remap.h"
#include "mm/vma_flags.h"

static void clear_for_fork(struct forksafe_mm *fmm, struct vm_area_struct *vma)
{
	unsigned long marked = 0;
	int err;

	if (forksafe_vma_has_dontfork(vma))
		marked = forksafe_marks_bytes(&fmm->marks, vma);
	if (!marked)
		return;
	/* It may have merged with a range of the program's, which the child must then lose. */
	if (marked != vma->vm_end - vma->vm_start &&
	    !(forksafe_vma_can_be_split(vma) && forksafe_child_can_run_work()))
		return;

	err = xa_err(xa_store(&fmm->fork.dontfork_cleared, vma->vm_start >> PAGE_SHIFT,
			      xa_mk_value(vma_pages(vma)), GFP_KERNEL_ACCOUNT));
	if (err)
		fmm->fork.failure.err = err;
	else
		vm_flags_clear(vma, VM_DONTCOPY);
}

static void clear_for_good(struct forksafe_mm *fmm, struct vm_area_struct *vma)
{
	if (forksafe_vma_has_dontfork(vma) &&
	    forksafe_marks_bytes(&fmm->marks, vma) == vma->vm_end - vma->vm_start)
		vm_flags_clear(vma, VM_DONTCOPY);
}

/* These marks ended behind libibverbs' back, as when their device was closed. */
void forksafe_dontfork_clear_orphans(struct forksafe_mm *fmm)
{
	struct forksafe_page_range range;
	struct vm_area_struct *vma;

	while (!fatal_signal_pending(current) &&
	       forksafe_marks_first_orphan(&fmm->marks, &range)) {
		for_each_vma_in(vma, fmm->mm, range.start, range.end)
			clear_for_good(fmm, vma);
		forksafe_marks_drop_orphan(&fmm->marks);
		cond_resched();
	}
}

/* This runs before dup_mmap() copies the VMAs. The anchors enclose @start to @end. */
void forksafe_dontfork_clear(struct forksafe_mm *fmm, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma;

	forksafe_dontfork_clear_orphans(fmm);
	for_each_vma_in(vma, fmm->mm, start, ULONG_MAX) {
		if (vma->vm_start < end)
			clear_for_fork(fmm, vma);
		/* This is the main stack, after whose copy nothing of ours runs. */
		else if (!is_vm_hugetlb_page(vma))
			clear_for_good(fmm, vma);
	}
}

static int add_unmaps(struct forksafe_mm *fmm, struct vm_area_struct *vma,
		      struct list_head *unmaps)
{
	struct forksafe_child_unmap *unmap;
	struct forksafe_page_range range;
	unsigned long from;

	for (from = vma->vm_start; from < vma->vm_end; from = range.end) {
		range = (struct forksafe_page_range){ from, vma->vm_end };
		if (!forksafe_marks_first_range(&fmm->marks, forksafe_vma_page_size(vma),
						FORKSAFE_TOUCHED_PAGES, &range))
			range.start = vma->vm_end;
		if (range.start == from)
			continue;
		unmap = kmalloc(sizeof(*unmap), GFP_KERNEL_ACCOUNT);
		if (!unmap)
			return -ENOMEM;
		unmap->start = from;
		unmap->end = range.start;
		list_add(&unmap->node, unmaps);
	}
	return 0;
}

/*
 * Sets VM_DONTCOPY again. Unless @unmaps is NULL, it gets the ranges that the child
 * should not have been given. An error means that the child is not exact.
 */
int forksafe_dontfork_restore(struct forksafe_mm *fmm, struct list_head *unmaps)
{
	struct vm_area_struct *vma;
	unsigned long index;
	void *pages;
	int err = 0;

	xa_for_each(&fmm->fork.dontfork_cleared, index, pages) {
		/* After a fork that failed, the VMAs and the marks can have changed. */
		vma = find_vma(fmm->mm, index << PAGE_SHIFT);
		if (!vma || vma->vm_start != index << PAGE_SHIFT ||
		    vma_pages(vma) != xa_to_value(pages) ||
		    !forksafe_marks_bytes(&fmm->marks, vma))
			continue;
		vm_flags_set(vma, VM_DONTCOPY);
		if (unmaps && !err && forksafe_vma_can_be_split(vma))
			err = add_unmaps(fmm, vma, unmaps);
	}
	xa_destroy(&fmm->fork.dontfork_cleared);
	return err;
}
