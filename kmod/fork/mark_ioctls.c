// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that mark, unmark and list ranges. */
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "base/array.h"
#include "base/owner.h"
#include "base/policy.h"
#include "fork/mark_ioctls.h"
#include "fork/plan.h"
#include "mm/mm.h"

#define MARKS_PER_LISTING 512U

static struct forksafe_process *process_for_range(const struct forksafe_range *arg)
{
	struct forksafe_process *process = forksafe_process_of(current->mm);

	if (!arg->length)
		return ERR_PTR(-EINVAL);
	if (arg->address + arg->length < arg->address)
		return ERR_PTR(-EOVERFLOW);
	return process && READ_ONCE(process->policy) ? process : ERR_PTR(-ENOTCONN);
}

static int check_markable(struct forksafe_process *process, unsigned long address,
			  unsigned long end)
{
	bool protects = forksafe_policy_protects(process->policy);
	struct vm_area_struct *vma;

	/* Untagging extends the sign. */
	if (end < address)
		return -ENXIO;
	if (protects && !forksafe_anchors_present(&process->anchors, process->mm))
		return -ENOTCONN;

	for (; address < end; address = vma->vm_end) {
		vma = find_vma(process->mm, address);
		if (!vma || vma->vm_start > address || forksafe_is_anchor(vma))
			return -ENXIO;
		if (protects && forksafe_stock_fork_corrupts(vma) &&
		    !forksafe_anchors_enclose(&process->anchors, vma))
			return -ERANGE;
	}
	return 0;
}

int forksafe_ioctl_mark(const struct forksafe_range *arg)
{
	struct forksafe_process *process = process_for_range(arg);
	unsigned long address = compat_untag(arg->address);
	int err;

	if (IS_ERR(process))
		return PTR_ERR(process);

	if (mmap_read_lock_killable(process->mm))
		return -EINTR;
	err = check_markable(process, address, address + arg->length);
	if (!err)
		err = forksafe_marks_add(&process->marks, address, arg->length);
	mmap_read_unlock(process->mm);
	return err;
}

int forksafe_ioctl_unmark(const struct forksafe_range *arg)
{
	struct forksafe_process *process = process_for_range(arg);

	if (IS_ERR(process))
		return PTR_ERR(process);
	return forksafe_marks_remove(&process->marks, compat_untag(arg->address), arg->length);
}

/* Returns a reference, NULL if @pid is not watched, or an error. */
static struct forksafe_process *get_visible_process(pid_t pid)
{
	struct forksafe_process *process = NULL;
	struct forksafe_owner owner;
	struct task_struct *task;
	struct mm_struct *mm;

	rcu_read_lock();
	task = get_pid_task(find_vpid(pid), PIDTYPE_PID);
	rcu_read_unlock();
	if (!task)
		return ERR_PTR(-ESRCH);

	mm = get_task_mm(task);
	if (mm) {
		/*
		 * In this order an exec cannot fool us: a new program attaches
		 * only once it has its credentials, and an old one has lost its
		 * address space by the time that it loses those.
		 */
		process = forksafe_process_of(mm);
		forksafe_owner_get(task, mm, &owner);
		smp_rmb(); /* the credentials before task->mm */
		if (!forksafe_owner_is_current(&owner) && !forksafe_current_sees_all())
			process = ERR_PTR(-EPERM);
		else if (process && READ_ONCE(task->mm) == mm)
			forksafe_process_get(process);
		else
			process = NULL;
		forksafe_owner_put(&owner);
		mmput(mm);
	}
	put_task_struct(task);
	return process;
}

int forksafe_ioctl_list_marks(struct forksafe_list_marks *arg)
{
	const struct forksafe_mark_entry after = {
		.address = arg->after_address,
		.length = arg->after_length,
		.serial = arg->after_serial,
	};
	u32 count = min(arg->marks.count, MARKS_PER_LISTING);
	struct forksafe_mark_entry *entries;
	struct forksafe_process *process;
	int err;

	err = forksafe_array_check(&arg->marks);
	if (err)
		return err;
	process = get_visible_process(arg->pid);
	if (IS_ERR_OR_NULL(process)) {
		arg->policy = FORKSAFE_POLICY_DEFAULT;
		arg->marks.count = 0;
		return PTR_ERR_OR_ZERO(process);
	}

	arg->policy = READ_ONCE(process->policy);
	entries = kvmalloc_array(count, sizeof(*entries), GFP_KERNEL_ACCOUNT);
	if (entries)
		count = forksafe_marks_list(&process->marks, &after, entries, count);
	forksafe_process_put(process);
	if (!entries)
		return -ENOMEM;

	err = forksafe_array_fill(&arg->marks, entries, sizeof(*entries), count);
	kvfree(entries);
	return err;
}
