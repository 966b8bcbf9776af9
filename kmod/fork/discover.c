// SPDX-License-Identifier: GPL-2.0-only
/*
 * Seeing verbs registrations with no help from the program.
 *
 * A kretprobe marks what the RDMA core is pinning, and a kprobe ends that mark
 * with the umem, in whichever task that happens. The umem is only a key: vendor
 * stacks lay it out differently. On-demand paging and dma-buf do not come this way.
 *
 * The probes post their marks and do not sleep. Only a process's first
 * registration needs task work, to settle its policy and place its anchors.
 */
#include <linux/hash.h>
#include <linux/list_bl.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "base/counters.h"
#include "base/quota.h"
#include "base/syscall.h"
#include "base/taskwork.h"
#include "fork/attach.h"
#include "fork/discover.h"
#include "mm/mm.h"

#define UMEM_HASH_BITS 15

/* The arguments of the function that pins. */
enum { ARG_DEVICE, ARG_ADDRESS, ARG_LENGTH };

/**
 * struct registration - one umem; the lock of its bucket guards it
 * @mark: first, because the marks free it once it is revoked
 * @node: in the table until the umem is released
 * @key: the umem, or until there is one, the task that is pinning
 * @process: a reference; NULL until @work has posted @mark, and till then @work frees this
 * @work: for a process that is not ready
 */
struct registration {
	struct forksafe_mark mark;
	struct hlist_bl_node node;
	unsigned long key;
	struct forksafe_process *process;
	struct forksafe_work work;
};

static struct hlist_bl_head registrations[1 << UMEM_HASH_BITS];

static struct hlist_bl_head *bucket_of(unsigned long key)
{
	return &registrations[hash_long(key, UMEM_HASH_BITS)];
}

static bool post(struct registration *registration, struct forksafe_process *process)
{
	if (forksafe_inbox_post(&process->marks.inbox, &registration->mark)) {
		forksafe_count(FORKSAFE_COUNTER_REGISTRATIONS_MISSED, 1);
		return false;
	}
	forksafe_process_get(process);
	registration->process = process;
	return true;
}

static void post_first(struct forksafe_work *work)
{
	struct registration *registration = container_of(work, struct registration, work);
	struct forksafe_process *process = current->mm ? forksafe_adopt() : NULL;
	struct hlist_bl_head *bucket = bucket_of(registration->key);
	bool posted = false;

	if (IS_ERR(process))
		forksafe_count(FORKSAFE_COUNTER_REGISTRATIONS_MISSED, 1);

	hlist_bl_lock(bucket);
	if (!hlist_bl_unhashed(&registration->node) && !IS_ERR_OR_NULL(process))
		posted = post(registration, process);
	if (!posted)
		hlist_bl_del_init(&registration->node);
	hlist_bl_unlock(bucket);
	if (!posted)
		kfree(registration);
}

/* Before the pinning, which can take seconds, and during which another thread may fork. */
static void begin_registration(struct forksafe_process *process, unsigned long address,
			       unsigned long length)
{
	struct registration *registration = kmalloc(sizeof(*registration), FORKSAFE_GFP_NOTE);
	struct hlist_bl_head *bucket = bucket_of((unsigned long)current);
	bool kept;

	if (!registration) {
		forksafe_count(FORKSAFE_COUNTER_REGISTRATIONS_MISSED, 1);
		return;
	}
	forksafe_mark_init(&registration->mark, address, length, FORKSAFE_SOURCE_KERNEL);
	registration->key = (unsigned long)current;
	registration->process = NULL;
	registration->work.run = post_first;
	if (process && !forksafe_is_ready(process))
		process = NULL;

	hlist_bl_lock(bucket);
	kept = forksafe_hook_armed(&forksafe_discovery_hook);
	if (kept && process) {
		kept = post(registration, process);
	} else if (kept && !forksafe_work_queue_from_reserve(&registration->work)) {
		forksafe_count(FORKSAFE_COUNTER_REGISTRATIONS_MISSED, 1);
		kept = false;
	}
	if (kept)
		hlist_bl_add_head(&registration->node, bucket);
	hlist_bl_unlock(bucket);
	if (!kept)
		kfree(registration);
}

/* After any other end of a registration, libibverbs will not lift its MADV_DONTFORK. */
static bool is_deregistering(const struct forksafe_process *process)
{
	int call = current->mm == process->mm ? forksafe_syscall_number() : -1;

	return call == __NR_ioctl || call == __NR_write;
}

/* For one that has been taken out of the table, under the lock of its bucket. */
static void end_registration(struct registration *registration, bool released)
{
	struct forksafe_process *process = registration->process;
	bool orphan;

	if (!process)
		return;
	orphan = released && READ_ONCE(process->adopted) && !is_deregistering(process);
	forksafe_inbox_revoke(&process->marks.inbox, &registration->mark, orphan);
	forksafe_process_put(process);
}

static struct registration *take_out(struct hlist_bl_head *bucket, unsigned long key)
{
	struct registration *registration;
	struct hlist_bl_node *node;

	hlist_bl_for_each_entry(registration, node, bucket, node) {
		if (registration->key == key) {
			hlist_bl_del_init(&registration->node);
			return registration;
		}
	}
	return NULL;
}

static int before_pinning(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	unsigned long address = compat_untag(regs_get_kernel_argument(regs, ARG_ADDRESS));
	unsigned long length = regs_get_kernel_argument(regs, ARG_LENGTH);
	atomic64_t **quota = (atomic64_t **)instance->data;
	struct forksafe_process *process;

	if (!current->mm || (current->flags & PF_KTHREAD) || !length || length > TASK_SIZE_MAX ||
	    address > TASK_SIZE_MAX - length)
		return 1;
	process = forksafe_process_of(current->mm);
	if (process && forksafe_is_exempt(process))
		return 1;

	*quota = forksafe_quota_take(FORKSAFE_QUOTA_PINNING);
	if (*quota)
		begin_registration(process, address, length);
	else
		forksafe_count(FORKSAFE_COUNTER_REGISTRATIONS_MISSED, 1);
	return !*quota;
}

static int after_pinning(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct hlist_bl_head *bucket = bucket_of((unsigned long)current);
	unsigned long umem = regs_return_value(regs);
	struct registration *registration;

	forksafe_quota_return(*(atomic64_t **)instance->data);
	hlist_bl_lock(bucket);
	registration = take_out(bucket, (unsigned long)current);
	hlist_bl_unlock(bucket);
	if (!registration)
		return 0;

	registration->key = umem;
	bucket = bucket_of(umem);
	hlist_bl_lock(bucket);
	if (umem && !IS_ERR_VALUE(umem) && forksafe_hook_armed(&forksafe_discovery_hook))
		hlist_bl_add_head(&registration->node, bucket);
	else
		end_registration(registration, false);
	hlist_bl_unlock(bucket);
	return 0;
}

static int on_release(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long umem = regs_get_kernel_argument(regs, 0);
	struct hlist_bl_head *bucket = bucket_of(umem);
	struct registration *registration;

	hlist_bl_lock(bucket);
	registration = take_out(bucket, umem);
	if (registration)
		end_registration(registration, true);
	hlist_bl_unlock(bucket);
	return 0;
}

/* Their releases will go unseen. */
static void end_all(void)
{
	struct registration *first;
	struct hlist_bl_head *bucket;

	for (bucket = registrations; bucket < registrations + ARRAY_SIZE(registrations); bucket++) {
		hlist_bl_lock(bucket);
		while (!hlist_bl_empty(bucket)) {
			first = hlist_bl_entry(hlist_bl_first(bucket), struct registration, node);
			end_registration(take_out(bucket, first->key), false);
		}
		hlist_bl_unlock(bucket);
		cond_resched();
	}
}

struct forksafe_hook forksafe_discovery_hook = {
	.name = "discovery",
	.feature = FORKSAFE_FEATURE_DISCOVERY,
	.kprobes = { { .symbol_name = "ib_umem_release", .pre_handler = on_release } },
	.kretprobes = { {
		.entry_handler = before_pinning,
		.handler = after_pinning,
		.data_size = sizeof(atomic64_t *),
		.maxactive = FORKSAFE_MAX_IN_FLIGHT,
	} },
	.disarmed = end_all,
};

/* Serialises the module notifier with our own load. Taken before the hooks' lock. */
static DEFINE_MUTEX(modules_lock);

/* By name at run time, since the RDMA modules need not be the kernel's own. */
static int hook_rdma_core(void)
{
	static const char *const names[] = COMPAT_UMEM_GET_NAMES;
	struct forksafe_hook *hook = &forksafe_discovery_hook;
	unsigned int i;
	int err = 0;

	lockdep_assert_held(&modules_lock);
	for (i = 0; i < ARRAY_SIZE(names) && !hook->registered; i++) {
		hook->kretprobes->kp.symbol_name = names[i];
		err = forksafe_hook_register(hook);
	}
	return err;
}

static int on_module(struct notifier_block *notifier, unsigned long state, void *data)
{
	struct forksafe_hook *hook = &forksafe_discovery_hook;
	struct module *module = data;

	mutex_lock(&modules_lock);
	if (state == MODULE_STATE_COMING && str_has_prefix(module->name, "ib_"))
		hook_rdma_core();
	else if (state == MODULE_STATE_GOING && hook->registered &&
		 within_module((unsigned long)hook->kprobes->addr, module))
		forksafe_hook_unregister(hook);
	mutex_unlock(&modules_lock);
	return NOTIFY_DONE;
}

static struct notifier_block module_notifier = { .notifier_call = on_module };

int forksafe_discover_init(void)
{
	int err = register_module_notifier(&module_notifier);

	BUILD_BUG_ON(offsetof(struct registration, mark));
	if (err)
		return err;
	mutex_lock(&modules_lock);
	err = hook_rdma_core();
	mutex_unlock(&modules_lock);
	/* The RDMA modules may come later. */
	return err == -ENOENT ? 0 : err;
}

void forksafe_discover_exit(void)
{
	unregister_module_notifier(&module_notifier);
}
