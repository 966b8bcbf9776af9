// SPDX-License-Identifier: GPL-2.0-only
/*
 * Undoing libibverbs' MADV_DONTFORK in a process that has no libforksafe.
 *
 * Nothing tells who set the flag. On registered pages it counts as libibverbs',
 * and elsewhere as the program's wish. It is lifted for the length of each fork
 * only, because libibverbs' own MADV_DOFORK merges the mappings again only if it
 * finds the flag set. Where that call will never come, it is cleared for good.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/syscall.h"
#include "base/vma.h"
#include "fork/child.h"
#include "fork/dontfork.h"
#include "fork/fork.h"
#include "fork/plan.h"
#include "mm/mm.h"

static bool has_dontfork(struct vm_area_struct *vma)
{
	return (vma->vm_flags & VM_DONTCOPY) && !forksafe_vma_is_drivers(vma) &&
	       !forksafe_vma_is_hidden(vma);
}

static unsigned long marked_bytes(struct forksafe_process *process, struct vm_area_struct *vma)
{
	return forksafe_marks_bytes(&process->marks, forksafe_vma_page_size(vma), vma->vm_start,
				    vma->vm_end);
}

static void lift_for_fork(struct forksafe_process *process, struct vm_area_struct *vma)
{
	unsigned long marked = has_dontfork(vma) ? marked_bytes(process, vma) : 0;
	int err;

	if (!marked)
		return;
	/* It may have merged with a range of the program's, which the child must then lose. */
	if (marked != vma->vm_end - vma->vm_start &&
	    !(forksafe_vma_can_be_trimmed(vma) && forksafe_birth_can_refill()))
		return;

	err = xa_err(xa_store(&process->lifted, vma->vm_start >> PAGE_SHIFT,
			      xa_mk_value(vma_pages(vma)), GFP_KERNEL_ACCOUNT));
	if (err)
		process->lift_error = err;
	else
		vm_flags_clear(vma, VM_DONTCOPY);
}

static void lift_for_good(struct forksafe_process *process, struct vm_area_struct *vma)
{
	if (has_dontfork(vma) && marked_bytes(process, vma) == vma->vm_end - vma->vm_start)
		vm_flags_clear(vma, VM_DONTCOPY);
}

/* Before the kernel copies the mappings, of which those from @start to @end are anchored. */
void forksafe_lift(struct forksafe_process *process, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma;
	struct forksafe_run run;

	/* These ended behind libibverbs' back, as when their device was closed. */
	while (!fatal_signal_pending(current) &&
	       forksafe_marks_first_orphan(&process->marks, &run)) {
		for_each_mapping(vma, process->mm, run.start, run.end)
			lift_for_good(process, vma);
		forksafe_marks_drop_orphan(&process->marks);
		cond_resched();
	}

	for_each_mapping(vma, process->mm, start, ULONG_MAX) {
		if (vma->vm_start < end)
			lift_for_fork(process, vma);
		/* The main stack: nothing of ours runs after it is copied. */
		else if (!is_vm_hugetlb_page(vma))
			lift_for_good(process, vma);
	}
}

static int add_trims(struct forksafe_process *process, struct vm_area_struct *vma,
		     struct list_head *trims)
{
	struct forksafe_trim *trim;
	struct forksafe_run run;
	unsigned long from;

	for (from = vma->vm_start; from < vma->vm_end; from = run.end) {
		run = (struct forksafe_run){ from, vma->vm_end };
		if (!forksafe_marks_first_run(&process->marks, forksafe_vma_page_size(vma),
					      FORKSAFE_TOUCHED_PAGES, &run))
			run.start = vma->vm_end;
		if (run.start == from)
			continue;
		trim = kmalloc(sizeof(*trim), GFP_KERNEL_ACCOUNT);
		if (!trim)
			return -ENOMEM;
		trim->start = from;
		trim->end = run.start;
		list_add(&trim->node, trims);
	}
	return 0;
}

/*
 * Sets the flags again, and adds to @trims, unless that is NULL, what the child
 * should not have got. An error means that the child is not exact.
 */
int forksafe_lift_restore(struct forksafe_process *process, struct list_head *trims)
{
	int err = process->lift_error;
	struct vm_area_struct *vma;
	unsigned long index;
	void *pages;

	xa_for_each(&process->lifted, index, pages) {
		/* After a fork that failed, the mappings and the marks can have changed. */
		vma = find_vma(process->mm, index << PAGE_SHIFT);
		if (!vma || vma->vm_start != index << PAGE_SHIFT ||
		    vma_pages(vma) != xa_to_value(pages) || !marked_bytes(process, vma))
			continue;
		vm_flags_set(vma, VM_DONTCOPY);
		if (trims && !err && forksafe_vma_can_be_trimmed(vma))
			err = add_trims(process, vma, trims);
	}
	xa_destroy(&process->lifted);
	process->lift_error = 0;
	return err;
}

void forksafe_trims_free(struct list_head *trims)
{
	struct forksafe_trim *trim, *next;

	list_for_each_entry_safe(trim, next, trims, node)
		kfree(trim);
	INIT_LIST_HEAD(trims);
}

/* What the caller is moving, if it is in mremap(). */
struct forksafe_run forksafe_lift_moving(void)
{
	unsigned long start = compat_untag(forksafe_syscall_argument(0));

	if (forksafe_syscall_number() != __NR_mremap || !forksafe_syscall_argument(1))
		return (struct forksafe_run){};
	return (struct forksafe_run){ start, start + PAGE_ALIGN(forksafe_syscall_argument(1)) };
}

/*
 * In task work, if it moved marked pages alone. A mapping that moves takes
 * its flag along, and libibverbs will look for that in the old place.
 */
void forksafe_lift_moved(void)
{
	unsigned long to = forksafe_syscall_result();
	struct vm_area_struct *vma;

	if (IS_ERR_VALUE(to) || mmap_write_lock_killable(current->mm))
		return;
	vma = find_vma(current->mm, to);
	if (vma && vma->vm_start == to && has_dontfork(vma) &&
	    vma->vm_end - to == PAGE_ALIGN(forksafe_syscall_argument(2)))
		vm_flags_clear(vma, VM_DONTCOPY);
	mmap_write_unlock(current->mm);
}
