// SPDX-License-Identifier: GPL-2.0-only
/* Who took a range away, and when. Kept for a job's processes, and for children with holes. */
#include <linux/overflow.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "base/syscall.h"
#include "mm/history.h"
#include "mm/mm.h"

struct forksafe_deed forksafe_deed_now(unsigned long start, unsigned long end,
				       enum forksafe_action action)
{
	return (struct forksafe_deed){ start, end, ktime_get_ns(), action, task_pid_vnr(current) };
}

/* For a new address space of the caller's. Short of memory, it goes without. */
void forksafe_history_start(const struct forksafe_deed *holes, unsigned int nr_holes)
{
	struct forksafe_process *process = forksafe_process_watch();
	struct forksafe_history *history;

	if (IS_ERR(process))
		return;
	history = kvmalloc(struct_size(history, holes, nr_holes),
			   GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!history)
		return;
	spin_lock_init(&history->lock);
	history->count = 0;
	history->nr_holes = nr_holes;
	while (nr_holes--)
		history->holes[nr_holes] = holes[nr_holes];
	if (cmpxchg(&process->history, NULL, history))
		kvfree(history);
}

/* NULL if none is kept. Valid for as long as the caller is a user of @mm. */
struct forksafe_history *forksafe_history_of(const struct mm_struct *mm)
{
	struct forksafe_process *process = forksafe_process_of(mm);

	return process ? READ_ONCE(process->history) : NULL;
}

static enum forksafe_action current_action(bool unmapped)
{
	int call = forksafe_syscall_number();

	/* NUMA balancing and userfaultfd change protections too, but not the mapping's. */
	if (!unmapped)
		return call == __NR_mprotect || call == __NR_pkey_mprotect ?
			       FORKSAFE_ACTION_PROTECT : FORKSAFE_ACTION_NONE;
	if (call == __NR_mremap)
		return FORKSAFE_ACTION_REMAP;
	return call == __NR_brk ? FORKSAFE_ACTION_BRK : FORKSAFE_ACTION_UNMAP;
}

/* The caller is changing its own mappings. */
void forksafe_history_note(struct forksafe_history *history, unsigned long start, unsigned long end,
			   bool unmapped)
{
	enum forksafe_action action = current_action(unmapped);
	struct forksafe_deed deed, *hole;

	if (!action)
		return;
	for (hole = history->holes; unmapped && hole < history->holes + history->nr_holes; hole++)
		if (hole->start < end && hole->end > start)
			WRITE_ONCE(hole->action, FORKSAFE_ACTION_NONE);

	deed = forksafe_deed_now(start, end, action);
	spin_lock(&history->lock);
	history->recent[history->count++ % FORKSAFE_HISTORY_SIZE] = deed;
	spin_unlock(&history->lock);
}

static bool tell(const struct forksafe_deed *deed, unsigned long address,
		 struct forksafe_change *change)
{
	enum forksafe_action action = READ_ONCE(deed->action);

	if (!action || address < deed->start || address >= deed->end)
		return false;
	*change = (struct forksafe_change){
		.start = deed->start,
		.end = deed->end,
		.age_ns = ktime_get_ns() - deed->time_ns,
		.action = action,
		.tid = deed->tid,
	};
	return true;
}

/* The last that is known to have been done to @address. */
struct forksafe_change forksafe_history_find(const struct mm_struct *mm, unsigned long address)
{
	struct forksafe_history *history = forksafe_history_of(mm);
	struct forksafe_change change = {};
	bool found = false;
	unsigned long i;

	if (!history)
		return change;

	spin_lock(&history->lock);
	for (i = 1; !found && i <= history->count && i <= FORKSAFE_HISTORY_SIZE; i++)
		found = tell(&history->recent[(history->count - i) % FORKSAFE_HISTORY_SIZE],
			     address, &change);
	spin_unlock(&history->lock);

	for (i = 0; !found && i < history->nr_holes; i++)
		found = tell(&history->holes[i], address, &change);
	return change;
}
