// SPDX-License-Identifier: GPL-2.0-only
/*
 * A job is a leader and its descendants. Membership is found when it is needed, by
 * following ->real_parent, so it covers programs that have no library and no
 * environment.
 */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/hook.h"
#include "base/job.h"

/* Bounds the time that a lookup spends under the RCU read lock. */
#define MAX_ANCESTORS 1024

/* A job belongs to the descriptor of /dev/forksafe that started it. */
struct forksafe_job {
	struct hlist_node node;
	struct pid *leader;
	kuid_t uid;
	struct forksafe_membership membership;
	struct rcu_head rcu;
};

static DEFINE_HASHTABLE(jobs, 8);
static DEFINE_SPINLOCK(jobs_lock);
static u64 last_id;

static struct forksafe_job *led_by(const struct pid *leader)
{
	struct forksafe_job *job;

	hash_for_each_possible_rcu(jobs, job, node, (unsigned long)leader,
				   lockdep_is_held(&jobs_lock))
		if (job->leader == leader)
			return job;
	return NULL;
}

static void free_job(struct forksafe_job *job)
{
	if (forksafe_policy_protects(job->membership.policy))
		forksafe_hooks_put(FORKSAFE_FORK_HOOKS);
	kfree_rcu(job, rcu);
}

struct forksafe_job *forksafe_job_start(enum forksafe_policy policy, u64 *id)
{
	struct forksafe_job *job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);
	int err;

	if (!job)
		return ERR_PTR(-ENOMEM);
	job->membership.policy = policy;

	/* Its later processes need discovery too, even if the node's policy is "off" by then. */
	err = forksafe_policy_protects(policy) ? forksafe_hooks_get(FORKSAFE_FORK_HOOKS) : 0;
	if (err) {
		kfree(job);
		return ERR_PTR(err);
	}

	spin_lock(&jobs_lock);
	if (led_by(task_tgid(current))) {
		spin_unlock(&jobs_lock);
		free_job(job);
		return ERR_PTR(-EBUSY);
	}
	*id = ++last_id;
	job->leader = get_pid(task_tgid(current));
	job->uid = current_euid();
	job->membership.id = *id;
	hash_add_rcu(jobs, &job->node, (unsigned long)job->leader);
	spin_unlock(&jobs_lock);
	return job;
}

void forksafe_job_end(struct forksafe_job *job)
{
	spin_lock(&jobs_lock);
	hash_del_rcu(&job->node);
	spin_unlock(&jobs_lock);
	/* A lookup that still sees the job only compares this pointer. */
	put_pid(job->leader);
	free_job(job);
}

struct forksafe_membership forksafe_current_job(void)
{
	struct forksafe_membership found = {};
	struct task_struct *task = current;
	struct forksafe_job *job;
	unsigned int depth;

	rcu_read_lock();
	/* After release_task(), RCU no longer keeps ->real_parent valid. */
	for (depth = 0; depth < MAX_ANCESTORS && task->pid && pid_alive(task); depth++) {
		job = led_by(task_tgid(task));
		if (job) {
			/* A setuid program takes no orders from its caller. */
			if (uid_eq(job->uid, current_euid()))
				found = job->membership;
			break;
		}
		task = rcu_dereference(task->real_parent);
	}
	rcu_read_unlock();
	return found;
}
