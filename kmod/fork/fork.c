// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping the chosen mappings from the kernel's own copy, and giving the child
 * its snapshot in their place.
 *
 * Anonymous memory is hidden with VM_WIPEONFORK, so that the child has the
 * mapping, empty, with all its attributes. Base pages cannot be put into a
 * hugetlb mapping, so that is left out with VM_DONTCOPY and replaced.
 */
#include "base/counters.h"
#include "base/taskwork.h"
#include "base/vma.h"
#include "fork/child.h"
#include "fork/dontfork.h"
#include "fork/fork.h"
#include "fork/holes.h"
#include "fork/plan.h"
#include "mm/mm.h"

/*
 * A hidden mapping says so itself, in a way that madvise() cannot imitate: one
 * with a file by VM_WIPEONFORK, an anonymous one by a tag in its unused private
 * data. So one that a failed fork left hidden is known even after it has been
 * split or moved.
 */
static char wiped_tag, left_out_tag;

static bool is_wiped(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) && vma->vm_private_data == &wiped_tag;
}

static bool is_left_out(struct vm_area_struct *vma)
{
	if (vma->vm_file)
		return (vma->vm_flags & VM_WIPEONFORK) && !forksafe_vma_is_drivers(vma);
	return vma_is_anonymous(vma) && vma->vm_private_data == &left_out_tag;
}

bool forksafe_vma_is_hidden(struct vm_area_struct *vma)
{
	return is_wiped(vma) || is_left_out(vma);
}

/* For a mapping that was left out: hugetlb memory comes back, unless it was omitted. */
static bool gets_replacement(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	return is_vm_hugetlb_page(vma) && !(vma->vm_flags & VM_MAYSHARE) &&
	       !forksafe_plan_hides_all_of(plan, vma);
}

/* For a mapping that has VM_DONTCOPY. NONE if the child will have it, or it is not known. */
enum forksafe_action forksafe_fork_why_absent(const struct forksafe_plan *plan,
					      struct vm_area_struct *vma)
{
	if (is_left_out(vma))
		return plan && !gets_replacement(plan, vma) ? FORKSAFE_ACTION_HIDE :
							      FORKSAFE_ACTION_NONE;
	return forksafe_vma_is_drivers(vma) ? FORKSAFE_ACTION_NONE : FORKSAFE_ACTION_DONTFORK;
}

static void hide(struct vm_area_struct *vma, enum forksafe_treatment treatment)
{
	bool leave_out = treatment == FORKSAFE_OMIT || is_vm_hugetlb_page(vma);

	vm_flags_set(vma, VM_WIPEONFORK | (leave_out ? VM_DONTCOPY : 0));
	if (!vma->vm_file)
		vma->vm_private_data = leave_out ? &left_out_tag : &wiped_tag;
}

static void reveal(struct vm_area_struct *vma)
{
	vm_flags_clear(vma, VM_WIPEONFORK | (is_left_out(vma) ? VM_DONTCOPY : 0));
	if (!vma->vm_file)
		vma->vm_private_data = NULL;
}

static void reveal_from(unsigned long start)
{
	struct vm_area_struct *vma;

	for_each_mapping(vma, current->mm, start, ULONG_MAX)
		if (forksafe_vma_is_hidden(vma))
			reveal(vma);
}

/* Once all is revealed. See forksafe_lift_restore(). */
static int end_fork(struct forksafe_process *process, struct list_head *trims)
{
	int err;

	if (!process || !process->in_fork)
		return 0;
	/* Only a fork that goes on has kept libibverbs from clearing its flags. */
	if (!trims)
		forksafe_marks_freeze(&process->marks, false);
	err = forksafe_lift_restore(process, trims);
	forksafe_marks_freeze(&process->marks, false);
	process->in_fork = false;
	return err;
}

static void begin_fork(struct forksafe_process *process, unsigned long start, unsigned long end)
{
	forksafe_marks_freeze(&process->marks, true);
	process->in_fork = true;
	if (process->adopted)
		forksafe_lift(process, start, end);
}

/* If not, the anchors need not walk the caller's mappings. */
bool forksafe_fork_has_work(void)
{
	struct forksafe_process *process = forksafe_process_of(current->mm);

	if (!FORK_COPIES_PINNED_HUGETLB && compat_mm_has_pinned(current->mm))
		return true;
	return process && (process->in_fork || !forksafe_marks_empty(&process->marks) ||
			   forksafe_marks_have_orphans(&process->marks));
}

/* Before the kernel copies the mappings from @start to @end. True if there is any to undo. */
bool forksafe_fork_hide(unsigned long start, unsigned long end, struct forksafe_terms terms)
{
	enum forksafe_treatment treatment;
	struct vm_area_struct *vma;
	struct forksafe_plan plan;
	bool any = false;

	mmap_assert_write_locked(current->mm);
	forksafe_plan_init(&plan, terms);
	reveal_from(start);
	end_fork(plan.process, NULL);
	if (plan.process)
		begin_fork(plan.process, start, end);

	for_each_mapping(vma, current->mm, start, end) {
		/* Guard regions are added under this lock alone. */
		forksafe_vma_lock(vma);
		treatment = forksafe_plan_choose(&plan, vma);
		if (treatment != FORKSAFE_LEAVE) {
			hide(vma, treatment);
			any = true;
		}
	}
	return any || plan.process;
}

/* Reveals hidden @vma and the child's copy of it, and tells if the child needs its contents. */
static bool reveal_both(const struct forksafe_plan *plan, struct vm_area_struct *vma,
			struct mm_struct *child)
{
	bool copied = !(vma->vm_flags & VM_DONTCOPY), wiped = is_wiped(vma);
	struct vm_area_struct *copy;

	reveal(vma);
	if (copied) {
		/* madvise() may have changed a mapping that a failed fork left hidden. */
		copy = find_vma(child, vma->vm_start);
		wiped = wiped && (copy->vm_flags & VM_WIPEONFORK);
		reveal(copy);
		return wiped;
	}

	if (gets_replacement(plan, vma))
		return true;
	forksafe_count(FORKSAFE_COUNTER_PAGES_HIDDEN, vma_pages(vma));
	return false;
}

/* Returns NULL if nothing below @end needs one. Reveals it all, even on failure. */
static struct forksafe_snapshot *take_snapshot(const struct forksafe_plan *plan,
					       struct mm_struct *child, unsigned long end,
					       struct forksafe_snapshot_cache *cache)
{
	struct forksafe_snapshot *snapshot = NULL;
	struct vm_area_struct *vma, *target;
	int err = 0;

	for_each_mapping(vma, current->mm, 0, end) {
		if (!forksafe_vma_is_hidden(vma) || !reveal_both(plan, vma, child) || err)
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
	struct forksafe_image *image;
	int err;

	list_for_each_entry(image, &snapshot->images, node) {
		if (forksafe_image_left_hole(image))
			continue;
		err = forksafe_image_map(image, find_vma(child, image->start));
		if (err)
			return err;
	}
	return 0;
}

/*
 * After the kernel has copied the mappings below @end: gives @child what was
 * hidden. Returns the parent if the child is now counted among the users of its
 * snapshot, for forksafe_fork_child_put().
 */
struct forksafe_process *forksafe_fork_complete(struct mm_struct *child, unsigned long end,
						struct forksafe_terms terms)
{
	struct forksafe_snapshot *snapshot;
	struct forksafe_process *parent;
	struct forksafe_plan plan;
	LIST_HEAD(trims);
	int err;

	mmap_assert_write_locked(current->mm);
	forksafe_plan_init(&plan, terms);
	parent = terms.policy == FORKSAFE_POLICY_SHARE ? plan.process : NULL;

	forksafe_holes_note_planned(child, &plan);
	snapshot = take_snapshot(&plan, child, end, parent ? &parent->cache : NULL);
	err = end_fork(plan.process, &trims);
	if (IS_ERR(snapshot)) {
		err = PTR_ERR(snapshot);
		snapshot = NULL;
	}
	if (!snapshot && !err && list_empty(&trims))
		return NULL;

	if (snapshot && !err)
		err = map_snapshot(snapshot, child);
	if (forksafe_birth_prepare(child, snapshot, &trims, err) || !snapshot)
		parent = NULL;
	if (parent) {
		forksafe_fork_child_get(parent);
		forksafe_snapshot_cache_set(&parent->cache, snapshot);
	}
	forksafe_snapshot_put(snapshot);
	return parent;
}

void forksafe_fork_child_get(struct forksafe_process *parent)
{
	forksafe_process_get(parent);
	forksafe_snapshot_cache_join(&parent->cache);
}

void forksafe_fork_child_put(struct forksafe_process *parent)
{
	forksafe_snapshot_cache_leave(&parent->cache);
	forksafe_process_put(parent);
}

static void reveal_all(struct forksafe_work *work)
{
	if (!current->mm || mmap_write_lock_killable(current->mm))
		return;
	reveal_from(0);
	end_fork(forksafe_process_of(current->mm), NULL);
	mmap_write_unlock(current->mm);
}

/*
 * The kernel gave up a fork with mappings still hidden. The caller may hold the
 * child's mmap lock, so they are revealed on the way back to user space, or
 * failing that by the next fork.
 */
void forksafe_fork_aborted(void)
{
	static struct forksafe_work work = { .run = reveal_all };

	forksafe_work_queue_from_reserve(&work);
}
