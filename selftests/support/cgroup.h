/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_CGROUP_H
#define SELFTESTS_CGROUP_H

#include <stdbool.h>

#define NO_LIMIT 0

/* How a job ended. */
struct ending {
	/* As from wait_code(). */
	int code;
	/* The "oom" line of memory.events: how often the cgroup ran out. */
	long ooms;
	long snapshots;
};

/*
 * Runs @job in a new process, in a memory cgroup of its own, and kills whatever it
 * leaves running. The policy "off" gives the stock stack. Needs root, and a caller
 * that has not used libibverbs yet, for that fixes the policy.
 */
struct ending run_in_cgroup(const char *policy, long limit, int (*job)(void));

/* What a job may need under "share", if @limit is enough for it on the stock stack. */
long with_allowance(long limit);

/* For the job itself. */
long charged_bytes(void);
void set_memory_limit(long limit);

#endif /* SELFTESTS_CGROUP_H */
