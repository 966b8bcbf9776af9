// SPDX-License-Identifier: GPL-2.0-only
/*
 * Cross Memory Attach calls that a seccomp filter stops. They never reach the
 * system call's body, so one is noted before its filter runs, and task work sees
 * whether the body was entered. Only tasks that have a filter meet the probe.
 */
#include <linux/hash.h>
#include <linux/sched/signal.h>

#include "base/syscall.h"
#include "diag/call.h"
#include "diag/cause.h"
#include "diag/cma.h"
#include "diag/seccomp.h"

#define PASSED_HASH_BITS 10

/*
 * Task work for every call would cost too much, so a thread whose filter has let
 * a call through is not watched again. A collision only costs another look.
 */
static u64 passed[1 << PASSED_HASH_BITS];

static u64 current_tag(int number)
{
	return (u64)compat_seccomp_filter(current) * GOLDEN_RATIO_64 ^ current->start_time ^ number;
}

static u64 *slot_of(u64 tag)
{
	return &passed[hash_64(tag, PASSED_HASH_BITS)];
}

/* At the entry to the call's body. */
void forksafe_seccomp_passed(void)
{
	u64 tag;

	if (!compat_seccomp_filter(current) || !forksafe_call_end())
		return;
	tag = current_tag(forksafe_syscall_number());
	WRITE_ONCE(*slot_of(tag), tag);
}

static void check_verdict(struct forksafe_work *work)
{
	struct forksafe_call *call = container_of(work, struct forksafe_call, work);
	bool trapped = sigismember(&current->pending.signal, SIGSYS);

	/* It is still in the table if the body was not entered, or not seen to be. */
	if (forksafe_call_end() && forksafe_hook_armed(&forksafe_cma_hook) &&
	    call->unseen == forksafe_cma_unseen()) {
		call->transfer.result = trapped ? -EPERM : forksafe_syscall_result();
		call->refuser = FORKSAFE_CAUSE_SECCOMP;
		if (call->transfer.result < 0)
			forksafe_call_record(call);
	}
	forksafe_call_free(call);
}

static struct forksafe_iovecs iovecs_argument(unsigned int first)
{
	return (struct forksafe_iovecs){
		.array = (const void __user *)forksafe_syscall_argument(first),
		.count = forksafe_syscall_argument(first + 1),
	};
}

static int before_filter(struct kprobe *probe, struct pt_regs *regs)
{
	int number = forksafe_syscall_number();
	struct forksafe_call *call;
	u64 tag;

	if (number != __NR_process_vm_readv && number != __NR_process_vm_writev)
		return 0;
	tag = current_tag(number);
	/* A stop for a tracer would run the task work before the verdict. */
	if (READ_ONCE(*slot_of(tag)) == tag || !compat_seccomp_filter(current) || current->ptrace ||
	    !forksafe_hook_armed(&forksafe_cma_hook))
		return 0;

	call = forksafe_call_begin();
	if (!call)
		return 0;
	call->transfer = (struct forksafe_transfer){
		.pid = forksafe_syscall_argument(0),
		.local = iovecs_argument(1),
		.remote = iovecs_argument(3),
		.write = number == __NR_process_vm_writev,
	};
	call->unseen = forksafe_cma_unseen();
	call->work.run = check_verdict;
	if (!forksafe_work_queue_from_reserve(&call->work))
		forksafe_call_free(forksafe_call_end());
	return 0;
}

struct forksafe_hook forksafe_seccomp_hook = {
	.name = "seccomp",
	.feature = FORKSAFE_FEATURE_SECCOMP,
	.kprobes = { { .symbol_name = "__secure_computing", .pre_handler = before_filter } },
};
