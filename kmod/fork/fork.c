// SPDX-License-Identifier: GPL-2.0-only
/*
 * Excludes the VMAs that the plan has chosen from the kernel's copy, and gives the child
 * a snapshot of them instead.
 *
 * An anonymous VMA is wiped, and the snapshot's pages are inserted into the child's
 * empty copy. Base pages cannot be put into a hugetlb VMA, so that is left out, and the
 * child maps a replacement in its setup.
 */
#include "base/counters.h"
#include "base/taskwork.h"
#include "fork/child.h"
#include "fork/dontfork.h"
#include "fork/fork.h"
#include "fork/holes.h"
#include "fork/plan.h"
#include "mm/mm.h"
#include "mm/vma_flags.h"

static void restore_from(unsigned long start)
{
	struct vm_area_struct *vma;

	for_each_vma_in(vma, current->mm, start, ULONG_MAX)
		if (forksafe_vma_is_excluded(vma))
			forksafe_vma_restore(vma);
}

/* Once all is restored. See forksafe_dontfork_restore(). */
static int end_fork(struct forksafe_mm *fmm, struct list_head *unmaps)
{
	int err;

	if (!fmm || !fmm->in_fork)
		return 0;
	/* Only a fork that goes on has kept libibverbs from clearing its flags. */
	if (!unmaps)
		forksafe_marks_freeze(&fmm->marks, false);
	err = forksafe_dontfork_restore(fmm, unmaps);
	forksafe_marks_freeze(&fmm->marks, false);
	fmm->in_fork = false;
	return err;
}

static void begin_fork(struct forksafe_mm *fmm, unsigned long start, unsigned long end)
{
	forksafe_marks_freeze(&fmm->marks, true);
	fmm->in_fork = true;
	if (fmm->auto_attached)
		forksafe_dontfork_clear(fmm, start, end);
}

/* If not, the anchors need not walk the caller's VMAs. */
bool forksafe_fork_has_work(void)
{
	struct forksafe_mm *fmm = forksafe_mm_find(current->mm);

	if (!FORK_COPIES_PINNED_HUGETLB && compat_mm_has_pinned(current->mm))
		return true;
	return fmm && (fmm->in_fork || !forksafe_marks_empty(&fmm->marks) ||
			   forksafe_marks_have_orphans(&fmm->marks));
}

/* Before the kernel copies the VMAs from @start to @end. True if there is any to undo. */
bool forksafe_fork_begin(unsigned long start, unsigned long end,
			 struct forksafe_mm_policy mm_policy)
{
	enum forksafe_treatment treatment;
	struct vm_area_struct *vma;
	struct forksafe_plan plan;
	bool any = false;

	mmap_assert_write_locked(current->mm);
	forksafe_plan_init(&plan, mm_policy);
	restore_from(start);
	end_fork(plan.fmm, NULL);
	if (plan.fmm)
		begin_fork(plan.fmm, start, end);

	for_each_vma_in(vma, current->mm, start, end) {
		/* Guard regions are added under this lock alone. */
		forksafe_vma_lock(vma);
		treatment = forksafe_plan_choose(&plan, vma);
		if (treatment != FORKSAFE_LEAVE) {
			forksafe_vma_exclude(vma, treatment == FORKSAFE_OMIT ||
					     is_vm_hugetlb_page(vma));
			any = true;
		}
	}
	return any || plan.fmm;
}

/* Restores excluded @vma and the child's copy of it, and tells if the child needs its contents. */
static bool restore_both(const struct forksafe_plan *plan, struct vm_area_struct *vma,
			 struct mm_struct *child)
{
	bool copied = !(vma->vm_flags & VM_DONTCOPY), wiped = forksafe_vma_is_wiped(vma);
	struct vm_area_struct *copy;

	forksafe_vma_restore(vma);
	if (copied) {
		/* madvise() may have changed a VMA that a failed fork left excluded. */
		copy = find_vma(child, vma->vm_start);
		wiped = wiped && (copy->vm_flags & VM_WIPEONFORK);
		forksafe_vma_restore(copy);
		return wiped;
	}

	if (forksafe_plan_replaces(plan, vma))
		return true;
	forksafe_count(FORKSAFE_COUNTER_PAGES_HIDDEN, vma_pages(vma));
	return false;
}

/* Returns NULL if nothing below @end needs one. Restores it all, even on failure. */
static struct forksafe_snapshot *take_snapshot(const struct forksafe_plan *plan,
					       struct mm_struct *child, unsigned long end,
					       struct forksafe_snapshot_cache *cache)
{
	struct forksafe_snapshot *snapshot = NULL;
	struct vm_area_struct *vma, *target;
	int err = 0;

	for_each_vma_in(vma, current->mm, 0, end) {
		if (!forksafe_vma_is_excluded(vma) || !restore_both(plan, vma, child) || err)
			continue;
		snapshot = snapshot ?: forksafe_snapshot_begin(cache);
		target = is_vm_hugetlb_page(vma) ? NULL : find_vma(child, vma->vm_start);
		err = snapshot ? forksafe_snapshot_add(snapshot, vma, target) : -ENOMEM;
	}
	if (snapshot)
		forksafe_snapshot_end(snapshot);
	if (!err)
		return snapshot;

	/* At once: the rest of the fork would call the OOM killer on the parent. */
	forksafe_snapshot_put(snapshot);
	return ERR_PTR(err);
}

static int map_snapshot(struct forksafe_snapshot *snapshot, struct mm_struct *child)
{
	struct forksafe_vma_snapshot *part;
	int err;

	list_for_each_entry(part, &snapshot->vmas, node) {
		if (forksafe_vma_snapshot_needs_remap(part))
			continue;
		err = forksafe_vma_snapshot_map(part, find_vma(child, part->start));
		if (err)
			return err;
	}
	return 0;
}

/*
 * After the kernel has copied the VMAs below @end: gives @child what was
 * excluded. Returns the parent if the child is now counted among the users of its
 * snapshot, for forksafe_fork_child_put().
 */
struct forksafe_mm *forksafe_fork_complete(struct mm_struct *child, unsigned long end,
					   struct forksafe_mm_policy mm_policy)
{
	struct forksafe_snapshot *snapshot;
	struct forksafe_holes *holes;
	struct forksafe_mm *parent;
	struct forksafe_plan plan;
	LIST_HEAD(unmaps);
	int err;

	mmap_assert_write_locked(current->mm);
	forksafe_plan_init(&plan, mm_policy);
	parent = mm_policy.policy == FORKSAFE_POLICY_SHARE ? plan.fmm : NULL;

	holes = forksafe_holes_list(&plan);
	snapshot = take_snapshot(&plan, child, end, parent ? &parent->cache : NULL);
	err = end_fork(plan.fmm, &unmaps);
	if (IS_ERR(snapshot)) {
		err = PTR_ERR(snapshot);
		snapshot = NULL;
	}
	if (snapshot && !err)
		err = map_snapshot(snapshot, child);
	if (forksafe_child_prepare(child, snapshot, &unmaps, holes, err) || !snapshot)
		parent = NULL;
	if (parent) {
		forksafe_fork_child_get(parent);
		forksafe_snapshot_cache_set(&parent->cache, snapshot);
	}
	forksafe_snapshot_put(snapshot);
	return parent;
}

void forksafe_fork_child_get(struct forksafe_mm *parent)
{
	forksafe_mm_get(parent);
	forksafe_snapshot_cache_join(&parent->cache);
}

void forksafe_fork_child_put(struct forksafe_mm *parent)
{
	forksafe_snapshot_cache_leave(&parent->cache);
	forksafe_mm_put(parent);
}

static void restore_all(struct forksafe_work *work)
{
	if (!current->mm || mmap_write_lock_killable(current->mm))
		return;
	restore_from(0);
	end_fork(forksafe_mm_find(current->mm), NULL);
	mmap_write_unlock(current->mm);
}

/*
 * The kernel gave up a fork with VMAs still excluded. The caller may hold the
 * child's mmap lock, so they are restored on the way back to user space, or
 * failing that by the next fork.
 */
void forksafe_fork_aborted(void)
{
	static struct forksafe_work work = { .run = restore_all };

	forksafe_work_queue_pooled(&work);
}
