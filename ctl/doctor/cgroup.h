/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_DOCTOR_CGROUP_H
#define FORKSAFE_CTL_DOCTOR_CGROUP_H

#include <stdbool.h>

/* The lowest limits of a process's cgroups and of their ancestors. Each is -1 for none. */
struct cgroup_limits {
	long long memory;
	long long swap;
	bool has_cpu_quota;
};

struct cgroup_limits cgroup_limits_of(int pid);

#endif /* FORKSAFE_CTL_DOCTOR_CGROUP_H */
