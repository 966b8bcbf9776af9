// SPDX-License-Identifier: MIT
/* The kernel moves, merges and swaps memory under a parent and its children. */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "support/harness.h"
#include "support/rdma.h"

#define LENGTH (8 * MIB)
#define KHUGEPAGED "/sys/kernel/mm/transparent_hugepage/khugepaged"
#define KSM "/sys/kernel/mm/ksm"
#define PAGE_OUT 21

/* Without a fork, after which khugepaged would find nothing writable. */
static void wait_for_a_whole_scan(const char *full_scans)
{
	long until = proc_number(full_scans, "") + 2;

	while (proc_number(full_scans, "") < until)
		usleep(50000);
}

static void compact(char *buffer)
{
	set("/proc/sys/vm/compact_memory", "1");
}

static void swap_out(char *buffer)
{
	/* A snapshot itself is never swapped, and its mapping may refuse. */
	madvise(buffer, LENGTH, PAGE_OUT);
}

static void collapse(char *buffer)
{
	madvise(buffer, LENGTH, MADV_HUGEPAGE);
	wait_for_a_whole_scan(KHUGEPAGED "/full_scans");
}

static void merge(char *buffer)
{
	require(!madvise(buffer, LENGTH, MADV_MERGEABLE));
	wait_for_a_whole_scan(KSM "/full_scans");
}

static void migrate(char *buffer)
{
	unsigned long nodes;

	for (nodes = 1; nodes <= 2; nodes++)
		require(!syscall(SYS_mbind, buffer, LENGTH, MPOL_BIND, &nodes, 8,
				 MPOL_MF_MOVE_ALL));
}

FIXTURE(pressure) {
	bool runs;
};

FIXTURE_VARIANT(pressure) {
	void (*apply)(char *buffer);
	const char *start;
	const char *stop;
	const char *proof; /* a line of /proc/vmstat or a file, which must grow */
};

FIXTURE_VARIANT_ADD(pressure, compaction) { compact, ":", ":", "compact_migrate_scanned " };
FIXTURE_VARIANT_ADD(pressure, migration) { migrate, ":", ":", "pgmigrate_success " };
FIXTURE_VARIANT_ADD(pressure, swap) {
	swap_out, "modprobe -q brd; busybox mkswap /dev/ram0 && busybox swapon /dev/ram0",
	"busybox swapoff /dev/ram0", "pswpout "
};

FIXTURE_VARIANT_ADD(pressure, khugepaged) {
	collapse, "cd " KHUGEPAGED " && echo 10 >scan_sleep_millisecs",
	"echo 10000 >" KHUGEPAGED "/scan_sleep_millisecs", "thp_collapse_alloc "
};

FIXTURE_VARIANT_ADD(pressure, ksm) {
	merge, "cd " KSM " && echo 4000 >pages_to_scan && echo 1 >run", "echo 2 >" KSM "/run",
	KSM "/pages_sharing"
};

FIXTURE_SETUP(pressure)
{
	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	if (variant->apply == migrate && access("/sys/devices/system/node/node1", F_OK))
		SKIP(return, "needs two NUMA nodes");
	self->runs = true;
	ASSERT_EQ(0, shell("%s", variant->start)->code);
	setenv("FORKSAFE_POLICY", "share", 1);
}

FIXTURE_TEARDOWN_PARENT(pressure)
{
	if (self->runs)
		EXPECT_EXIT(0, shell("%s", variant->stop));
}

static long progress(const char *proof)
{
	return *proof == '/' ? proc_number(proof, "") : proc_number("/proc/vmstat", proof);
}

static char *in_small_pages(char *start)
{
	require(!madvise(map_over(start, LENGTH, MAP_PRIVATE), LENGTH, MADV_NOHUGEPAGE));
	return start;
}

/* Its first quarter is its own. Ordinary memory beside it shows that the pressure was real. */
static bool child_stays_exact(char *buffer, void (*apply)(char *buffer), const char *proof)
{
	char *ordinary = memset(in_small_pages(buffer + 2 * LENGTH), 1, LENGTH);
	long before = progress(proof);

	fill(buffer, LENGTH / 4, 3);
	apply(ordinary);
	apply(buffer);
	require(progress(proof) > before);
	return holds(buffer, LENGTH / 4, 3) && holds(buffer + LENGTH / 4, LENGTH / 4 * 3, 1);
}

TEST_F(pressure, leaves_the_bytes_right)
{
	long snapshots = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);
	char *buffer = in_small_pages(QUIET_ADDRESS);
	struct gate first, second;
	pid_t pressed, sibling;
	struct ibv_mr *mr;
	struct rdma rdma;

	ASSERT_TRUE(rdma_open(&rdma));
	fill(buffer, LENGTH, 1);
	mr = rdma_register(&rdma, buffer, LENGTH);
	gate_init(&first);
	gate_init(&second);
	pressed = fork();
	if (!pressed) {
		gate_wait(&first);
		_exit(!child_stays_exact(buffer, variant->apply, variant->proof));
	}
	sibling = fork();
	if (!sibling) {
		gate_wait(&second);
		_exit(!holds(buffer, LENGTH, 1));
	}
	EXPECT_EQ(snapshots + 2, counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED));

	fill(buffer, LENGTH, 2);
	gate_open(&first, 1);
	EXPECT_EQ(0, wait_code(pressed));
	variant->apply(buffer);
	fill(buffer, LENGTH, 4);
	EXPECT_TRUE(rdma_sees(&rdma, mr, 4));
	gate_open(&second, 1);
	EXPECT_EQ(0, wait_code(sibling));
}

TEST_HARNESS_MAIN
