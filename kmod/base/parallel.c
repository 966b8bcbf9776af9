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
#define MAX_WORKERS 7UL
/* Fewer steps than this are not worth waking a worker for. */
#define STEPS_PER_WORKER 4

struct loop {
	atomic_long_t next;
	unsigned long count;
	void (*step)(unsigned long index, void *data);
	void *data;
};

struct loop_work {
	struct work_struct work;
	struct loop *loop;
};

static struct workqueue_struct *worker_queue;

static void run_steps(struct loop *loop)
{
	unsigned long index;

	while ((index = atomic_long_fetch_inc(&loop->next)) < loop->count) {
		loop->step(index, loop->data);
		cond_resched();
	}
}

static void run_worker(struct work_struct *work)
{
	run_steps(container_of(work, struct loop_work, work)->loop);
}

/* @step may run in a worker, so it must not wait for memory, or touch user addresses. */
void forksafe_parallel_for(unsigned long count, void (*step)(unsigned long index, void *data),
			   void *data)
{
	unsigned long wanted = min(count / STEPS_PER_WORKER, MAX_WORKERS), started = 0;
	struct loop loop = { .count = count, .step = step, .data = data };
	int own_cpu = raw_smp_processor_id(), cpu;
	struct loop_work workers[MAX_WORKERS];

	/* Start at our own CPU, so that ranks that fork together pick different ones. */
	for_each_cpu_wrap(cpu, &current->cpus_mask, own_cpu) {
		if (started == wanted)
			break;
		if (cpu == own_cpu || !cpu_online(cpu) || cpu_to_node(cpu) != cpu_to_node(own_cpu))
			continue;
		workers[started].loop = &loop;
		INIT_WORK_ONSTACK(&workers[started].work, run_worker);
		queue_work_on(cpu, worker_queue, &workers[started++].work);
	}

	run_steps(&loop);
	while (started--) {
		cancel_work_sync(&workers[started].work);
		destroy_work_on_stack(&workers[started].work);
	}
}

int forksafe_parallel_init(void)
{
	worker_queue = alloc_workqueue("forksafe_compare", WQ_PERCPU | WQ_CPU_INTENSIVE, 0);
	return worker_queue ? 0 : -ENOMEM;
}

void forksafe_parallel_exit(void)
{
	destroy_workqueue(worker_queue);
}
