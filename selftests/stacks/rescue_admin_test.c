// SPDX-License-Identifier: MIT
/*
 * An ordinary user's programs on the stock stack, under "fsctl run", and with nothing
 * but the node's policy. Setting that needs root, and FORKSAFE_TEST_DISPOSABLE.
 */
#include "support/harness.h"

#define FORK_SAFE "RDMAV_FORK_SAFE=1"
#define SEGFAULT "Segmentation fault"

FIXTURE(node) {
	bool runs;
	bool uses_dontfork;
};

static struct outcome *run(const char *policy, const char *environment, const char *job)
{
	return shell("fsctl policy set %s >/dev/null && %s " AS_ALICE "%s 2>&1", policy,
		     environment, job);
}

FIXTURE_SETUP(node)
{
	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	if (access("/sys/class/infiniband_verbs/uverbs0", F_OK))
		SKIP(return, "no RDMA device");
	self->runs = true;
	self->uses_dontfork = strstr(shell(FORK_SAFE " verbs_job uses-dontfork")->out, "yes");
	if (getenv("FORKSAFE_TEST_OLD_STACK"))
		ASSERT_TRUE(self->uses_dontfork);
}

FIXTURE_TEARDOWN_PARENT(node)
{
	if (self->runs)
		EXPECT_EXIT(0, shell("fsctl policy set observe"));
}

static void expect_safe(struct __test_metadata *_metadata, const char *policy,
			const char *environment, const char *job)
{
	struct outcome *outcome = run(policy, text("JOB_CHECKS_MARKS=1 %s", environment), job);

	EXPECT_EXIT(0, outcome);
	EXPECT_LACKS(outcome->out, "forksafe:");
}

/* @symptom is what the stock stack shows, which "observe" leaves alone, or NULL for no fault. */
static void compare(struct __test_metadata *_metadata, const char *environment, const char *job,
		    const char *symptom)
{
	if (symptom)
		EXPECT_CONTAINS(run("observe", environment, job)->out, symptom);
	else
		EXPECT_EXIT(0, run("observe", environment, job));
	expect_safe(_metadata, "observe", environment, text("fsctl run %s", job));
	expect_safe(_metadata, "share", environment, job);
}

#define COMPARE(environment, job, symptom) \
	compare(_metadata, environment, job, self->uses_dontfork ? symptom : NULL)

/* Where the variable changes what libibverbs does, the node must do without it too. */
#define TEST_JOB(name, job, symptom)					\
	TEST_F(node, name)						\
	{								\
		COMPARE(FORK_SAFE, job, symptom);			\
		if (self->uses_dontfork)				\
			expect_safe(_metadata, "share", "", job);	\
	}

#define TEST_REGION(name, symptom) TEST_JOB(name, "region_job " #name, symptom)

TEST_JOB(execve_beside_a_buffer, "verbs_job exec", "execve: Bad address")
TEST_JOB(malloc_in_child, "verbs_job malloc", SEGFAULT)
TEST_JOB(stack_in_child, "verbs_job stack", SEGFAULT)
TEST_JOB(hugetlb, "verbs_job dma hugetlb", SEGFAULT)

TEST_REGION(reg_mr, SEGFAULT)
TEST_REGION(reg_mr_iova, SEGFAULT)
TEST_REGION(reg_mr_iova2, SEGFAULT)
TEST_REGION(rereg_mr, SEGFAULT)
TEST_REGION(read_only, SEGFAULT)
TEST_REGION(on_demand, NULL)
TEST_REGION(provider_queue, SEGFAULT)
TEST_REGION(freed, SEGFAULT)
TEST_REGION(moved, SEGFAULT)
TEST_REGION(mapped_anew, NULL)
TEST_REGION(overlapping, SEGFAULT)
TEST_REGION(device_closed, SEGFAULT)
TEST_REGION(child_transfers, SEGFAULT)

TEST_F(node, verbs_loaded_as_nccl_does)
{
	COMPARE("", "nccl_verbs dma anonymous", SEGFAULT);
}

/* Unwrapped, libfabric 1.11 aborts without the first variable. Its huge pages need the second. */
TEST_F(node, libfabric_and_its_memory_hooks)
{
	/* The psm provider would catch the signal, and word the crash its own way. */
	setenv("IPATH_NO_BACKTRACE", "1", 1);
	COMPARE(FORK_SAFE " RDMAV_HUGEPAGES_SAFE=1", "fabric_job cache", SEGFAULT);
}

TEST_F(node, ucx_and_its_memory_hooks)
{
	if (shell("ls /usr/lib*/ucx/libuct_ib.so* || ls /usr/lib/*/ucx/libuct_ib.so*")->code)
		SKIP(return, "this UCX was built without verbs");
	COMPARE("", "ucx_job alone", SEGFAULT);
}

TEST_HARNESS_MAIN
