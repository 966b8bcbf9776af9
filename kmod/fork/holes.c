// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling a child what its fork left out. Only at the fork can a hole be told
 * from a range that was never mapped, so the parent leaves a note, from which
 * the child starts its history before its first instruction.
 */
#include <linux/hashtable.h>
#include <linux/overflow.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/job.h"
#include "base/taskwork.h"
#include "diag/crash.h"
#include "fork/child.h"
#include "fork/fork.h"
#include "fork/holes.h"
#include "mm/history.h"

/* Any further holes pass for unmapped memory. */
#define MAX_HOLES 1000U
/* The most to walk without a chance to reschedule. */
#define MAX_MAPPINGS_UNPLANNED 16384

struct note {
	struct hlist_node node;
	struct mm_struct *child; /* mmgrab()bed, so that no other can take its place */
	struct forksafe_work work;
	unsigned int count;
	struct forksafe_deed holes[];
};

static DEFINE_HASHTABLE(notes, 8);
static DEFINE_SPINLOCK(notes_lock);

static struct note *take_note(const struct mm_struct *child)
{
	struct note *note;

	/* Keeps the forks of all other processes off the lock. */
	if (hlist_empty(&notes[hash_min((unsigned long)child, HASH_BITS(notes))]))
		return NULL;

	spin_lock(&notes_lock);
	hash_for_each_possible(notes, note, node, (unsigned long)child) {
		if (note->child == child) {
			hash_del(&note->node);
			break;
		}
	}
	spin_unlock(&notes_lock);
	return note;
}

static void free_note(struct note *note)
{
	mmdrop(note->child);
	kfree(note);
}

static void leave_note(struct note *note)
{
	bool armed;

	spin_lock(&notes_lock);
	armed = forksafe_hook_armed(&forksafe_birth_hook);
	if (armed)
		hash_add(notes, &note->node, (unsigned long)note->child);
	spin_unlock(&notes_lock);
	if (!armed)
		free_note(note);
}

static void read_note(struct forksafe_work *work)
{
	struct note *note = container_of(work, struct note, work);

	if (current->mm && (note->count || forksafe_current_job().id))
		forksafe_history_start(note->holes, note->count);
	free_note(note);
}

/* Stores the first @capacity in @holes, unless that is NULL, and returns their number. */
static unsigned int list_holes(const struct forksafe_plan *plan, struct forksafe_deed *holes,
			       unsigned int capacity)
{
	const struct forksafe_history *own = forksafe_history_of(current->mm);
	unsigned int count = 0, i;
	enum forksafe_action action;
	struct vm_area_struct *vma;

	for_each_mapping(vma, current->mm, 0, ULONG_MAX) {
		action = vma->vm_flags & VM_DONTCOPY ? forksafe_fork_why_absent(plan, vma) : 0;
		if (!action || count == capacity)
			continue;
		if (holes)
			holes[count] = forksafe_deed_now(vma->vm_start, vma->vm_end, action);
		count++;
	}
	for (i = 0; own && i < own->nr_holes && count < capacity; i++, count++)
		if (holes)
			holes[count] = own->holes[i];
	return count;
}

static void write_note(struct mm_struct *child, const struct forksafe_plan *plan, bool can_walk)
{
	struct forksafe_membership job = forksafe_current_job();
	unsigned int count;
	struct note *note;

	if (job.policy == FORKSAFE_POLICY_OFF)
		return;
	count = can_walk ? list_holes(plan, NULL, MAX_HOLES) : 0;
	/* A plan's note is left even if empty, since the flags mislead afterwards. */
	if ((!count && !job.id && !plan) || !forksafe_birth_can_refill())
		return;
	note = kmalloc(struct_size(note, holes, count),
		       (plan ? GFP_KERNEL | __GFP_NORETRY : GFP_NOWAIT) | __GFP_NOWARN);
	if (!note)
		return;
	note->count = count ? list_holes(plan, note->holes, count) : 0;
	note->work.run = read_note;
	note->child = child;
	mmgrab(child);
	leave_note(note);
}

/* Inside a fork that follows @plan, while its mappings are still hidden. */
void forksafe_holes_note_planned(struct mm_struct *child, const struct forksafe_plan *plan)
{
	if (forksafe_hook_armed(&forksafe_crash_hook))
		write_note(child, plan, true);
}

/* At the end of every fork. Cannot sleep, so a thread that is mapping memory hides the holes. */
void forksafe_holes_note(struct mm_struct *child)
{
	struct mm_struct *mm = current->mm;
	struct note *planned = take_note(child);
	bool locked;

	if (planned) {
		leave_note(planned);
	} else if (forksafe_hook_armed(&forksafe_crash_hook)) {
		locked =
			READ_ONCE(mm->map_count) <= MAX_MAPPINGS_UNPLANNED && mmap_read_trylock(mm);
		write_note(child, NULL, locked);
		if (locked)
			mmap_read_unlock(mm);
	}
}

/* In a new task, from a probe. */
void forksafe_holes_claim(void)
{
	struct note *note = take_note(current->mm);

	if (note && !forksafe_work_queue_from_reserve(&note->work))
		free_note(note);
}

void forksafe_holes_abandon(struct mm_struct *child)
{
	struct note *note = take_note(child);

	if (note)
		free_note(note);
}

/* The probe that would claim them is gone. */
void forksafe_holes_abandon_all(void)
{
	struct hlist_node *next;
	unsigned int bucket;
	struct note *note;

	spin_lock(&notes_lock);
	hash_for_each_safe(notes, bucket, next, note, node) {
		hash_del(&note->node);
		free_note(note);
	}
	spin_unlock(&notes_lock);
}
