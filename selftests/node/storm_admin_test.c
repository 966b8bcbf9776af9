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

#define KILLED (128 + SIGKILL)
#define FSCTL_RUN_FAILED 125

static const char *const policies[] = { "off", "observe", "copy", "share" };
static uint64_t state;

struct job {
	pid_t pid;
	/* The module went away after its start, perhaps before "fsctl run" had opened it. */
	bool met_reload;
	bool lost_device;
};

struct tally {
	int kills;
	int policies;
	int devices;
	int reloads;
	int refusals;
	int jobs_failed;
	long forks_failed;
};

static struct job start_storm_job(void)
{
	const char *wrapper = pick(&state, 3) ? "fsctl run" : "";
	char *command = text("exec " AS_ALICE "%s %s/storm_job %d >>" LOG " 2>/dev/null", wrapper,
			     test_directory(), (int)pick(&state, HUGETLB + 1));
	pid_t pid = fork();

	if (!pid) {
		setpgid(0, 0);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(EXIT_SETUP);
	}
	setpgid(pid, pid);
	return (struct job){ pid };
}

/* A job ends with 0, unless the storm has given it a reason not to. */
static void reap(struct job *job, bool killed, struct tally *tally)
{
	int code = wait_code(job->pid);

	if (code && !(killed && code == KILLED) && !(job->lost_device && code == EXIT_SETUP) &&
	    !(job->met_reload && code == FSCTL_RUN_FAILED)) {
		printf("# a job ended with %d\n", code);
		tally->jobs_failed++;
	}
	job->pid = 0;
}

static bool has_ended(const struct job *job)
{
	siginfo_t info = {};

	require(!waitid(P_PID, job->pid, &info, WEXITED | WNOHANG | WNOWAIT));
	return info.si_pid;
}

static void kill_job(struct job *job, struct tally *tally)
{
	bool running;

	if (!job->pid)
		return;
	running = !has_ended(job);
	/* The leader first or alone, so that some are orphaned in mid-fork. */
	kill(job->pid, SIGKILL);
	usleep(pick(&state, 50000));
	kill(-job->pid, SIGKILL);
	reap(job, running, tally);
}

/* The counters go with the module, so read them before each unload. */
static bool reload(const char *unload, const char *policy, struct tally *tally)
{
	long failed = counter(FORKSAFE_COUNTER_FORKS_FAILED);

	if (shell("%s", unload)->code)
		return false;
	require(!shell("modprobe forksafe policy=%s", policy)->code);
	tally->forks_failed += failed;
	tally->reloads++;
	return true;
}

static void remove_device(struct job *jobs, struct tally *tally)
{
	int i;

	/* Soft-RoCE waits for its users, who are killed below. */
	require(!shell("(rdma link delete rxe0; " ADD_DEVICE "; touch " LOG ".back) "
		       ">/dev/null 2>&1 &")->code);
	usleep(pick(&state, 500000));
	for (i = 0; i < JOBS; i++) {
		jobs[i].lost_device = true;
		kill_job(&jobs[i], tally);
	}
	while (unlink(LOG ".back"))
		usleep(50000);
	require(reload(UNLOAD, "share", tally));
	tally->devices++;
}

/* In turn, so that even a short storm has each. */
static void disturb(int turn, struct job *jobs, struct tally *tally)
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
		if (!reload("rmmod forksafe", policies[pick(&state, 4)], tally)) {
			tally->refusals++;
			break;
		}
		for (i = 0; i < JOBS; i++)
			jobs[i].met_reload = true;
		break;
	case 3:
		remove_device(jobs, tally);
		break;
	default:
		kill_job(&jobs[pick(&state, JOBS)], tally);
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
	struct job jobs[JOBS] = {};
	int turn, i;

	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	state = setting("FORKSAFE_TEST_SEED", 1);
	ASSERT_EQ(0, shell(": >" LOG)->code);
	tally.forks_failed = -counter(FORKSAFE_COUNTER_FORKS_FAILED);
	for (turn = 0; turn < 8 || seconds_now() < end || (turn < 200 && !lines_with("."));
	     turn++) {
		for (i = 0; i < JOBS; i++) {
			if (jobs[i].pid && has_ended(&jobs[i]))
				reap(&jobs[i], false, &tally);
			if (!jobs[i].pid)
				jobs[i] = start_storm_job();
		}
		usleep(pick(&state, 3000000));
		disturb(turn, jobs, &tally);
	}
	for (i = 0; i < JOBS; i++)
		kill_job(&jobs[i], &tally);

	TH_LOG("%ld verified forks, %d kills, %d policies, %d devices, %d reloads, %d refused",
	       lines_with("round"), tally.kills, tally.policies, tally.devices, tally.reloads,
	       tally.refusals);
	EXPECT_LT(0, lines_with("round"));
	EXPECT_STREQ("", shell("grep wrong " LOG " | sort | uniq -c")->out);
	EXPECT_EQ(0, tally.jobs_failed);
	EXPECT_EQ(0, tally.forks_failed + counter(FORKSAFE_COUNTER_FORKS_FAILED));
	EXPECT_TRUE(gauges_return_to_zero());
	EXPECT_EXIT(0, shell(UNLOAD "&& modprobe forksafe"));
}

TEST_HARNESS_MAIN
