// SPDX-License-Identifier: GPL-2.0-only
/*
 * From the end of a snapshot to the child's first instruction. A child whose
 * memory is incomplete is killed; any other runs its refill first, and if that
 * has holes to fill, the parent waits for it.
 */
#include <linux/completion.h>
#include <linux/hashtable.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/counters.h"
#include "base/policy.h"
#include "base/taskwork.h"
#include "base/trace.h"
#include "fork/child.h"
#include "fork/dontfork.h"
#include "fork/holes.h"
#include "fork/remap.h"
#include "fork/stock.h"
#include "mm/mm.h"
#include "record/labels.h"
#include "record/records.h"

/**
 * struct birth - one child that has not started yet
 * @node: in the table until the child takes it, or until its high anchor is
 *	closed: the fork failed, or the child was killed for @doomed
 * @mm: the child's, and the table's key; not a reference
 * @kref: held by the table or the child, and by a waiting parent
 * @doomed: the child must not run
 * @has_holes: the child must not run without its refill
 * @snapshot: what the refill maps, or NULL
 * @trims: what it unmaps
 * @parent: who to name if the refill fails
 * @carrier: for @child_work
 * @child_work: the refill
 * @parent_work: waits for @over
 * @over: the child is whole, or dead
 */
struct birth {
	struct hlist_node node;
	struct mm_struct *mm;
	struct kref kref;
	bool doomed;
	bool has_holes;
	struct forksafe_snapshot *snapshot;
	struct list_head trims;
	struct pid *parent;
	struct file *carrier;
	struct forksafe_work child_work;
	struct forksafe_work parent_work;
	struct completion over;
};

static DEFINE_HASHTABLE(births, 8);
static DEFINE_SPINLOCK(births_lock);

static struct birth *find_birth(const struct mm_struct *mm)
{
	struct birth *birth;

	lockdep_assert_held(&births_lock);
	hash_for_each_possible(births, birth, node, (unsigned long)mm)
		if (birth->mm == mm)
			return birth;
	return NULL;
}

/* Keeps the forks of all other processes off the lock. */
static bool may_have_birth(const struct mm_struct *mm)
{
	return !hlist_empty(&births[hash_min((unsigned long)mm, HASH_BITS(births))]);
}

static void free_birth(struct kref *kref)
{
	struct birth *birth = container_of(kref, struct birth, kref);

	forksafe_trims_free(&birth->trims);
	put_pid(birth->parent);
	kfree(birth);
}

static void end_birth(struct birth *birth)
{
	if (birth->carrier)
		forksafe_carrier_free(birth->carrier);
	forksafe_snapshot_put(birth->snapshot);
	complete(&birth->over);
	kref_put(&birth->kref, free_birth);
}

/* In the parent or in the child, with the mmap lock. */
static void report_failure(const struct birth *birth, int err)
{
	struct forksafe_report *report;

	/* Whoever is being killed anyway needs no explanation. */
	if (fatal_signal_pending(current))
		return;
	forksafe_count(FORKSAFE_COUNTER_FORKS_FAILED, 1);
	report = forksafe_report_new(FORKSAFE_EVENT_FORK);
	if (!report) {
		forksafe_records_lost();
		return;
	}
	if (report->pid != birth->parent) {
		put_pid(report->pid);
		report->pid = get_pid(birth->parent);
		report->facts.tid = 0;
	}
	report->facts.error = -err;
	if (err == -ENOMEM)
		report->facts.cause = FORKSAFE_CAUSE_OUT_OF_MEMORY;
	forksafe_labels_read_locked(current->mm, report->facts.labels);
	forksafe_records_add(report);
}

static void kill_child(struct task_struct *child)
{
	send_sig(SIGKILL, child, 1);
}

static void refill_child(struct forksafe_work *work)
{
	struct birth *birth = container_of(work, struct birth, child_work);
	int err = current->mm ? forksafe_refill_trim(&birth->trims) : 0;

	if (!err && current->mm && birth->snapshot)
		err = forksafe_refill(birth->snapshot);
	if (err && !mmap_read_lock_killable(current->mm)) {
		report_failure(birth, err);
		mmap_read_unlock(current->mm);
	}
	if (err)
		kill_child(current);
	end_birth(birth);
}

/* Else the parent could aim a CMA call at a hole in the child. */
static void wait_for_child(struct forksafe_work *work)
{
	struct birth *birth = container_of(work, struct birth, parent_work);

	if (current->mm)
		wait_for_completion_killable(&birth->over);
	kref_put(&birth->kref, free_birth);
}

static int queue_parent_wait(struct birth *birth)
{
	struct file *carrier = forksafe_carrier_alloc();

	if (!carrier)
		return -ENOMEM;
	if (!forksafe_work_queue(carrier, &birth->parent_work)) {
		forksafe_carrier_free(carrier);
		return -EAGAIN;
	}
	/* The work is this task's, so it cannot have run yet. */
	kref_get(&birth->kref);
	return 0;
}

/*
 * Called inside the fork, with @err set if @child's memory could not be made.
 * Takes @trims over. Returns zero if the child will run.
 */
int forksafe_birth_prepare(struct mm_struct *child, struct forksafe_snapshot *snapshot,
			   struct list_head *trims, int err)
{
	/* Nothing else could stop an incomplete child, and its cgroup may be full. */
	struct birth *birth = kzalloc(sizeof(*birth), GFP_KERNEL | __GFP_NOFAIL);

	birth->mm = child;
	birth->child_work.run = refill_child;
	birth->parent_work.run = wait_for_child;
	kref_init(&birth->kref);
	init_completion(&birth->over);
	birth->parent = get_pid(task_tgid(current));
	INIT_LIST_HEAD(&birth->trims);
	list_splice_init(trims, &birth->trims);

	if (!err) {
		birth->has_holes = !list_empty(&birth->trims) ||
				   (snapshot && forksafe_refill_has_holes(snapshot));
		birth->carrier = forksafe_carrier_alloc();
		err = birth->carrier ? 0 : -ENOMEM;
	}
	if (!err && birth->has_holes)
		err = forksafe_birth_can_refill() ? queue_parent_wait(birth) : -EOPNOTSUPP;
	if (err) {
		birth->doomed = true;
		report_failure(birth, err);
	} else if (snapshot) {
		birth->snapshot = forksafe_snapshot_get(snapshot);
		forksafe_count(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED, 1);
	}

	spin_lock(&births_lock);
	hash_add(births, &birth->node, (unsigned long)child);
	spin_unlock(&births_lock);
	return err;
}

void forksafe_birth_abandon(struct mm_struct *child)
{
	struct birth *birth;

	spin_lock(&births_lock);
	birth = find_birth(child);
	if (birth)
		hash_del(&birth->node);
	spin_unlock(&births_lock);
	if (birth)
		end_birth(birth);
}

static bool is_doomed(const struct mm_struct *child)
{
	struct birth *birth;
	bool doomed;

	if (!may_have_birth(child))
		return false;
	spin_lock(&births_lock);
	birth = find_birth(child);
	doomed = birth && birth->doomed;
	spin_unlock(&births_lock);
	return doomed;
}

/* In the parent, before the child is woken. */
static void on_fork(void *unused, struct task_struct *parent, struct task_struct *child)
{
	struct forksafe_process *process;
	enum forksafe_policy policy;
	bool doomed;

	if (!parent->mm || !child->mm || child->mm == parent->mm)
		return;

	doomed = is_doomed(child->mm);
	if (doomed)
		kill_child(child);
	else
		forksafe_holes_note(child->mm);

	process = forksafe_process_of(parent->mm);
	if (!process || forksafe_marks_empty(&process->marks))
		return;
	policy = READ_ONCE(process->policy);
	forksafe_count(FORKSAFE_COUNTER_FORKS, 1);
	trace_forksafe_fork(task_pid_nr(child), policy, doomed);
	if (!forksafe_policy_protects(policy))
		forksafe_stock_fork_assess_soon();
}

struct forksafe_hook forksafe_fork_hook = {
	.name = "fork",
	.traces = { { "sched_process_fork", on_fork } },
};

/* In every new task. Nobody holds births_lock on this CPU, whatever the probe's kind. */
static int on_first_run(struct kprobe *probe, struct pt_regs *regs)
{
	bool stranded = false;
	struct birth *birth;

	if (!current->mm)
		return 0;
	forksafe_holes_claim();
	if (!may_have_birth(current->mm))
		return 0;

	spin_lock(&births_lock);
	birth = find_birth(current->mm);
	if (birth && !birth->doomed) {
		if (forksafe_work_queue(birth->carrier, &birth->child_work)) {
			birth->carrier = NULL;
			hash_del(&birth->node);
		} else {
			stranded = birth->has_holes;
		}
	}
	spin_unlock(&births_lock);
	if (stranded)
		kill_child(current);
	return 0;
}

static noinline void canary(bool *works)
{
	/* Only the probe writes to it. */
	asm volatile("" : : "r"(works) : "memory");
}

static int on_canary(struct kprobe *probe, struct pt_regs *regs)
{
	*(bool *)regs_get_kernel_argument(regs, 0) = !in_interrupt();
	return 0;
}

struct forksafe_hook forksafe_birth_hook = {
	.name = "birth",
	.feature = FORKSAFE_FEATURE_BIRTH,
	.kprobes = {
		/* The last call of schedule_tail(), which is entered with the run queue locked. */
		{ .symbol_name = "calculate_sigpending", .pre_handler = on_first_run },
		{ .addr = (kprobe_opcode_t *)canary, .pre_handler = on_canary },
	},
	.disarmed = forksafe_holes_abandon_all,
};

/*
 * Whether a child would get its refill. An administrator can silence all kprobes
 * without a word to us, and a breakpoint kprobe cannot queue work. So try one.
 */
bool forksafe_birth_can_refill(void)
{
	bool works = false;

	canary(&works);
	return works;
}
