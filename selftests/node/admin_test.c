// SPDX-License-Identifier: MIT
/*
 * What needs root: other users, the node's policy, unloading, and running out of
 * memory. These disturb the node, so they run only if FORKSAFE_TEST_DISPOSABLE is set.
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "lib/forksafe.h"
#include "support/backing.h"
#include "support/harness.h"
#include "support/rdma.h"

FIXTURE(admin) {
	bool runs;
};

FIXTURE_SETUP(admin)
{
	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	self->runs = true;
	setenv("FORKSAFE_POLICY", "share", 1);
}

FIXTURE_TEARDOWN_PARENT(admin)
{
	if (self->runs)
		EXPECT_EXIT(0, shell("modprobe forksafe && chmod 666 /dev/forksafe &&"
				     "fsctl policy set observe --diagnose=on"));
}

static void fail_cma(void)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { (void *)16, 1 };

	require(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) < 0);
}

static void mark_and_fail_as_alice(void *dumpable)
{
	become_user(ALICE);
	prctl(PR_SET_DUMPABLE, *(bool *)dumpable);
	require(!forksafe_mark(map_anonymous(PAGE), PAGE));
	fail_cma();
}

/* A process of Alice's that has one mark and one record. */
static pid_t start_alice(bool dumpable)
{
	return start_peer(mark_and_fail_as_alice, &dumpable);
}

static bool sees(const char *as, const char *command, pid_t pid)
{
	return strstr(shell("%s fsctl %s --json", as, command)->out, text("\"pid\":%d,", pid));
}

TEST_F(admin, users_see_only_their_own)
{
	pid_t alice = start_alice(true), secretive = start_alice(false);
	const char *const commands[] = { "marks", "explain" };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(commands); i++) {
		EXPECT_TRUE(sees(AS_ALICE, commands[i], alice));
		EXPECT_FALSE(sees(AS_BOB, commands[i], alice));
		EXPECT_FALSE(sees(AS_BOB "unshare -r", commands[i], alice));
		EXPECT_FALSE(sees(AS_ALICE "unshare -r", commands[i], alice));
		EXPECT_FALSE(sees(AS_ALICE, commands[i], secretive));
		EXPECT_TRUE(sees("", commands[i], alice) && sees("", commands[i], secretive));
	}
	EXPECT_EXIT(4, shell(AS_BOB "fsctl marks %d", alice));
	EXPECT_EXIT(4, shell(AS_BOB "unshare -r fsctl policy set off"));
}

/* The kernel gives a new namespace the lowest free number, as soon as it has freed the old. */
TEST_F(admin, a_container_inherits_no_records)
{
	pid_t first = fork();
	int i;

	if (!first) {
		become_user(ALICE);
		require(!unshare(CLONE_NEWUSER));
		fail_cma();
		_exit(0);
	}
	ASSERT_EQ(0, wait_code(first));
	EXPECT_TRUE(sees(AS_ALICE, "explain", first));
	for (i = 0; i < 5; i++) {
		usleep(200000);
		EXPECT_FALSE(sees(AS_ALICE "unshare -r", "explain", first));
	}
}

/* The first EFAULT comes before the kernel's permission check. */
TEST_F(admin, a_refused_call_shows_nothing_of_the_peer)
{
	struct iovec kernel = { (void *)-4096L, 1 }, good = { &kernel, 1 };
	pid_t alice = start_alice(true), bob = fork();
	const char *json;

	if (!bob) {
		become_user(BOB);
		_exit(process_vm_readv(alice, &kernel, 1, &good, 1, 0) >= 0 || errno != EFAULT ||
		      process_vm_readv(alice, &good, 1, &good, 1, 0) >= 0 || errno != EPERM);
	}
	ASSERT_EQ(0, wait_code(bob));
	json = shell(AS_BOB "fsctl explain --json --pid %d", bob)->out;
	EXPECT_EQ(2, occurrences(json, "\n"));
	EXPECT_LACKS(json, "peer_command");
	EXPECT_LACKS(json, "\"remote\"");
}

TEST_F(admin, a_flood_displaces_only_its_own)
{
	pid_t alice = start_alice(true), bob = fork();
	struct outcome *bobs;
	int i;

	if (!bob) {
		become_user(BOB);
		for (i = 0; i < 3 * FORKSAFE_RECORDS_PER_USER; i++)
			fail_cma();
		_exit(0);
	}
	ASSERT_EQ(0, wait_code(bob));
	EXPECT_TRUE(sees(AS_ALICE, "explain", alice));
	EXPECT_LACKS(shell(AS_ALICE "fsctl explain")->err, "dropped");
	bobs = shell(AS_BOB "fsctl explain --json");
	EXPECT_EQ(FORKSAFE_RECORDS_PER_USER, occurrences(bobs->out, "\n"));
	EXPECT_CONTAINS(bobs->err, "older records were dropped");
}

TEST_F(admin, bad_node_settings_change_nothing)
{
	struct forksafe_node arg = { { sizeof(arg), FORKSAFE_SET_POLICY | FORKSAFE_SET_DIAGNOSE } };
	int fd = device_open();

	EXPECT_EQ(-EINVAL, call(fd, FORKSAFE_SET_NODE, &arg));
	arg.policy = 99;
	EXPECT_EQ(-EINVAL, call(fd, FORKSAFE_SET_NODE, &arg));
	arg.policy = FORKSAFE_POLICY_COPY;
	arg.diagnose = 2;
	EXPECT_EQ(-EINVAL, call(fd, FORKSAFE_SET_NODE, &arg));
	EXPECT_STREQ("observe\n", shell("fsctl policy get")->out);
	EXPECT_EQ(1, node_info().diagnose);
}

static const char *armed_probes(void)
{
	return shell("grep -v DISABLED /sys/kernel/debug/kprobes/list")->out;
}

TEST_F(admin, the_node_policy_is_the_default)
{
	unsetenv("FORKSAFE_POLICY");
	EXPECT_EXIT(0, shell("fsctl policy set COPY"));
	EXPECT_STREQ("copy\n", shell("fsctl policy get")->out);
	EXPECT_EQ(FORKSAFE_POLICY_COPY, attach(device_open(), FORKSAFE_POLICY_DEFAULT));
}

TEST_F(admin, diagnose_off_records_nothing)
{
	long faults = counter(FORKSAFE_COUNTER_CMA_FAULTS);

	EXPECT_EXIT(0, shell("fsctl policy set --diagnose=off"));
	EXPECT_LACKS(armed_probes(), "process_vm_rw");
	EXPECT_LACKS(armed_probes(), "pin_user_pages");
	fail_cma();
	EXPECT_EQ(faults, counter(FORKSAFE_COUNTER_CMA_FAULTS));
}

/* The library is preloaded by hand too: it must not rely on fsctl to hold it back. */
static void expect_stock(struct __test_metadata *_metadata, const char *as, const char *remedy)
{
	const char *const jobs[] = { "verbs_job late-init", "env RDMAV_FORK_SAFE=1 verbs_job read",
				     "fabric_job fork" };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(jobs); i++) {
		struct outcome *stock = shell("%s %s", as, jobs[i]);
		struct outcome *wrapped = shell("%s fsctl run %s", as, jobs[i]);

		EXPECT_EXIT(stock->code, wrapped);
		EXPECT_EQ(1, occurrences(wrapped->err, "forksafe:"));
		EXPECT_CONTAINS(wrapped->err, remedy);
		EXPECT_EXIT(stock->code,
			    shell("FORKSAFE_POLICY=share LD_PRELOAD=libforksafe.so.0 %s %s", as,
				  jobs[i]));
	}
}

TEST_F(admin, off_is_stock)
{
	EXPECT_CONTAINS(armed_probes(), "process_vm_rw");
	EXPECT_EXIT(0, shell("fsctl policy set off"));
	EXPECT_STREQ("", armed_probes());
	expect_stock(_metadata, "", "policy is off");
	EXPECT_EQ(0, forksafe_is_protected());
	EXPECT_EQ(-EOPNOTSUPP, forksafe_mark(&self, 1));
}

TEST_F(admin, off_spares_running_jobs)
{
	EXPECT_EXIT(0, shell("fsctl run sh -c 'fsctl policy set off && verbs_job dma hugetlb &&"
			     "RDMAV_FORK_SAFE=1 verbs_job read'"));
	EXPECT_STREQ("off\n", shell("fsctl policy get")->out);
}

TEST_F(admin, off_spares_protected_processes)
{
	size_t length = huge_page_size();
	char *buffer = map_backing(HUGETLB, length);
	struct ibv_mr *mr;
	struct rdma rdma;
	pid_t child;

	ASSERT_TRUE(buffer && rdma_open(&rdma));
	fill(buffer, length, 1);
	mr = rdma_register(&rdma, buffer, length);
	EXPECT_EXIT(0, shell("fsctl policy set hide && fsctl policy set off"));

	child = fork();
	if (!child)
		_exit(!holds(buffer, length, 1) || forksafe_mark(buffer, length));
	fill(buffer, length, 2);
	EXPECT_TRUE(rdma_sees(&rdma, mr, 2));
	EXPECT_EQ(0, wait_code(child));
	EXPECT_EXIT(1, shell("rmmod forksafe"));
}

/* No child may run with holes: it gets the kernel's copy or, failing that, is killed. */
TEST_F(admin, kprobes_silenced)
{
	struct outcome *job = shell("cd /sys/kernel/debug/kprobes; echo 0 >enabled;"
				    "fsctl run verbs_job dma hugetlb 2>&1; echo 1 >enabled");

	EXPECT_LACKS(job->out, "wrong");
	if (node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY)
		EXPECT_CONTAINS(job->out, "the child ran correctly");
	else
		EXPECT_CONTAINS(job->out, "killed before it ran");
}

TEST_F(admin, closed_device)
{
	struct outcome *stats = shell("chmod 600 /dev/forksafe;" AS_ALICE "fsctl stats");

	EXPECT_EXIT(4, stats);
	EXPECT_CONTAINS(stats->err, "ask an administrator");
	expect_stock(_metadata, AS_ALICE, "ask an administrator");
}

TEST_F(admin, without_the_module)
{
	struct outcome *stats;

	EXPECT_EQ(0, counter(FORKSAFE_COUNTER_PROCESSES));
	EXPECT_EQ(0, counter(FORKSAFE_COUNTER_MARKS));
	EXPECT_EQ(0, counter(FORKSAFE_COUNTER_MARKED_BYTES));
	EXPECT_EQ(0, counter(FORKSAFE_COUNTER_SNAPSHOT_BYTES));
	EXPECT_EXIT(0, shell(UNLOAD));

	stats = shell("fsctl stats");
	EXPECT_EXIT(3, stats);
	EXPECT_CONTAINS(stats->err, "modprobe forksafe");
	expect_stock(_metadata, "", "modprobe forksafe");
	EXPECT_EQ(-ENODEV, forksafe_mark(&self, 1));

	EXPECT_EXIT(1, shell("modprobe forksafe policy=frob"));
	EXPECT_STREQ("copy\n", shell("modprobe forksafe policy=copy; fsctl policy get")->out);
}

TEST_F(admin, unload_during_faults)
{
	pid_t child = fork();

	while (!child)
		fail_cma();
	EXPECT_EXIT(0,
		    shell("for round in 1 2 3; do rmmod forksafe; modprobe forksafe; done; true"));
	EXPECT_EXIT(0, shell("fsctl policy set off && " UNLOAD));
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, wait_code(child));
}

TEST_HARNESS_MAIN
