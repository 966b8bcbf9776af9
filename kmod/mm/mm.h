/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PROCESS_H
#define FORKSAFE_PROCESS_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/hook.h"
#include "base/taskwork.h"
#include "fork/anchor.h"
#include "mm/marks.h"
#include "mm/snapshot.h"

/**
 * struct forksafe_process - a watched address space
 * @node: in the table until the address space ends, or the module unloads
 * @mm: the table's key
 * @notifier: tells of unmaps and of that end
 * @kref: held by @notifier, by each registration, by each child that uses @cache,
 *	and while listing
 * @policy: DEFAULT until it is attached, under the mmap write lock; then fixed
 * @adopted: it was attached unasked, so libibverbs may be using MADV_DONTFORK
 * @marks_itself: its registrations are to be left alone
 * @discovered: it has been seen to register memory
 * @anchors: where they were last seen, under a policy that protects
 * @marks: the fork-pinned ranges
 * @history: NULL unless one is kept; set once
 * @in_fork: a fork has begun to change mappings, and has not changed them back.
 *	This and the next two are under the mmap write lock
 * @lifted: the sizes, by first page, of the mappings that it has lifted
 * @lift_error: why it could not lift one
 * @cache: the last fork's snapshot
 * @task_work: frees @marks and @cache, in the task that ends the address space
 * @empty_work: or else in a worker
 * @free_work: waits for the table's readers
 */
struct forksafe_process {
	struct hlist_node node;
	struct mm_struct *mm;
	struct mmu_notifier notifier;
	struct kref kref;
	enum forksafe_policy policy;
	bool adopted;
	bool marks_itself;
	bool discovered;
	struct forksafe_anchors anchors;
	struct forksafe_marks marks;
	struct forksafe_history *history;
	bool in_fork;
	struct xarray lifted;
	int lift_error;
	struct forksafe_snapshot_cache cache;
	struct forksafe_work task_work;
	struct work_struct empty_work;
	struct rcu_work free_work;
};

extern struct forksafe_hook forksafe_teardown_hook;

/* For frees that must sleep. It is drained at unload, after the probes have gone. */
extern struct workqueue_struct *forksafe_workqueue;

struct forksafe_process *forksafe_process_of(const struct mm_struct *mm);
void forksafe_process_get(struct forksafe_process *process);
void forksafe_process_put(struct forksafe_process *process);
struct forksafe_process *forksafe_process_create(void);
struct forksafe_process *forksafe_process_watch(void);
int forksafe_process_init(void);
void forksafe_process_exit(void);

#endif /* FORKSAFE_PROCESS_H */
