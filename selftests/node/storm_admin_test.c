// SPDX-License-Identifier: MIT
/*
 * Jobs fork during RDMA traffic while they are killed at random, the policy changes,
 * the device goes away, and the module is unloaded whenever it lets itself be.
 * FORKSAFE_TEST_STORM gives the seconds, and FORKSAFE_TEST_SEED the choices.
 */
#include "support/backing.h"
#include "support/harness.h"

#define JOBS 3
#define LOG "/tmp/forksafe-storm"
#define ADD_DEVICE "rdma link add rxe0 type rxe netdev dummy0; chmod 666 /dev/infiniband/*"

static const char *const policies[] = { "off", "observe", "copy", "share" };
static uint64_t state;

static pid_t start_storm_job(void)
{
	const char *wrapper = pick(&state, 3) ? "fsctl run" : "";
	char *command = text("exec " AS_ALICE "%s %s/storm_job %d >>" LOG " 2>/dev/null", wrapper,
			     test_directory(), (int)pick(&state, HUGETLB + 1));
	pid_t job = fork();

	if (!job) {
		setpgid(0, 0);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(EXIT_SETUP);
	}
	setpgid(job, job);
	return job;
}

static void kill_job(pid_t *job)
{
	if (!*job)
		return;
	/* The leader first or alone, so that some are orphaned in mid-fork. */
	kill(*job, SIGKILL);
	usleep(pick(&state, 50000));
	kill(-*job, SIGKILL);
	wait_code(*job);
	*job = 0;
}

struct tally {
	int kills;
	int policies;
	int devices;
	int reloads;
	int refusals;
};

static void reload(struct tally *tally)
{
	if (shell("rmmod forksafe")->code) {
		tally->refusals++;
		return;
	}
	require(!shell("modprobe forksafe policy=%s", policies[pick(&state, 4)])->code);
	tally->reloads++;
}

/* In turn, so that even a short storm has each. */
static void disturb(int turn, pid_t *jobs, struct tally *tally)
{
	int i;

	switch (turn % 8) {
	case 0:
	case 4:
		require(!shell("fsctl policy set %s --diagnose=%s", policies[pick(&state, 4)],
			       pick(&state, 4) ? "on" : "off")->code);
		tally->policies++;
		break;
	case 1:
	case 5:
		reload(tally);
		break;
	case 3:
		/* Soft-RoCE waits for its users, who are killed below. */
		require(!shell("(rdma link delete rxe0; " ADD_DEVICE "; touch " LOG ".back) "
			       ">/dev/null 2>&1 &")->code);
		usleep(pick(&state, 500000));
		for (i = 0; i < JOBS; i++)
			kill_job(&jobs[i]);
		while (unlink(LOG ".back"))
			usleep(50000);
		require(!shell(UNLOAD "&& modprobe forksafe policy=share")->code);
		tally->devices++;
		tally->reloads++;
		break;
	default:
		kill_job(&jobs[pick(&state, JOBS)]);
		tally->kills++;
	}
}

static long lines_with(const char *word)
{
	return strtol(shell("grep -c %s " LOG, word)->out, NULL, 10);
}

TEST(storm)
{
	double end = seconds_now() + setting("FORKSAFE_TEST_STORM", 15);
	struct tally tally = {};
	pid_t jobs[JOBS] = {};
	int turn, i;

	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	state = setting("FORKSAFE_TEST_SEED", 1);
	ASSERT_EQ(0, shell(": >" LOG)->code);
	for (turn = 0; turn < 8 || seconds_now() < end || (turn < 200 && !lines_with("round"));
	     turn++) {
		for (i = 0; i < JOBS; i++)
			if (!jobs[i] || waitpid(jobs[i], NULL, WNOHANG))
				jobs[i] = start_storm_job();
		usleep(pick(&state, 3000000));
		disturb(turn, jobs, &tally);
	}
	for (i = 0; i < JOBS; i++)
		kill_job(&jobs[i]);

	TH_LOG("%ld verified forks, %d kills, %d policies, %d devices, %d reloads, %d refused",
	       lines_with("round"), tally.kills, tally.policies, tally.devices, tally.reloads,
	       tally.refusals);
	EXPECT_LT(0, lines_with("round"));
	EXPECT_STREQ("", shell("grep wrong " LOG)->out);
	EXPECT_TRUE(gauges_return_to_zero());
	EXPECT_EXIT(0, shell(UNLOAD "&& modprobe forksafe"));
}

TEST_HARNESS_MAIN
