// SPDX-License-Identifier: GPL-2.0-only
/* Every hook that the module has in the kernel, and which are armed together. */
#include "diag/call.h"
#include "diag/cma.h"
#include "diag/crash.h"
#include "diag/exec.h"
#include "diag/seccomp.h"
#include "fork/child.h"
#include "fork/discover.h"
#include "mm/mm.h"
#include "probes.h"

/* Armed in this order, and disarmed in the reverse. */
static const struct {
	struct forksafe_hook *hook;
	enum forksafe_probe_set set;
} table[] = {
	{ &forksafe_fork_hook, FORKSAFE_FORK_PROBES },
	{ &forksafe_birth_hook, FORKSAFE_FORK_PROBES },
	{ &forksafe_teardown_hook, FORKSAFE_FORK_PROBES },
	{ &forksafe_discovery_hook, FORKSAFE_FORK_PROBES },
	{ &forksafe_cma_hook, FORKSAFE_FAULT_PROBES },
	{ &forksafe_yama_hook, FORKSAFE_FAULT_PROBES },
	{ &forksafe_seccomp_hook, FORKSAFE_FAULT_PROBES },
	{ &forksafe_crash_hook, FORKSAFE_FAULT_PROBES },
	{ &forksafe_exec_hook, FORKSAFE_FAULT_PROBES },
};

static void put_first(unsigned int count, enum forksafe_probe_set set)
{
	while (count--)
		if (table[count].set == set)
			forksafe_hook_put(table[count].hook);
}

int forksafe_probes_get(enum forksafe_probe_set set)
{
	unsigned int i;
	int err;

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		err = table[i].set == set ? forksafe_hook_get(table[i].hook) : 0;
		if (err) {
			put_first(i, set);
			return err;
		}
	}
	return 0;
}

void forksafe_probes_put(enum forksafe_probe_set set)
{
	put_first(ARRAY_SIZE(table), set);
}

int forksafe_probes_init(void)
{
	struct forksafe_hook *hook;
	unsigned int i;
	int err;

	/* Nothing else could stop a child whose memory is incomplete. */
	err = forksafe_hook_register(&forksafe_fork_hook);
	if (err) {
		pr_err("cannot use the sched_process_fork tracepoint: error %d\n", err);
		return err;
	}

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		hook = table[i].hook;
		err = hook == &forksafe_discovery_hook ? forksafe_discover_init() :
							 forksafe_hook_register(hook);
		if (err)
			pr_notice("going without the %s hook: error %d\n", hook->name, err);
	}
	return 0;
}

void forksafe_probes_exit(void)
{
	unsigned int i = ARRAY_SIZE(table);

	forksafe_discover_exit();
	while (i--)
		forksafe_hook_unregister(table[i].hook);
	forksafe_calls_exit();
}
