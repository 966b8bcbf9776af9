// SPDX-License-Identifier: MIT
/*
 * Programs that get in the way of the anchors. Each is right on the stock stack with
 * RDMAV_FORK_SAFE, so it must be under "share" too, and must go on sharing.
 */
#include "support/doctor.h"
#include "support/harness.h"
#include "support/twin.h"

#define FORK_SAFE "RDMAV_FORK_SAFE=1 "

FIXTURE(anchors) {
	/* How many forks of the last protected run took a snapshot. */
	long snapshots;
};

FIXTURE_VARIANT(anchors) {
	/* Without one, the module protects the job by itself. */
	const char *wrapper;
	enum backing backing;
};

FIXTURE_VARIANT_ADD(anchors, wrapped) { "fsctl run", ANONYMOUS };
FIXTURE_VARIANT_ADD(anchors, wrapped_hugetlb) { "fsctl run", HUGETLB };
FIXTURE_VARIANT_ADD(anchors, unwrapped_hugetlb) { "", HUGETLB };

FIXTURE_SETUP(anchors)
{
	if (!can_run_twins(variant->backing))
		SKIP(return, "no RDMA device, or too few huge pages");
}

FIXTURE_TEARDOWN(anchors)
{
}

/* Runs a case on the stock stack and then under "share", and returns the second outcome. */
static struct outcome *run_case(struct __test_metadata *_metadata, FIXTURE_DATA(anchors) * self,
				const FIXTURE_VARIANT(anchors) * variant, const char *name,
				bool must_share)
{
	const char *job = text("anchor_job %s %s", name, backing_names[variant->backing]);
	struct outcome *outcome = shell(FORK_SAFE "%s", job);
	long before = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);

	EXPECT_EXIT(0, outcome);
	EXPECT_CONTAINS(outcome->err, "adapter: right");

	if (!*variant->wrapper)
		require(start_job(device_open(), FORKSAFE_POLICY_SHARE) == FORKSAFE_POLICY_SHARE);
	if (must_share && variant->backing == HUGETLB)
		setenv("EMPTY_HUGETLB_POOL", "1", 1);
	outcome = shell(FORK_SAFE "%s %s", variant->wrapper, job);
	self->snapshots = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED) - before;
	EXPECT_EXIT(0, outcome);
	EXPECT_CONTAINS(outcome->err, "adapter: right");
	EXPECT_LACKS(outcome->err, "child: wrong");
	return outcome;
}

#define RUN_CASE(name) run_case(_metadata, self, variant, name, true)

#define EXPECT_SHARED(name)						\
	do {								\
		EXPECT_CONTAINS(RUN_CASE(name)->err, "child: exact");	\
		EXPECT_EQ(1, self->snapshots);				\
	} while (0)

/* At worst the child lacks the buffer, as libibverbs would have it. Nobody kills it. */
#define EXPECT_AS_SAFE_AS_STOCK(name) \
	EXPECT_LACKS(run_case(_metadata, self, variant, name, false)->err, "child: Killed")

TEST_F(anchors, low_one_is_mapped_over)
{
	EXPECT_AS_SAFE_AS_STOCK("low-after");
}

TEST_F(anchors, low_one_is_mapped_over_before_a_raw_fork)
{
	EXPECT_AS_SAFE_AS_STOCK("low-after-raw-fork");
}

TEST_F(anchors, next_registration_brings_sharing_back)
{
	EXPECT_SHARED("low-between");
}

TEST_F(anchors, low_memory_is_taken_first)
{
	EXPECT_SHARED("low-first");
}

TEST_F(anchors, buffer_is_lower_than_any_anchor)
{
	EXPECT_AS_SAFE_AS_STOCK("buffer-in-low-memory");
}

TEST_F(anchors, stack_is_split_first)
{
	EXPECT_SHARED("stack-split-first");
}

TEST_F(anchors, registration_during_a_fork)
{
	EXPECT_AS_SAFE_AS_STOCK("registration-during-fork");
}

static void expect_gone_and_back(struct __test_metadata *_metadata, const struct outcome *outcome,
				 long snapshots)
{
	EXPECT_CONTAINS(outcome->err, "anchors after the close: 0");
	EXPECT_CONTAINS(outcome->err, "child: exact");
	EXPECT_EQ(2, snapshots);
}

TEST_F(anchors, go_with_the_device_and_come_back)
{
	const struct outcome *outcome = RUN_CASE("closed");

	expect_gone_and_back(_metadata, outcome, self->snapshots);
}

TEST_F(anchors, go_with_a_device_that_has_regions)
{
	const struct outcome *outcome = RUN_CASE("closed-while-registered");

	expect_gone_and_back(_metadata, outcome, self->snapshots);
}

static bool kernel_copy_corrupts(void)
{
	return !(node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY);
}

/* Anchors that came with the first mark would miss a fork by another thread. */
TEST(come_before_the_first_pin_where_a_fork_corrupts)
{
	struct outcome *outcome;

	if (!can_run_twins(ANONYMOUS))
		SKIP(return, "no RDMA device");
	outcome = shell("fsctl run anchor_job opened anonymous");
	EXPECT_EXIT(0, outcome);
	EXPECT_CONTAINS(outcome->err, "anchors with one device left: 2");
	EXPECT_CONTAINS(outcome->err, "anchors with none: 0");
	EXPECT_CONTAINS(outcome->err,
			text("anchors after a new open: %d", kernel_copy_corrupts() ? 2 : 0));
}

/* The child cannot be given a page of its own, so it must be gone before the parent writes. */
TEST(buffer_below_them_with_an_empty_pool)
{
	struct outcome *outcome;

	if (!can_run_twins(HUGETLB))
		SKIP(return, "no RDMA device, or too few huge pages");
	outcome = shell("EMPTY_HUGETLB_POOL=1 fsctl run anchor_job buffer-in-low-memory hugetlb");
	EXPECT_CONTAINS(outcome->err, kernel_copy_corrupts() ? "adapter: right" : "child > 0");
}

TEST(doctor_knows_whether_it_still_shares)
{
	long before = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);
	struct outcome *outcome;

	if (!can_run_twins(ANONYMOUS))
		SKIP(return, "no RDMA device");
	outcome = shell("fsctl run anchor_job low-after-with-doctor anonymous");
	EXPECT_EXIT(0, outcome);
	EXPECT_EQ(counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED) > before ? huge_page_size() : 0,
		  forecast_of(outcome, "shared"));
}

TEST_HARNESS_MAIN
