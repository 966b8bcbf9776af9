// SPDX-License-Identifier: GPL-2.0-only
/* The node's counters and gauges, kept per CPU. */
#include "base/array.h"
#include "base/counters.h"
#include "diag/cma.h"
#include "fork/discover.h"

DEFINE_PER_CPU(struct forksafe_counters, forksafe_counters);

static u64 sum(unsigned int index)
{
	long total = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(per_cpu_ptr(&forksafe_counters, cpu)->value[index]);
	/* The walk can see a gauge fall on one CPU and miss its rise on another. */
	return max(total, 0L);
}

int forksafe_counters_get(struct forksafe_get_counters *arg)
{
	u64 values[FORKSAFE_NR_COUNTERS + FORKSAFE_NR_CAUSES];
	unsigned int i;
	int err;

	err = forksafe_array_check(&arg->values);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = sum(i);
	values[FORKSAFE_COUNTER_CMA_MISSED] += forksafe_cma_unseen();
	values[FORKSAFE_COUNTER_REGISTRATIONS_MISSED] +=
		READ_ONCE(forksafe_discovery_hook.kretprobes->nmissed);

	if (arg->header.flags & FORKSAFE_COUNT_CAUSES)
		return forksafe_array_fill(&arg->values, values + FORKSAFE_NR_COUNTERS,
					   sizeof(*values), FORKSAFE_NR_CAUSES);
	return forksafe_array_fill(&arg->values, values, sizeof(*values), FORKSAFE_NR_COUNTERS);
}
