// SPDX-License-Identifier: GPL-2.0-only
/* Registering and arming probes. A kernel that lacks one loses that feature alone. */
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/tracepoint.h>

#include "base/hook.h"

/* Guards every hook. Taken after the policy's lock, and before the kernel's probe locks. */
static DEFINE_MUTEX(hooks_lock);
static u64 features;

static char *without[8];
static int nr_without;
module_param_array(without, charp, &nr_without, 0444);
MODULE_PARM_DESC(without, "Hooks to leave out: birth, discovery, cma, yama, seccomp, crash, exec");

/* A hook's arrays end at the first entry that is not @used. */
#define for_each_set(probe, array, used)	\
	for ((probe) = (array); (probe) < (array) + ARRAY_SIZE(array) && (used); (probe)++)

static bool is_left_out(const struct forksafe_hook *hook)
{
	int i;

	for (i = 0; i < nr_without; i++)
		if (hook->feature && !strcasecmp(without[i], hook->name))
			return true;
	return false;
}

/* Also undoes half of an arm(). */
static void disarm(struct forksafe_hook *hook)
{
	struct forksafe_trace *trace;
	struct kretprobe *kretprobe;
	struct kprobe *kprobe;

	WRITE_ONCE(hook->armed, false);
	for_each_set(trace, hook->traces, trace->handler) {
		if (trace->registered)
			tracepoint_probe_unregister(trace->tracepoint, trace->handler, NULL);
		trace->registered = false;
	}
	for_each_set(kretprobe, hook->kretprobes, kretprobe->handler)
		disable_kretprobe(kretprobe);
	for_each_set(kprobe, hook->kprobes, kprobe->pre_handler)
		disable_kprobe(kprobe);
	if (hook->disarmed)
		hook->disarmed();
}

static int arm(struct forksafe_hook *hook)
{
	struct forksafe_trace *trace;
	struct kretprobe *kretprobe;
	struct kprobe *kprobe;
	int err = 0;

	for_each_set(kprobe, hook->kprobes, kprobe->pre_handler)
		err = err ?: enable_kprobe(kprobe);
	for_each_set(kretprobe, hook->kretprobes, kretprobe->handler)
		err = err ?: enable_kretprobe(kretprobe);
	for_each_set(trace, hook->traces, trace->handler) {
		err = err ?: tracepoint_probe_register(trace->tracepoint, trace->handler, NULL);
		trace->registered = !err;
	}
	if (err)
		disarm(hook);
	else
		WRITE_ONCE(hook->armed, true);
	return err;
}

static void match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct forksafe_trace *trace = data;

	if (!strcmp(tracepoint->name, trace->name))
		trace->tracepoint = tracepoint;
}

/* A probe keeps its address and flags from the last time that it was registered. */
static void reset(struct kprobe *kprobe)
{
	kprobe->flags = KPROBE_FLAG_DISABLED;
	if (kprobe->symbol_name)
		kprobe->addr = NULL;
}

static int register_probes(struct forksafe_hook *hook)
{
	unsigned int nr_kprobes = 0, nr_kretprobes = 0;
	struct forksafe_trace *trace;
	struct kretprobe *kretprobe;
	struct kprobe *kprobe;
	int err = 0;

	for_each_set(trace, hook->traces, trace->handler) {
		for_each_kernel_tracepoint(match_tracepoint, trace);
		if (!trace->tracepoint)
			return -ENOENT;
	}
	for_each_set(kprobe, hook->kprobes, kprobe->pre_handler) {
		reset(kprobe);
		err = err ?: register_kprobe(kprobe);
		nr_kprobes += !err;
	}
	for_each_set(kretprobe, hook->kretprobes, kretprobe->handler) {
		reset(&kretprobe->kp);
		err = err ?: register_kretprobe(kretprobe);
		nr_kretprobes += !err;
	}
	if (!err && hook->users)
		err = arm(hook);
	if (!err)
		return 0;

	while (nr_kretprobes--)
		unregister_kretprobe(&hook->kretprobes[nr_kretprobes]);
	while (nr_kprobes--)
		unregister_kprobe(&hook->kprobes[nr_kprobes]);
	return err;
}

int forksafe_hook_register(struct forksafe_hook *hook)
{
	int err = 0;

	if (is_left_out(hook))
		return -ECANCELED;

	mutex_lock(&hooks_lock);
	if (!hook->registered)
		err = register_probes(hook);
	if (!err) {
		hook->registered = true;
		WRITE_ONCE(features, features | hook->feature);
	}
	mutex_unlock(&hooks_lock);
	return err;
}

/* Once this returns, no handler of @hook runs. */
void forksafe_hook_unregister(struct forksafe_hook *hook)
{
	struct kretprobe *kretprobe;
	struct kprobe *kprobe;

	mutex_lock(&hooks_lock);
	if (hook->armed)
		disarm(hook);
	if (hook->registered) {
		for_each_set(kretprobe, hook->kretprobes, kretprobe->handler)
			unregister_kretprobe(kretprobe);
		for_each_set(kprobe, hook->kprobes, kprobe->pre_handler)
			unregister_kprobe(kprobe);
		if (hook->traces->handler)
			tracepoint_synchronize_unregister();
	}
	hook->registered = false;
	WRITE_ONCE(features, features & ~hook->feature);
	mutex_unlock(&hooks_lock);
}

int forksafe_hook_get(struct forksafe_hook *hook)
{
	int err = 0;

	mutex_lock(&hooks_lock);
	if (hook->registered && !hook->armed)
		err = arm(hook);
	if (!err)
		hook->users++;
	mutex_unlock(&hooks_lock);
	return err;
}

void forksafe_hook_put(struct forksafe_hook *hook)
{
	mutex_lock(&hooks_lock);
	if (!--hook->users && hook->armed)
		disarm(hook);
	mutex_unlock(&hooks_lock);
}

u64 forksafe_hook_features(void)
{
	return READ_ONCE(features);
}
