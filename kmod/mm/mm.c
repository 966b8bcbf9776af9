// SPDX-License-Identifier: GPL-2.0-only
/*
 * The address spaces that the module watches. Their state lasts as long as they
 * do, not a descriptor. Being watched does not pin the module; anchors do.
 *
 * Others on the node wait for every notifier that is running. So ours only takes
 * notes, and leaves the work to its task.
 */
#include <linux/hashtable.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "base/counters.h"
#include "base/vma.h"
#include "fork/dontfork.h"
#include "mm/history.h"
#include "mm/mm.h"

#define REGISTER_TRIES 4

static DEFINE_HASHTABLE(processes, 10);
static DEFINE_SPINLOCK(processes_lock);
static atomic_t nr_allocated;
struct workqueue_struct *forksafe_workqueue;

/* The result is valid for as long as the caller is a user of @mm. */
struct forksafe_process *forksafe_process_of(const struct mm_struct *mm)
{
	struct forksafe_process *process;

	rcu_read_lock();
	hash_for_each_possible_rcu(processes, process, node, (unsigned long)mm)
		if (process->mm == mm)
			break;
	rcu_read_unlock();
	return process;
}

static void free_process(struct work_struct *work)
{
	struct forksafe_process *process =
		container_of(to_rcu_work(work), struct forksafe_process, free_work);

	forksafe_marks_clear(&process->marks);
	xa_destroy(&process->lifted);
	kvfree(process->history);
	kfree(process);
	/* The unload then drains the workqueue, and so waits for us to return. */
	if (atomic_dec_and_test(&nr_allocated))
		wake_up_var(&nr_allocated);
}

static void release_process(struct kref *kref)
{
	struct forksafe_process *process = container_of(kref, struct forksafe_process, kref);

	queue_rcu_work(forksafe_workqueue, &process->free_work);
}

void forksafe_process_get(struct forksafe_process *process)
{
	kref_get(&process->kref);
}

void forksafe_process_put(struct forksafe_process *process)
{
	kref_put(&process->kref, release_process);
}

static struct forksafe_process *to_process(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct forksafe_process, notifier);
}

static void after_unmap(struct forksafe_work *work)
{
	struct forksafe_process *process = current->mm ? forksafe_process_of(current->mm) : NULL;

	if (process && forksafe_marks_catch_up(&process->marks, forksafe_lift_moving().start))
		forksafe_lift_moved();
}

static int range_invalidated(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	static struct forksafe_work work = { .run = after_unmap };
	struct forksafe_process *process = to_process(notifier);
	struct forksafe_history *history = READ_ONCE(process->history);
	bool unmapped = range->event == MMU_NOTIFY_UNMAP;
	struct forksafe_run pages = { range->start, range->end }, moved = {};
	bool own = current->mm == process->mm;

	/* Only the OOM reaper cannot block, and its victim will never fork again. */
	if (!mmu_notifier_range_blockable(range))
		return 0;

	if (own && history && (unmapped || range->event == MMU_NOTIFY_PROTECTION_VMA))
		forksafe_history_note(history, range->start, range->end, unmapped);
	if (!unmapped)
		return 0;
	if (own && READ_ONCE(process->adopted))
		moved = forksafe_lift_moving();
	forksafe_anchors_unmapped(&process->anchors, range->start, range->end);
	if (forksafe_marks_unmapped(&process->marks, pages, moved) && own)
		forksafe_work_queue_from_reserve(&work);
	return 0;
}

static void empty_in_task(struct forksafe_work *work)
{
	struct forksafe_process *process = container_of(work, struct forksafe_process, task_work);

	forksafe_marks_clear(&process->marks);
	forksafe_snapshot_cache_set(&process->cache, NULL);
	forksafe_process_put(process);
}

static void empty_in_worker(struct work_struct *work)
{
	empty_in_task(&container_of(work, struct forksafe_process, empty_work)->task_work);
}

/* For whoever has taken @process out of the table. Does not sleep. */
static void retire(struct forksafe_process *process)
{
	if (READ_ONCE(process->marks.inbox.last_serial) || READ_ONCE(process->cache.latest)) {
		forksafe_process_get(process);
		if (!forksafe_work_queue_from_reserve(&process->task_work))
			queue_work(forksafe_workqueue, &process->empty_work);
	}
	if (process->policy)
		forksafe_count(FORKSAFE_COUNTER_PROCESSES, -1);
	mmu_notifier_put(&process->notifier);
}

/* The last user is gone, so nobody can look the process up or mark any more. */
static void address_space_ended(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct forksafe_process *process = to_process(notifier);
	bool listed;

	spin_lock(&processes_lock);
	listed = hash_hashed(&process->node);
	hash_del_rcu(&process->node);
	spin_unlock(&processes_lock);
	if (listed)
		retire(process);
}

/* With our notifier still there, the kernel would go on to sleep for an SRCU grace period. */
static int before_teardown(struct kprobe *probe, struct pt_regs *regs)
{
	struct mm_struct *mm = (struct mm_struct *)regs_get_kernel_argument(regs, 0);
	struct forksafe_process *process = forksafe_process_of(mm);

	/* Without ftrace, x86 runs this as an NMI, which may take no lock. */
	if (process && !in_nmi())
		address_space_ended(&process->notifier, mm);
	return 0;
}

struct forksafe_hook forksafe_teardown_hook = {
	.name = "teardown",
	.kprobes = { { .symbol_name = "exit_mmap", .pre_handler = before_teardown } },
};

static void notifier_freed(struct mmu_notifier *notifier)
{
	forksafe_process_put(to_process(notifier));
}

static const struct mmu_notifier_ops notifier_ops = {
	.invalidate_range_start = range_invalidated,
	.release = address_space_ended,
	.free_notifier = notifier_freed,
};

/*
 * Any signal would interrupt this, and a profiler's timer would do so each time.
 * A stop, a freeze or io_uring cannot be blocked, so is out of sight until we are done.
 */
static int register_notifier(struct forksafe_process *process)
{
	bool signalled = false, notified = false;
	int err = -EINTR, tries = REGISTER_TRIES;
	sigset_t all_but_kill, before;
	struct vm_area_struct *vma;

	/* The kernel would wait for a stuck page fault under a mutex that every process needs. */
	for_each_mapping(vma, process->mm, 0, ULONG_MAX)
		forksafe_vma_lock(vma);

	siginitsetinv(&all_but_kill, sigmask(SIGKILL) | sigmask(SIGSTOP));
	sigprocmask(SIG_BLOCK, &all_but_kill, &before);
	while (err == -EINTR && tries-- && !__fatal_signal_pending(current)) {
		signalled |= test_and_clear_thread_flag(TIF_SIGPENDING);
		notified |= test_and_clear_thread_flag(TIF_NOTIFY_SIGNAL);
		err = __mmu_notifier_register(&process->notifier, process->mm);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (signalled)
		set_thread_flag(TIF_SIGPENDING);
	if (notified)
		set_thread_flag(TIF_NOTIFY_SIGNAL);
	return err == -EINTR ? restart_syscall() : err;
}

/* Finds or makes the caller's. The mmap write lock keeps two threads from both making one. */
struct forksafe_process *forksafe_process_create(void)
{
	struct forksafe_process *process = forksafe_process_of(current->mm);
	int err;

	if (process)
		return process;
	process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);
	if (!process)
		return ERR_PTR(-ENOMEM);
	process->mm = current->mm;
	process->notifier.ops = &notifier_ops;
	xa_init_flags(&process->lifted, XA_FLAGS_ACCOUNT);
	kref_init(&process->kref);
	forksafe_anchors_init(&process->anchors);
	forksafe_marks_init(&process->marks);
	forksafe_snapshot_cache_init(&process->cache);
	process->task_work.run = empty_in_task;
	INIT_WORK(&process->empty_work, empty_in_worker);
	INIT_RCU_WORK(&process->free_work, free_process);

	err = register_notifier(process);
	if (err) {
		kfree(process);
		return ERR_PTR(err);
	}
	atomic_inc(&nr_allocated);

	spin_lock(&processes_lock);
	hash_add_rcu(processes, &process->node, (unsigned long)process->mm);
	spin_unlock(&processes_lock);
	return process;
}

/* The same, for a caller that has not taken the lock. */
struct forksafe_process *forksafe_process_watch(void)
{
	struct forksafe_process *process;

	if (mmap_write_lock_killable(current->mm))
		return ERR_PTR(-EINTR);
	process = forksafe_process_create();
	mmap_write_unlock(current->mm);
	return process;
}

int forksafe_process_init(void)
{
	forksafe_workqueue = alloc_workqueue("forksafe", WQ_UNBOUND, 0);
	return forksafe_workqueue ? 0 : -ENOMEM;
}

static struct forksafe_process *take_first(struct hlist_head *bucket)
{
	struct forksafe_process *process;

	spin_lock(&processes_lock);
	process = hlist_entry_safe(bucket->first, struct forksafe_process, node);
	if (process)
		hash_del_rcu(&process->node);
	spin_unlock(&processes_lock);
	return process;
}

void forksafe_process_exit(void)
{
	struct forksafe_process *process;
	unsigned int i;

	for (i = 0; i < HASH_SIZE(processes); i++)
		while ((process = take_first(&processes[i])))
			retire(process);
	wait_var_event(&nr_allocated, !atomic_read(&nr_allocated));
	mmu_notifier_synchronize();
	destroy_workqueue(forksafe_workqueue);
}
