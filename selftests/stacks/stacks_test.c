// SPDX-License-Identifier: MIT
/*
 * Real programs on the real libraries: each fails on a stock stack that has the
 * fault, and works under "fsctl run". FORKSAFE_TEST_OLD_STACK=1 says that this
 * stack has every fault, so that none can pass unseen.
 */
#include <dlfcn.h>

#include "support/backing.h"
#include "support/harness.h"
#include "support/mpirun.h"
#include "support/rdma.h"

FIXTURE(stack) {
	bool uses_dontfork;
};

FIXTURE_SETUP(stack)
{
	if (access("/sys/class/infiniband_verbs/uverbs0", F_OK))
		SKIP(return, "no RDMA device");
	self->uses_dontfork =
		strstr(shell("RDMAV_FORK_SAFE=1 verbs_job uses-dontfork")->out, "yes");
}

FIXTURE_TEARDOWN(stack)
{
}

static void compare(struct __test_metadata *_metadata, const char *environment, const char *job,
		    bool has_fault, const char *symptom)
{
	struct outcome *stock = shell("%s %s 2>&1", environment, job);
	struct outcome *fixed = shell("%s fsctl run %s 2>&1", environment, job);

	if (getenv("FORKSAFE_TEST_OLD_STACK"))
		EXPECT_TRUE(has_fault);
	if (has_fault)
		EXPECT_CONTAINS(stock->out, symptom);
	else
		EXPECT_EXIT(0, stock);
	EXPECT_EXIT(0, fixed);
	EXPECT_LACKS(fixed->out, symptom);
	EXPECT_LACKS(fixed->out, "forksafe:");
}

#define WITH_FORK_SAFE(job, symptom) \
	compare(_metadata, "RDMAV_FORK_SAFE=1", "verbs_job " job, self->uses_dontfork, symptom)

static uint32_t fabric_version(void)
{
	uint32_t (*fi_version)(void);

	fi_version = dlsym(dlopen("libfabric.so.1", RTLD_LAZY), "fi_version");
	require(fi_version);
	return fi_version();
}

TEST_F(stack, libfabric_aborts_at_fork)
{
	compare(_metadata, "", "fabric_job fork", fabric_version() == (1 << 16 | 11),
		"Your job will now abort");
}

/*
 * The hooks go by the first madvise() of all when libc comes before their library, as it does
 * when MPI brings that in. Those of libfabric 1.11 never see libc's own calls.
 */
TEST_F(stack, libfabric_sees_libc_give_pages_back)
{
	const char *job = "sh -c 'LD_PRELOAD=\"$LD_PRELOAD libc.so.6\" exec fabric_job trim'";
	bool sees = fabric_version() != (1 << 16 | 11);
	const char *expected = sees ? "all transfers were right" : "wrong bytes";

	EXPECT_CONTAINS(shell("%s", job)->out, expected);
	EXPECT_CONTAINS(shell("fsctl run %s", job)->out, expected);
}

TEST(open_mpi_sees_libc_give_pages_back)
{
	EXPECT_EXIT(0, shell(MPIRUN_SM "mpi_job trim"));
	EXPECT_EXIT(0, shell(MPIRUN_SM "fsctl run mpi_job trim"));
}

TEST(dlsym_passes_over_our_madvise)
{
	Dl_info bound, found;

	ASSERT_TRUE(dladdr(madvise, &bound) && dladdr(dlsym(RTLD_DEFAULT, "madvise"), &found));
	EXPECT_CONTAINS(bound.dli_fname, "libforksafe.so");
	EXPECT_CONTAINS(found.dli_fname, "libc.so");
}

TEST(program_linked_against_0_2_0)
{
	struct outcome *outcome = shell("linked_with_0_2_0");

	EXPECT_EXIT(0, outcome);
	EXPECT_STREQ("", outcome->err);
#ifdef __x86_64__
	EXPECT_CONTAINS(outcome->out, "libforksafe.so");
#endif
}

TEST_F(stack, execve_beside_a_buffer)
{
	WITH_FORK_SAFE("exec", "execve: Bad address");
}

TEST_F(stack, malloc_in_child)
{
	WITH_FORK_SAFE("malloc", "Segmentation fault");
}

TEST_F(stack, stack_in_child)
{
	WITH_FORK_SAFE("stack", "Segmentation fault");
}

TEST_F(stack, read_in_child)
{
	WITH_FORK_SAFE("read", "Segmentation fault");
}

TEST_F(stack, part_of_a_huge_page)
{
	if (!map_backing(HUGETLB, huge_page_size()))
		SKIP(return, "no free huge page");
	WITH_FORK_SAFE("part-of-huge-page", "Invalid argument");
}

TEST_F(stack, late_fork_init)
{
	compare(_metadata, "", "verbs_job late-init", self->uses_dontfork, "Invalid argument");
	EXPECT_CONTAINS(shell("fsctl run verbs_job late-init")->out, "IBV_FORK_UNNEEDED");
}

TEST_F(stack, ucx_warns_at_fork)
{
	if (shell("ls /usr/lib*/ucx/libuct_ib.so* || ls /usr/lib/*/ucx/libuct_ib.so*")->code)
		SKIP(return, "this UCX was built without verbs");
	compare(_metadata, "", "ucx_job", self->uses_dontfork, "data corruption might occur");
	/* One warning, of Soft-RoCE's missing PCI ids, has nothing to do with fork. */
	EXPECT_STREQ("", shell("fsctl run ucx_job 2>&1 | grep UCX | grep -v vendor")->out);
}

TEST_F(stack, rdma_after_fork_on_hugetlb)
{
	bool copies = node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY;

	if (!map_backing(HUGETLB, 3 * huge_page_size()))
		SKIP(return, "too few free huge pages");
	compare(_metadata, "", "verbs_job dma hugetlb", !copies, "wrong bytes");
	EXPECT_EXIT(0, shell("fsctl run --policy copy verbs_job dma hugetlb"));
	/* As Slurm starts jobs. It moves the mappings. */
	EXPECT_EXIT(0, shell("ulimit -s hard; fsctl run verbs_job dma hugetlb"));
	EXPECT_EXIT(0, shell("setarch -R fsctl run verbs_job dma hugetlb"));
	EXPECT_EXIT(0, shell("setarch -L fsctl run verbs_job dma hugetlb"));
}

TEST_F(stack, rdma_after_fork_on_other_memory)
{
	enum backing backing;

	for (backing = 0; backing < NR_BACKINGS; backing++)
		if (backing != HUGETLB)
			EXPECT_EXIT(0, shell("fsctl run verbs_job dma %s", backing_names[backing]));
}

static double copies_for_workers(const char *wrapper)
{
	struct outcome *outcome = shell("%s verbs_job workers 128", wrapper);
	const char *figure = strstr(outcome->out, "copies ");

	require(!outcome->code && figure);
	return strtod(figure + strlen("copies "), NULL);
}

TEST_F(stack, eight_workers_take_one_copy)
{
	EXPECT_EQ(8, (int)(copies_for_workers("") + 0.5));
	EXPECT_EQ(1, (int)(copies_for_workers("fsctl run") + 0.5));
}

TEST_F(stack, policies_that_promise_nothing_are_stock)
{
	const char *const wrappers[] = { "fsctl run --policy off", "fsctl run --policy observe" };
	const char *const jobs[] = { "late-init", "read" };
	size_t i;

	for (i = 0; i < 4; i++) {
		const char *environment = i % 2 ? "RDMAV_FORK_SAFE=1" : "", *job = jobs[i % 2];

		EXPECT_EXIT(shell("%s verbs_job %s", environment, job)->code,
			    shell("%s %s verbs_job %s", environment, wrappers[i / 2], job));
	}
}

TEST_F(stack, example_marks_its_own_buffer)
{
	long mapped = counter(FORKSAFE_COUNTER_PAGES_MAPPED);
	struct outcome *outcome = shell("FORKSAFE_POLICY=share mark_example");

	EXPECT_EXIT(0, outcome);
	EXPECT_STREQ("the child sees: written before the fork\n", outcome->out);
	EXPECT_GT(counter(FORKSAFE_COUNTER_PAGES_MAPPED), mapped);

	outcome = shell("FORKSAFE_POLICY=off mark_example");
	EXPECT_EXIT(1, outcome);
	EXPECT_CONTAINS(outcome->err, "fsctl run");
}

TEST_HARNESS_MAIN
