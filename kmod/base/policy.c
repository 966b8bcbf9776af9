// SPDX-License-Identifier: GPL-2.0-only
/* The node's policy, and the probes that it keeps armed. */
#include <linux/capability.h>
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/string.h>

#include "base/job.h"
#include "base/policy.h"
#include "probes.h"

static const char *const names[] = {
	[FORKSAFE_POLICY_OFF] = "off",
	[FORKSAFE_POLICY_OBSERVE] = "observe",
	[FORKSAFE_POLICY_COPY] = "copy",
	[FORKSAFE_POLICY_SHARE] = "share",
	[FORKSAFE_POLICY_HIDE] = "hide",
};

/* Serialises changes; taken before the hooks' lock. */
static DEFINE_MUTEX(policy_lock);
static enum forksafe_policy node_policy = FORKSAFE_POLICY_OBSERVE;
static bool diagnose = true;

/* modprobe.d is written by hand, so letter case and surrounding white space do not count. */
static bool value_is(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_spaces(text);
	return !strncasecmp(text, word, length) && !*skip_spaces(text + length);
}

static int reject_value(const char *name, const char *text, const char *choices)
{
	pr_err("unknown %s \"%*pE\": choose %s\n", name, (int)strnlen(text, 64), text, choices);
	return -EINVAL;
}

static int policy_param_set(const char *text, const struct kernel_param *param)
{
	unsigned int policy;

	for (policy = FORKSAFE_POLICY_OFF; text && policy < ARRAY_SIZE(names); policy++) {
		if (value_is(text, names[policy])) {
			node_policy = policy;
			return 0;
		}
	}
	return reject_value("policy", text ?: "", "off, observe, copy, share or hide");
}

static int policy_param_get(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", names[READ_ONCE(node_policy)]);
}

static const struct kernel_param_ops policy_param_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = policy_param_set,
	.get = policy_param_get,
};

/* kstrtobool() looks at two letters at most, and so takes "normal" for "no". */
static int diagnose_param_set(const char *text, const struct kernel_param *param)
{
	static const char *const words[][2] = {
		{ "off", "on" }, { "0", "1" }, { "n", "y" },
		{ "no", "yes" }, { "f", "t" }, { "false", "true" },
	};
	unsigned int i;

	text = text ?: "on";
	for (i = 0; i < ARRAY_SIZE(words); i++) {
		if (value_is(text, words[i][false]) || value_is(text, words[i][true])) {
			diagnose = value_is(text, words[i][true]);
			return 0;
		}
	}
	return reject_value("value of diagnose", text, "on or off");
}

static const struct kernel_param_ops diagnose_param_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = diagnose_param_set,
	.get = param_get_bool,
};

module_param_cb(policy, &policy_param_ops, NULL, 0444);
MODULE_PARM_DESC(policy, "The node's policy: off, observe (default), copy, share or hide");
module_param_cb(diagnose, &diagnose_param_ops, &diagnose, 0444);
MODULE_PARM_DESC(diagnose, "Record Cross Memory Attach faults and crashes: on (default) or off");

/* The policy for a job or an address space that the caller starts now. */
enum forksafe_policy forksafe_policy_resolve(enum forksafe_policy wish)
{
	enum forksafe_policy job = forksafe_current_job().policy;
	enum forksafe_policy node = READ_ONCE(node_policy);

	/* The node's "off" spares only the jobs that were protected before it. */
	if (node == FORKSAFE_POLICY_OFF && !forksafe_policy_protects(job))
		return FORKSAFE_POLICY_OFF;
	return wish ?: job ?: node;
}

void forksafe_policy_get(struct forksafe_info *info)
{
	mutex_lock(&policy_lock);
	info->policy = node_policy;
	info->diagnose = diagnose;
	mutex_unlock(&policy_lock);
}

static int hold_probes(enum forksafe_policy policy, bool diagnosing)
{
	int err;

	if (policy == FORKSAFE_POLICY_OFF)
		return 0;
	err = forksafe_probes_get(FORKSAFE_FORK_PROBES);
	if (err || !diagnosing)
		return err;
	err = forksafe_probes_get(FORKSAFE_FAULT_PROBES);
	if (err)
		forksafe_probes_put(FORKSAFE_FORK_PROBES);
	return err;
}

static void release_probes(enum forksafe_policy policy, bool diagnosing)
{
	if (policy == FORKSAFE_POLICY_OFF)
		return;
	if (diagnosing)
		forksafe_probes_put(FORKSAFE_FAULT_PROBES);
	forksafe_probes_put(FORKSAFE_FORK_PROBES);
}

int forksafe_policy_set(const struct forksafe_node *arg)
{
	bool set_diagnose = arg->header.flags & FORKSAFE_SET_DIAGNOSE;
	bool set_policy = arg->header.flags & FORKSAFE_SET_POLICY;
	enum forksafe_policy new_policy;
	bool new_diagnose;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (set_policy && (!arg->policy || !forksafe_policy_known(arg->policy)))
		return -EINVAL;
	if (set_diagnose && arg->diagnose > 1)
		return -EINVAL;

	mutex_lock(&policy_lock);
	new_policy = set_policy ? arg->policy : node_policy;
	new_diagnose = set_diagnose ? arg->diagnose : diagnose;
	err = hold_probes(new_policy, new_diagnose);
	if (!err) {
		release_probes(node_policy, diagnose);
		WRITE_ONCE(node_policy, new_policy);
		diagnose = new_diagnose;
	}
	mutex_unlock(&policy_lock);
	return err;
}

int forksafe_policy_init(void)
{
	return hold_probes(node_policy, diagnose);
}

void forksafe_policy_exit(void)
{
	release_probes(node_policy, diagnose);
}
