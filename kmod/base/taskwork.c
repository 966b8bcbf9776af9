// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs a function in the current task before it returns to user space. Probes cannot
 * sleep, so they leave most of their work to this.
 *
 * Not every kernel exports task_work_add(), but the last fput() of a file calls it. So
 * the work is the ->release() of a file made for the purpose. An idle work file has
 * generic_ro_fops and does not pin the module. A queued one has ours, so the module
 * cannot unload under pending work.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include "base/taskwork.h"

/* Probes cannot allocate a file, so a pool has enough for every CPU to need one at once. */
#define POOL_SIZE 1024

struct workqueue_struct *forksafe_workqueue;

static struct file *pool[POOL_SIZE];
static unsigned int pool_count;
/* This nests inside ->siglock, so interrupts must be off. */
static DEFINE_SPINLOCK(pool_lock);

/* Pooled files have the loader's credentials, so that they keep no user's alive. */
static const struct cred *pool_cred;

struct file *forksafe_work_file_alloc(void)
{
	struct file *file = anon_inode_getfile("[forksafe]", &generic_ro_fops, NULL, O_RDONLY);

	return IS_ERR(file) ? NULL : file;
}

static bool add_to_pool(struct file *file)
{
	bool room;

	spin_lock_irq(&pool_lock);
	room = pool_count < POOL_SIZE;
	if (room)
		pool[pool_count++] = file;
	spin_unlock_irq(&pool_lock);
	return room;
}

/* Returns false once the pool is full, or memory is short. */
static bool grow_pool(void)
{
	/* Pairs with forksafe_taskwork_init(). */
	const struct cred *cred = smp_load_acquire(&pool_cred), *own_cred;
	struct file *file;

	if (!cred || READ_ONCE(pool_count) == POOL_SIZE)
		return false;

	own_cred = override_creds(cred);
	file = forksafe_work_file_alloc();
	revert_creds(own_cred);
	if (!file)
		return false;
	if (add_to_pool(file))
		return true;
	fput(file);
	return false;
}

static void fill_pool(struct work_struct *work)
{
	while (grow_pool())
		cond_resched();
}

static DECLARE_WORK(fill_work, fill_pool);

static int work_file_release(struct inode *inode, struct file *file)
{
	struct forksafe_work *work = file->private_data;

	/* Each user of the pool replaces its file, so a flood cannot drain it. */
	if (!grow_pool() && READ_ONCE(pool_count) < POOL_SIZE)
		schedule_work(&fill_work);
	work->run(work);
	return 0;
}

static const struct file_operations work_file_fops = {
	.owner = THIS_MODULE,
	.release = work_file_release,
};

/* Consumes @file if it returns true. It does not sleep. */
bool forksafe_work_queue(struct file *file, struct forksafe_work *work)
{
	const struct file_operations *fops = &work_file_fops;

	/* There, as under a breakpoint kprobe, fput() would defer to a kernel thread. */
	if (in_interrupt() || (current->flags & PF_KTHREAD))
		return false;
	if (!fops_get(fops))
		return false;

	file->private_data = work;
	replace_fops(file, fops);
	fput(file);
	return true;
}

bool forksafe_work_queue_pooled(struct forksafe_work *work)
{
	unsigned long flags;
	bool queued, low;

	if (in_interrupt())
		return false;

	spin_lock_irqsave(&pool_lock, flags);
	queued = pool_count && forksafe_work_queue(pool[pool_count - 1], work);
	if (queued)
		pool_count--;
	low = pool_count < POOL_SIZE / 2;
	spin_unlock_irqrestore(&pool_lock, flags);

	/* A user can keep many tasks from reaching their work. */
	if (low)
		schedule_work(&fill_work);
	return queued;
}

noinline void forksafe_canary(bool *works)
{
	/* Only the probe writes to it. */
	asm volatile("" : : "r"(works) : "memory");
}

int forksafe_canary_hit(struct kprobe *probe, struct pt_regs *regs)
{
	*(bool *)regs_get_kernel_argument(regs, 0) = !in_interrupt();
	return 0;
}

/*
 * Tells whether a child forked now would run its setup work. An administrator can
 * silence all kprobes without a word to us, and a breakpoint kprobe cannot queue work.
 * So this calls a function on which the child's hook keeps a kprobe of its own.
 */
bool forksafe_child_can_run_work(void)
{
	bool works = false;

	forksafe_canary(&works);
	return works;
}

/* Until this is called no probe can queue work, which must not outlive a failed load. */
void forksafe_taskwork_start(void)
{
	/* Pairs with grow_pool(): the device is already open for use. */
	smp_store_release(&pool_cred, get_current_cred());
	fill_pool(NULL);
}

int forksafe_taskwork_init(void)
{
	forksafe_workqueue = alloc_workqueue("forksafe", WQ_UNBOUND, 0);
	return forksafe_workqueue ? 0 : -ENOMEM;
}

void forksafe_taskwork_exit(void)
{
	destroy_workqueue(forksafe_workqueue);
	cancel_work_sync(&fill_work);
	while (pool_count)
		fput(pool[--pool_count]);
	put_cred(pool_cred);
}
