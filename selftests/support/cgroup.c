// SPDX-License-Identifier: MIT
/* Jobs under a memory limit, as a batch system runs them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cgroup.h"
#include "module.h"
#include "util.h"

#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/forksafe-job"

long with_allowance(long limit)
{
	return limit + limit / 50 + 2 * (long)MIB;
}

long charged_bytes(void)
{
	return proc_number(CGROUP "/memory.current", "");
}

void set_memory_limit(long limit)
{
	char value[32];

	snprintf(value, sizeof(value), "%ld", limit);
	set(CGROUP "/memory.max", limit == NO_LIMIT ? "max" : value);
}

struct ending run_in_cgroup(const char *policy, long limit, int (*job)(void))
{
	long snapshots = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);
	struct ending ending;
	pid_t pid;

	set(CGROUPS "/cgroup.subtree_control", "+memory");
	require(!mkdir(CGROUP, 0755) && !prctl(PR_SET_CHILD_SUBREAPER, 1));
	set_memory_limit(limit);
	fflush(stdout);
	pid = fork();
	if (!pid) {
		require(!setpgid(0, 0) && !setenv("FORKSAFE_POLICY", policy, 1));
		/* The test judges whether it ran out. By this name the runner knows that. */
		require(!prctl(PR_SET_NAME, "may-run-out"));
		set(CGROUP "/cgroup.procs", "0");
		_exit(job());
	}
	ending.code = wait_code(pid);
	kill(-pid, SIGKILL);
	while (waitpid(-pid, NULL, 0) > 0)
		;
	ending.ooms = proc_number(CGROUP "/memory.events", "oom ");
	ending.snapshots = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED) - snapshots;
	require(!rmdir(CGROUP));
	return ending;
}
