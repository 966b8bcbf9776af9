// SPDX-License-Identifier: MIT
/*
 * What a child sees while another thread writes registered memory. The promise
 * is the stock kernel's, so the kernel's own copy is held to it too.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "support/harness.h"
#include "support/twin.h"

#define FORKS 12
#define SPOTS 16

/* The invariant: outside the lock, every spot holds the number of finished passes. */
struct ledger {
	char *start;
	size_t stride;
	atomic_ulong passes;
	atomic_bool stop;
	pthread_mutex_t lock;
	pthread_t writer;
};

FIXTURE(writer) {
	struct ledger ledger;
	/* Shared with the child: the passes finished when fork() returned. */
	unsigned long *passes_after;
};

FIXTURE_VARIANT(writer) {
	const char *policy;
	enum backing backing;
};

FIXTURE_VARIANT_ADD(writer, stock) { "observe", ANONYMOUS };
FIXTURE_VARIANT_ADD(writer, share_anonymous) { "share", ANONYMOUS };
FIXTURE_VARIANT_ADD(writer, share_thp) { "share", THP };
FIXTURE_VARIANT_ADD(writer, share_hugetlb) { "share", HUGETLB };

static atomic_ulong *spot(const struct ledger *ledger, int index)
{
	return (atomic_ulong *)(ledger->start + index * ledger->stride);
}

static void *write_passes(void *argument)
{
	struct ledger *ledger = argument;
	int i;

	while (!ledger->stop) {
		pthread_mutex_lock(&ledger->lock);
		for (i = 0; i < SPOTS; i++)
			*spot(ledger, i) = ledger->passes + 1;
		ledger->passes++;
		pthread_mutex_unlock(&ledger->lock);
		sched_yield();
	}
	return NULL;
}

FIXTURE_SETUP(writer)
{
	size_t length = 2 * huge_page_size();
	struct ledger *ledger = &self->ledger;
	struct rdma rdma;

	if (!can_run_twins(variant->backing))
		SKIP(return, "no RDMA device, or too few huge pages");
	setenv("FORKSAFE_POLICY", variant->policy, 1);
	self->passes_after = (unsigned long *)map_backing(SHARED, PAGE);
	ledger->start = map_backing(variant->backing, length);
	ledger->stride = length / SPOTS;
	ASSERT_TRUE(ledger->start && rdma_open(&rdma));
	rdma_register(&rdma, ledger->start, length);
	if (variant->backing == HUGETLB)
		take_hugetlb_pool(0);
	pthread_mutex_init(&ledger->lock, NULL);
	ASSERT_EQ(0, pthread_create(&ledger->writer, NULL, write_passes, ledger));
}

FIXTURE_TEARDOWN(writer)
{
	self->ledger.stop = true;
	pthread_join(self->ledger.writer, NULL);
}

static void await_more_passes(const struct ledger *ledger)
{
	unsigned long goal = ledger->passes + 3;

	while (ledger->passes < goal)
		sched_yield();
}

static void fork_and_check(struct __test_metadata *_metadata, struct ledger *ledger,
			   unsigned long *after, bool locked)
{
	unsigned long before;
	struct gate look;
	pid_t child;
	int i;

	gate_init(&look);
	if (locked)
		pthread_mutex_lock(&ledger->lock);
	before = ledger->passes;
	child = fork();
	if (!child) {
		gate_wait(&look);
		for (i = 0; i < SPOTS; i++)
			require(*spot(ledger, i) >= before && *spot(ledger, i) <= *after + !locked);
		_exit(0);
	}
	*after = ledger->passes;
	if (locked)
		pthread_mutex_unlock(&ledger->lock);
	/* Stores that come after the fork must never show. */
	await_more_passes(ledger);
	gate_open(&look, 1);
	EXPECT_EQ(0, wait_code(child));
}

static void fork_repeatedly(struct __test_metadata *_metadata, FIXTURE_DATA(writer) * self,
			    const char *policy, bool locked)
{
	long before = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);
	int round;

	for (round = 0; round < FORKS; round++)
		fork_and_check(_metadata, &self->ledger, self->passes_after, locked);
	EXPECT_EQ(strcmp(policy, "share") ? 0 : FORKS,
		  counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED) - before);
}

TEST_F(writer, a_lock_held_across_fork_keeps_the_invariant)
{
	fork_repeatedly(_metadata, self, variant->policy, true);
}

TEST_F(writer, each_word_is_from_a_moment_within_fork)
{
	fork_repeatedly(_metadata, self, variant->policy, false);
}

TEST_HARNESS_MAIN
