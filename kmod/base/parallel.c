// SPDX-License-Identifier: GPL-2.0-only
/*
 * Spreads a loop over workers on the CPUs of the caller's ->cpus_mask, so never beyond
 * its cpuset. The caller works too, and cancels a worker that has not started: on a busy
 * node this is about as fast as the plain loop.
 */
#include <linux/cpumask.h>
#include <linux/topology.h>
#include <linux/workqueue.h>

#include "base/parallel.h"

/* Memory bandwidth runs out about here. */
#define MAX_HELPERS 7UL
/* Fewer steps than this are not worth waking a worker for. */
#define STEPS_PER_HELPER 4

struct loop {
	atomic_long_t next;
	unsigned long count;
	void (*step)(unsigned long index, void *data);
	void *data;
};

struct helper {
	struct work_struct work;
	struct loop *loop;
};

static struct workqueue_struct *helper_queue;

static void run_steps(struct loop *loop, void (*between)(void *data))
{
	unsigned long index;

	while ((index = atomic_long_fetch_inc(&loop->next)) < loop->count) {
		loop->step(index, loop->data);
		if (between)
			between(loop->data);
		cond_resched();
	}
}

static void help(struct work_struct *work)
{
	run_steps(container_of(work, struct helper, work)->loop, NULL);
}

/*
 * @step may run in another task: it must not wait for memory, or touch the caller's.
 * The caller runs @between after each step of its own.
 */
void forksafe_parallel_for(unsigned long count, void (*step)(unsigned long index, void *data),
			   void (*between)(void *data), void *data)
{
	unsigned long wanted = min(count / STEPS_PER_HELPER, MAX_HELPERS), started = 0;
	struct loop loop = { .count = count, .step = step, .data = data };
	int own_cpu = raw_smp_processor_id(), cpu;
	struct helper helpers[MAX_HELPERS];

	/* Start at our own CPU, so that ranks that fork together pick different ones. */
	for_each_cpu_wrap(cpu, &current->cpus_mask, own_cpu) {
		if (started == wanted)
			break;
		if (cpu == own_cpu || !cpu_online(cpu) || cpu_to_node(cpu) != cpu_to_node(own_cpu))
			continue;
		helpers[started].loop = &loop;
		INIT_WORK_ONSTACK(&helpers[started].work, help);
		queue_work_on(cpu, helper_queue, &helpers[started++].work);
	}

	run_steps(&loop, between);
	while (started--) {
		cancel_work_sync(&helpers[started].work);
		destroy_work_on_stack(&helpers[started].work);
	}
}

int forksafe_parallel_init(void)
{
	helper_queue = alloc_workqueue("forksafe_compare", WQ_PERCPU | WQ_CPU_INTENSIVE, 0);
	return helper_queue ? 0 : -ENOMEM;
}

void forksafe_parallel_exit(void)
{
	destroy_workqueue(helper_queue);
}
