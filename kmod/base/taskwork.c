// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a function in the current task before it returns to user space.
 *
 * Not every kernel exports task_work_add(), but the last fput() of a file calls
 * it. So the work is the ->release() of a file made for the purpose, a carrier.
 * An idle carrier has the kernel's own operations and does not pin the module.
 * A queued one does, so the module cannot unload under pending work.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include "base/taskwork.h"

/* For probes, which cannot allocate one: enough for every CPU to fail at once. */
#define RESERVE_SIZE 1024

static struct file *reserve[RESERVE_SIZE];
static unsigned int reserve_count;
/* Nests inside the signal lock, so interrupts must be off. */
static DEFINE_SPINLOCK(reserve_lock);

/* The loader's, so that the reserve does not keep a user's credentials alive. */
static const struct cred *reserve_cred;

struct file *forksafe_carrier_alloc(void)
{
	struct file *carrier = anon_inode_getfile("[forksafe]", &generic_ro_fops, NULL, O_RDONLY);

	return IS_ERR(carrier) ? NULL : carrier;
}

void forksafe_carrier_free(struct file *carrier)
{
	fput(carrier);
}

static bool add_to_reserve(struct file *carrier)
{
	bool room;

	spin_lock_irq(&reserve_lock);
	room = reserve_count < RESERVE_SIZE;
	if (room)
		reserve[reserve_count++] = carrier;
	spin_unlock_irq(&reserve_lock);
	return room;
}

/* Returns false once the reserve is full, or memory is short. */
static bool grow_reserve(void)
{
	/* Pairs with forksafe_taskwork_init(). */
	const struct cred *cred = smp_load_acquire(&reserve_cred), *own_cred;
	struct file *carrier;

	if (!cred || READ_ONCE(reserve_count) == RESERVE_SIZE)
		return false;

	own_cred = override_creds(cred);
	carrier = forksafe_carrier_alloc();
	revert_creds(own_cred);
	if (!carrier)
		return false;
	if (add_to_reserve(carrier))
		return true;
	forksafe_carrier_free(carrier);
	return false;
}

static void fill_reserve(struct work_struct *work)
{
	while (grow_reserve())
		cond_resched();
}

static DECLARE_WORK(fill_work, fill_reserve);

static int carrier_release(struct inode *inode, struct file *carrier)
{
	struct forksafe_work *work = carrier->private_data;

	/* Who takes a carrier replaces it, so a flood cannot outrun the refill. */
	if (!grow_reserve() && READ_ONCE(reserve_count) < RESERVE_SIZE)
		schedule_work(&fill_work);
	work->run(work);
	return 0;
}

static const struct file_operations carrier_fops = {
	.owner = THIS_MODULE,
	.release = carrier_release,
};

/* Does not sleep. Uses up @carrier if it returns true. */
bool forksafe_work_queue(struct file *carrier, struct forksafe_work *work)
{
	const struct file_operations *fops = &carrier_fops;

	/* There, as under a breakpoint kprobe, fput() would pick a kernel thread. */
	if (in_interrupt() || (current->flags & PF_KTHREAD))
		return false;
	if (!fops_get(fops))
		return false;

	carrier->private_data = work;
	replace_fops(carrier, fops);
	fput(carrier);
	return true;
}

bool forksafe_work_queue_from_reserve(struct forksafe_work *work)
{
	unsigned long flags;
	bool queued, low;

	if (in_interrupt())
		return false;

	spin_lock_irqsave(&reserve_lock, flags);
	queued = reserve_count && forksafe_work_queue(reserve[reserve_count - 1], work);
	if (queued)
		reserve_count--;
	low = reserve_count < RESERVE_SIZE / 2;
	spin_unlock_irqrestore(&reserve_lock, flags);

	/* A user can keep many tasks from reaching their work. */
	if (low)
		schedule_work(&fill_work);
	return queued;
}

void forksafe_taskwork_init(void)
{
	/* Pairs with grow_reserve(): the device is already open for use. */
	smp_store_release(&reserve_cred, get_current_cred());
	fill_reserve(NULL);
}

void forksafe_taskwork_exit(void)
{
	cancel_work_sync(&fill_work);
	while (reserve_count)
		forksafe_carrier_free(reserve[--reserve_count]);
	put_cred(reserve_cred);
}
