// SPDX-License-Identifier: GPL-2.0-only
/* The node's counters and gauges. They are per-CPU, so that counting shares no cache line. */
#include "base/counters.h"

DEFINE_PER_CPU(struct forksafe_counters, forksafe_counters);

u64 forksafe_counter_sum(unsigned int index)
{
	long total = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(per_cpu_ptr(&forksafe_counters, cpu)->value[index]);
	/* The walk can see a gauge fall on one CPU and miss its rise on another. */
	return max(total, 0L);
}
