/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_MM_H
#define FORKSAFE_MM_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/hook.h"
#include "base/taskwork.h"
#include "mm/history.h"
#include "mm/marks.h"
#include "mm/snapshot.h"

enum forksafe_anchor {
	FORKSAFE_ANCHOR_LOW,
	FORKSAFE_ANCHOR_HIGH,
	FORKSAFE_NR_ANCHORS,
};

/* A child inherits this. The fields are those of &struct forksafe_mm. */
struct forksafe_mm_policy {
	enum forksafe_policy policy;
	bool auto_attached;
};

/**
 * struct forksafe_mm - what the module keeps for an mm that it watches
 * @node: in the table until the mm ends, or the module unloads
 * @mm: the table's key; @notifier holds an mmgrab() on it
 * @notifier: tells of unmaps and of that end
 * @kref: held by @notifier, by each registration, by each child that uses @cache,
 *	and while its marks are listed
 * @attach_lock: held while @policy is set or anchors are placed; outside the mmap lock
 * @policy: DEFAULT until it is attached; then fixed
 * @auto_attached: the module attached it, so libibverbs may be using MADV_DONTFORK
 * @marks_itself: discovery is to leave its registrations alone
 * @discovered: it has been seen to register memory
 * @anchors: their addresses; zero until they are placed, and after an unmap
 * @marks: the ranges that are pinned for DMA
 * @history: NULL unless one is kept; set once
 * @in_fork: a fork has begun to change the flags of VMAs, and has not restored them.
 *	The mmap write lock guards this and the next two
 * @dontfork_cleared: the sizes, by first page, of the VMAs whose VM_DONTCOPY it cleared
 * @dontfork_error: why it could not clear one
 * @cache: the last fork's snapshot
 * @task_work: frees @marks and @cache, in the task that ends the mm
 * @empty_work: does so if task work cannot be queued
 * @free_work: frees the rest, once the table's RCU readers have left
 */
struct forksafe_mm {
	struct hlist_node node;
	struct mm_struct *mm;
	struct mmu_notifier notifier;
	struct kref kref;
	struct mutex attach_lock; /* see above */
	enum forksafe_policy policy;
	bool auto_attached;
	bool marks_itself;
	bool discovered;
	unsigned long anchors[FORKSAFE_NR_ANCHORS];
	struct forksafe_marks marks;
	struct forksafe_history *history;
	bool in_fork;
	struct xarray dontfork_cleared;
	int dontfork_error;
	struct forksafe_snapshot_cache cache;
	struct forksafe_work task_work;
	struct work_struct empty_work;
	struct rcu_work free_work;
};

extern struct forksafe_hook forksafe_teardown_hook;

static inline bool forksafe_mm_has_anchors(const struct forksafe_mm *fmm)
{
	return READ_ONCE(fmm->anchors[FORKSAFE_ANCHOR_LOW]) &&
	       READ_ONCE(fmm->anchors[FORKSAFE_ANCHOR_HIGH]);
}

struct forksafe_mm *forksafe_mm_find(const struct mm_struct *mm);
struct forksafe_mm *forksafe_mm_watch(void);
void forksafe_mm_get(struct forksafe_mm *fmm);
void forksafe_mm_put(struct forksafe_mm *fmm);
struct forksafe_history *forksafe_mm_history(const struct mm_struct *mm);
void forksafe_mm_start_history(const struct forksafe_holes *holes);
void forksafe_mm_exit(void);

#endif /* FORKSAFE_MM_H */
