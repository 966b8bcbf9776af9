// SPDX-License-Identifier: GPL-2.0-only
/* The exit tracepoint says whether the last thread is going. */
#include <trace/events/sched.h>

static void handler(void *data, struct task_struct *task, bool group_dead)
{
	check_trace_callback_type_sched_process_exit(handler);
}
