// SPDX-License-Identifier: MIT
/*
 * Scenarios crossed with backings and policies. A program must not be able to
 * tell the child of registered memory from the child of plain memory.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lib/forksafe.h"
#include "support/harness.h"
#include "support/twin.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

FIXTURE(fork) {};

FIXTURE_VARIANT(fork) {
	const char *policy;
	enum backing backing;
};

/* "copy" leaves all but hugetlb to the kernel, so two of its backings suffice. */
FIXTURE_VARIANT_ADD(fork, copy_anonymous) { "copy", ANONYMOUS };
FIXTURE_VARIANT_ADD(fork, copy_hugetlb) { "copy", HUGETLB };
FIXTURE_VARIANT_ADD(fork, share_anonymous) { "share", ANONYMOUS };
FIXTURE_VARIANT_ADD(fork, share_thp) { "share", THP };
FIXTURE_VARIANT_ADD(fork, share_hugetlb) { "share", HUGETLB };
FIXTURE_VARIANT_ADD(fork, share_shared) { "share", SHARED };
FIXTURE_VARIANT_ADD(fork, share_private_file) { "share", PRIVATE_FILE };
FIXTURE_VARIANT_ADD(fork, share_dev_zero) { "share", DEV_ZERO };
FIXTURE_VARIANT_ADD(fork, share_heap) { "share", HEAP };
FIXTURE_VARIANT_ADD(fork, share_stack) { "share", STACK };

FIXTURE_SETUP(fork)
{
	if (!can_run_twins(variant->backing))
		SKIP(return, "no RDMA device, or too few huge pages");
	setenv("FORKSAFE_POLICY", variant->policy, 1);
}

FIXTURE_TEARDOWN(fork)
{
}

#define SCENARIO(name)							\
	static void name(struct run *run);				\
	TEST_F(fork, name)						\
	{								\
		EXPECT_TRUE(twins_agree(variant->backing, name));	\
	}								\
	static void name(struct run *run)

#define note_contents(run) note(run, contents((run)->start, (run)->length))

static struct ibv_mr *fill_and_pin(struct run *run)
{
	fill(run->start, run->length, 1);
	return pin(run, run->start, run->length);
}

/* A child that notes what it holds once it is told to. */
struct reader {
	pid_t pid;
	struct gate gate;
};

static struct reader fork_reader(struct run *run)
{
	struct reader reader;

	gate_init(&reader.gate);
	reader.pid = fork();
	if (!reader.pid) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		gate_wait(&reader.gate);
		note_contents(run);
		_exit(0);
	}
	return reader;
}

static void finish(struct run *run, struct reader *reader)
{
	gate_open(&reader->gate, 1);
	note(run, wait_code(reader->pid));
}

static void read_in_child(struct run *run)
{
	struct reader reader = fork_reader(run);

	finish(run, &reader);
}

/* Runs @body in a child, and notes how that ends. */
#define IN_CHILD(run, body)				\
	do {						\
		pid_t child = fork();			\
							\
		if (!child) {				\
			body;				\
			_exit(0);			\
		}					\
		note(run, wait_code(child));		\
	} while (0)

/* Else every other row could pass on the kernel's copy alone. */
TEST_F(fork, takes_the_expected_path)
{
	bool share = !strcmp(variant->policy, "share"), snapshot;
	/* A huge page can be larger than the stack's limit. */
	size_t half = variant->backing == STACK ? MIB : huge_page_size();
	char *start = map_backing(variant->backing, 2 * half);
	struct rdma rdma;
	pid_t child;

	if (variant->backing == HUGETLB)
		snapshot = share || !(node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY);
	else
		snapshot = share && (variant->backing <= THP || variant->backing == HEAP);
	ASSERT_TRUE(start && rdma_open(&rdma));
	fill(start, 2 * half, 1);
	rdma_register(&rdma, start + 8, half - 8);

	child = fork();
	if (!child)
		_exit(mapping_has_flag(start, "mm") | mapping_has_flag(start + half, "mm") << 1 |
		      (mapping_has_flag(start, "wf") || mapping_has_flag(start, "rr")) << 2);
	EXPECT_EQ(snapshot, wait_code(child));
	EXPECT_FALSE(mapping_has_flag(start, "wf") || mapping_has_flag(start, "dc") ||
		     mapping_has_flag(start, "rr"));
	if (variant->backing != HUGETLB)
		EXPECT_EQ(1, mappings_between(start, 2 * half));
}

/* The parent's stores or DMA reach the child, or its pages leave the adapter. */
SCENARIO(parent_writes_after_fork)
{
	struct ibv_mr *mr = fill_and_pin(run);
	struct reader reader = fork_reader(run);
	size_t i;

	fill(run->start, run->length, 2);
	for (i = 0; i < 4; i++)
		dma_fill(run, mr, run->start + i * run->part, PAGE, 3);
	note_contents(run);
	finish(run, &reader);
}

/* A child writes to the snapshot that its siblings map. */
SCENARIO(child_writes)
{
	struct reader elder;

	fill_and_pin(run);
	elder = fork_reader(run);
	IN_CHILD(run, fill(run->start + run->part, 2 * run->part, 2); note_contents(run));
	read_in_child(run);
	finish(run, &elder);
	note_contents(run);
}

/* The compare misses a change, or an old snapshot page is written. */
SCENARIO(changes_between_forks)
{
	struct ibv_mr *mr = fill_and_pin(run);
	struct reader first, second;
	size_t i;

	memset(run->start + 2 * run->part, 0, 2 * PAGE);
	first = fork_reader(run);
	for (i = 0; i < 16; i++)
		run->start[i * PAGE + (i < 8 ? i * 8 : PAGE - 1 - (i - 8) * 8)] ^= 2;
	dma_fill(run, mr, run->start + run->part, PAGE, 2);
	run->start[2 * run->part + PAGE - 1] = 1;
	memset(run->start + 3 * run->part, 0, PAGE);
	second = fork_reader(run);
	fill(run->start, run->length, 3);
	read_in_child(run);
	finish(run, &second);
	finish(run, &first);
}

/* The kernel's own stores bypass copy-on-write. */
SCENARIO(system_calls_in_child)
{
	int zero = open("/dev/zero", O_RDONLY), *word = (int *)(run->start + run->part);
	struct timespec brief = { 0, 1000 };
	struct reader sibling;

	fill_and_pin(run);
	sibling = fork_reader(run);
	IN_CHILD(run,
		 note(run, read(zero, run->start + PAGE, PAGE));
		 note(run, syscall(SYS_futex, word, FUTEX_WAIT, *word, &brief) ? errno : 0);
		 note(run, syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, &brief) ? errno : 0);
		 note(run, pwrite(open("/proc/self/mem", O_RDWR), "x", 1, (off_t)run->start));
		 note_contents(run));
	finish(run, &sibling);
}

/* fork() returns before the child is whole. */
SCENARIO(cma_straight_after_fork)
{
	struct iovec local = { map_anonymous(PAGE), PAGE }, remote = { run->start + PAGE, PAGE };
	struct reader sibling, target;

	fill_and_pin(run);
	sibling = fork_reader(run);
	target = fork_reader(run);
	if (proc_number("/proc/sys/kernel/yama/ptrace_scope", "") < 2) {
		note(run, process_vm_readv(target.pid, &local, 1, &remote, 1, 0));
		note(run, memcmp(local.iov_base, remote.iov_base, PAGE));
		memset(local.iov_base, 0, PAGE);
		note(run, process_vm_writev(target.pid, &local, 1, &remote, 1, 0));
	}
	finish(run, &target);
	finish(run, &sibling);
}

/* Protections are lost, or lifting one makes a snapshot page writable. */
SCENARIO(protections)
{
	char *read_only = run->start + run->part, *no_access = read_only + run->part;
	struct gate opened;
	pid_t sibling;

	fill_and_pin(run);
	require(!mprotect(read_only, run->part, PROT_READ));
	require(!mprotect(no_access, run->part, PROT_NONE));
	gate_init(&opened);
	sibling = fork();
	if (!sibling) {
		gate_wait(&opened);
		require(!mprotect(no_access, run->part, PROT_READ));
		note_contents(run);
		_exit(0);
	}
	IN_CHILD(run, *read_only = 0);
	IN_CHILD(run, note(run, *no_access));
	IN_CHILD(run,
		 note(run, mprotect(run->start, run->length, READ_WRITE));
		 note_contents(run);
		 fill(run->start, run->length, 2));
	gate_open(&opened, 1);
	note(run, wait_code(sibling));
}

/* The program's own advice is overridden, or left changed. */
SCENARIO(own_advice)
{
	static const char *const flags[] = { "dc", "wf", "dd", "sr", "rr" };
	size_t part, i;

	fill_and_pin(run);
	require(!madvise(run->start, run->part, MADV_DONTFORK));
	note(run, madvise(run->start + run->part, run->part, MADV_WIPEONFORK));
	require(!madvise(run->start + 2 * run->part, run->part, MADV_DONTDUMP));
	require(!madvise(run->start + 3 * run->part, run->part, MADV_SEQUENTIAL));
	IN_CHILD(run, note(run, *run->start));
	IN_CHILD(run,
		 note(run, contents(run->start + run->part, 3 * run->part));
		 note(run, mapping_has_flag(run->start + 2 * run->part, "dd"));
		 note(run, mapping_has_flag(run->start + 3 * run->part, "sr")));
	for (part = 0; part < 4; part++)
		for (i = 0; i < ARRAY_SIZE(flags); i++)
			note(run, mapping_has_flag(run->start + part * run->part, flags[i]));
}

/* The child's mapping is not really of its kind. The manual says how hugetlb differs. */
SCENARIO(child_reshapes_memory)
{
	char *grown;

	fill_and_pin(run);
	IN_CHILD(run,
		 note(run, munmap(run->start + run->part, run->part));
		 note(run, contents(run->start + 2 * run->part, 2 * run->part)));
	if (run->backing == HUGETLB)
		return;
	IN_CHILD(run, note(run, madvise(run->start, run->part, MADV_DONTNEED)); note_contents(run));
	IN_CHILD(run,
		 grown = mremap(run->start, run->length, 2 * run->length, MREMAP_MAYMOVE);
		 require(grown != MAP_FAILED);
		 note(run, *(uintptr_t *)(grown + PAGE) - *(uintptr_t *)grown);
		 note(run, run->backing > HUGETLB || is_zero(grown + run->length, run->length)));
	read_in_child(run);
}

static void register_and_fork_again(struct run *run)
{
	struct reader grandchild;
	struct ibv_mr *mr;

	reopen_device(run);
	mr = pin(run, run->start + run->part, 2 * run->part);
	grandchild = fork_reader(run);
	fill(run->start + run->part, 2 * PAGE, 2);
	dma_fill(run, mr, run->start + run->part, PAGE, 3);
	note_contents(run);
	finish(run, &grandchild);
}

/* DMA in a child lands in the shared snapshot. */
SCENARIO(grandchildren)
{
	struct reader sibling;

	fill_and_pin(run);
	sibling = fork_reader(run);
	IN_CHILD(run, read_in_child(run); register_and_fork_again(run));
	finish(run, &sibling);
}

/* The snapshot goes with its maker. */
SCENARIO(parent_exits_first)
{
	struct gate parent_gone;
	char byte;

	fill_and_pin(run);
	gate_init(&parent_gone);
	if (fork())
		return;
	close(parent_gone.pipe[1]);
	require(!read(parent_gone.pipe[0], &byte, 1));
	note_contents(run);
	read_in_child(run);
}

/* An edge is off by one, or one deregistration ends another's protection. */
SCENARIO(unaligned_and_overlapping)
{
	struct ibv_mr *outer, *inner;
	struct reader reader;

	fill(run->start, run->length, 1);
	outer = pin(run, run->start + PAGE + 1, 3 * run->part);
	inner = pin(run, run->start + run->part - 8, run->part + 16);
	pin(run, run->start + run->length - 1, 1);
	read_in_child(run);
	require(!outer || !ibv_dereg_mr(outer));
	reader = fork_reader(run);
	fill(run->start, run->length, 2);
	dma_fill(run, inner, run->start + run->part - 8, 16, 3);
	dma_fill(run, inner, run->start + 2 * run->part - 8, 16, 3);
	note_contents(run);
	finish(run, &reader);
}

SCENARIO(mark_across_mappings)
{
	struct reader reader;

	map_over(run->start + run->part, run->part, MAP_SHARED);
	map_over(run->start + 2 * run->part, run->part, MAP_PRIVATE);
	fill_and_pin(run);
	reader = fork_reader(run);
	fill(run->start, run->length, 2);
	finish(run, &reader);
}

/* Growing a snapshot's mapping in place can fail, and libc must then copy it. */
SCENARIO(child_reallocates)
{
	char *buffer = malloc(run->length), *grown;

	require(buffer);
	memset(buffer, 7, run->length);
	pin(run, buffer, run->length);
	IN_CHILD(run,
		 grown = realloc(buffer, 2 * run->length);
		 note(run, grown && grown[0] == 7 && !memcmp(grown, grown + 1, run->length - 1)));
	free(buffer);
}

/* Marked, as just before a registration, but mostly never touched. */
SCENARIO(untouched_pages)
{
	struct reader reader;

	fill(run->start + run->part, PAGE, 1);
	require(!run->registered || !forksafe_mark(run->start, run->length));
	reader = fork_reader(run);
	note(run, proc_number("/proc/self/status", "HugetlbPages:"));
	fill(run->start, PAGE, 2);
	finish(run, &reader);
}

/* A huge page beside snapshot pages confuses the kernel, which says so in its log. */
SCENARIO(child_faults_in_huge_pages)
{
	char *upper = run->start + 2 * run->part;

	fill(run->start, PAGE, 1);
	pin(run, run->start, run->length);
	IN_CHILD(run, fill(upper, 2 * run->part, 2); note_contents(run));
	IN_CHILD(run,
		 fill(upper, PAGE, 2);
		 read_in_child(run);
		 note(run, mprotect(upper, run->part, PROT_READ));
		 note_contents(run));
}

SCENARIO(locked_memory)
{
	note(run, mlock(run->start, run->length));
	fill_and_pin(run);
	IN_CHILD(run,
		 note(run, mapping_has_flag(run->start, "lo"));
		 note(run, mlock(run->start, run->length));
		 note_contents(run));
	note(run, mapping_has_flag(run->start, "lo"));
}

static __thread int local;

static void *fork_on_this_stack(void *argument)
{
	struct run *run = argument;
	uint64_t on_stack[64];
	clockid_t clock;

	local = 7;
	fill(on_stack, sizeof(on_stack), 1);
	/* libc makes a thread's clock from the id that the kernel stored for it. */
	IN_CHILD(run,
		 note(run, local == 7 && holds(on_stack, sizeof(on_stack), 1));
		 require(!pthread_getcpuclockid(pthread_self(), &clock));
		 note(run, ~(clock >> 3) == getpid()));
	return NULL;
}

/* The child runs before its stack is there, or its thread id is lost. */
SCENARIO(registered_stack_and_tls)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pin(run, run->start, run->length);
	/* Two threads on one shared stack could not survive a plain fork either. */
	require(!pthread_attr_init(&attributes));
	if (run->backing != SHARED)
		require(!pthread_attr_setstack(&attributes, run->start, run->length));
	require(!pthread_create(&thread, &attributes, fork_on_this_stack, run));
	require(!pthread_join(thread, NULL));
}

static pid_t raw_fork(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void *fork_repeatedly(void *argument)
{
	struct run *run = argument;
	int i;

	for (i = 0; i < 6; i++) {
		pid_t child = i % 2 ? fork() : raw_fork();

		if (!child)
			_exit(!holds(run->start, run->length, 1));
		note(run, wait_code(child));
	}
	return NULL;
}

SCENARIO(two_threads_fork)
{
	pthread_t thread;

	fill(run->start, run->length, 1);
	pin(run, run->start + run->part, 2 * run->part);
	require(!pthread_create(&thread, NULL, fork_repeatedly, run));
	fork_repeatedly(run);
	require(!pthread_join(thread, NULL));
}

/* On a page that is not registered, so a child sees it as of the fork. */
static char *_Atomic churned;
static _Atomic bool stop_churning;

static void *churn(void *argument)
{
	struct run *run = argument;
	enum backing backing = run->backing == HUGETLB ? HUGETLB : ANONYMOUS;

	while (!stop_churning) {
		char *start = map_backing(backing, run->part);
		struct ibv_mr *mr;

		require(start);
		fill(start, run->part, 2);
		churned = start;
		mr = pin(run, start, run->part);
		sched_yield();
		churned = NULL;
		require(!munmap(start, run->part) && (!mr || !ibv_dereg_mr(mr)));
	}
	return NULL;
}

/* Memory that was there at the fork is gone by the snapshot. */
SCENARIO(thread_registers_and_unmaps)
{
	pthread_t thread;
	int i;

	fill_and_pin(run);
	require(!pthread_create(&thread, NULL, churn, run));
	for (i = 0; i < 10; i++)
		IN_CHILD(run, _exit(!holds(run->start, PAGE, 1) ||
				    (churned && !holds(churned, run->part, 2))));
	stop_churning = true;
	require(!pthread_join(thread, NULL));
}

static void end_after_noting(struct run *run, pid_t child)
{
	require(child >= 0);
	if (!child) {
		note_contents(run);
		_exit(0);
	}
	note(run, wait_code(child));
}

/* None of these runs the library's fork handlers. */
SCENARIO(other_ways_to_fork)
{
	pid_t (*fork_without_handlers)(void);
	struct clone_args holding = { .flags = CLONE_VFORK, .exit_signal = SIGCHLD };
	char *const arguments[] = { run->start + run->length - PAGE, NULL };
	pid_t child;

	fill_and_pin(run);
	end_after_noting(run, raw_fork());
	end_after_noting(run, (pid_t)syscall(SYS_clone3, &holding, sizeof(holding)));
	fork_without_handlers = dlsym(RTLD_DEFAULT, "_Fork");
	if (fork_without_handlers)
		end_after_noting(run, fork_without_handlers());

	snprintf(arguments[0], PAGE, "/bin/true");
	require(!posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ));
	note(run, wait_code(child));
	child = vfork();
	if (!child) {
		execv(arguments[0], arguments);
		_exit(1);
	}
	note(run, wait_code(child));
}

/* The kernel stores these around the copy: each belongs to one side only. */
SCENARIO(clone_stores_ids)
{
	int *ids = (int *)(run->start + run->part);
	struct clone_args arguments = {
		.flags = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_PIDFD,
		.parent_tid = (uintptr_t)&ids[0],
		.child_tid = (uintptr_t)&ids[1],
		.pidfd = (uintptr_t)&ids[2],
		.exit_signal = SIGCHLD,
	};
	pid_t child;

	fill_and_pin(run);
	memset(ids, 0xff, 3 * sizeof(*ids));
	child = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (!child)
		_exit((ids[0] == -1) | (ids[1] == getpid()) << 1 | (ids[2] == -1) << 2);
	note(run, wait_code(child));
	note(run, (ids[0] == child) | (ids[1] == -1) << 1 | (ids[2] >= 0) << 2);
}

TEST(guard_region_in_marked_memory)
{
	char *start = map_anonymous(MIB), *guard = start + MIB - PAGE;
	pid_t child;

	setenv("FORKSAFE_POLICY", "share", 1);
	fill(start, MIB, 1);
	ASSERT_EQ(0, forksafe_mark(start, MIB));
	if (madvise(guard, PAGE, GUARD_INSTALL))
		SKIP(return, "this kernel has no guard regions");

	child = fork();
	if (!child)
		_exit(!holds(start, MIB - PAGE, 1) || access(guard, F_OK) != -1 || errno != EFAULT);
	EXPECT_EQ(0, wait_code(child));
}

TEST_HARNESS_MAIN
