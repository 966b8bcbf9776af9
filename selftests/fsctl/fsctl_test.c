// SPDX-License-Identifier: MIT
/* fsctl, as an ordinary user types it. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "lib/forksafe.h"
#include "support/harness.h"

#define HOSTILE_NAME "a\033[2J\n\"\\\xff"
#define HOSTILE_NAME_SHOWN "a\\x1b[2J\\x0a\"\\x5c\\xff"

TEST(help_and_version)
{
	const char *const commands[] = { "", "run", "explain", "stats", "marks", "policy" };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(commands); i++) {
		struct outcome *help = shell("fsctl %s --help", commands[i]);

		EXPECT_EXIT(0, help);
		EXPECT_CONTAINS(help->out, text("usage: fsctl %s", commands[i]));
		EXPECT_STREQ("", help->err);
	}
	EXPECT_CONTAINS(shell("fsctl --help")->out, "exit codes");
	EXPECT_STREQ(text("fsctl %s\n", node_info().version), shell("fsctl --version")->out);
}

TEST(bad_arguments)
{
	static const struct {
		const char *arguments;
		int code;
		const char *message;
	} cases[] = {
		{ "", 2, "a command is needed" },
		{ "nonsense", 2, "unknown command \"nonsense\"" },
		{ "stats --nonsense", 2, "unknown option \"--nonsense\"" },
		{ "stats -x", 2, "unknown option \"-x\"" },
		{ "stats --json -xy", 2, "unknown option \"-x\"" },
		{ "run --policy=copy -np 2 true", 125, "unknown option \"-n\"" },
		{ "stats extra", 2, "unexpected argument \"extra\"" },
		{ "marks 12x", 2, "\"12x\" is not a process id" },
		{ "marks 99999999999", 2, "is not a process id" },
		{ "marks 2147483647", 1, "no process with pid 2147483647" },
		{ "explain --pid", 2, "--pid needs a value" },
		{ "explain --job ''", 2, "--job needs a value" },
		{ "explain --follow file", 2, "not for files" },
		{ "policy frob", 2, "choose get, list or set" },
		{ "policy set", 2, "nothing to set" },
		{ "policy set frob", 2, "unknown policy \"frob\": choose off, observe, copy" },
		{ "policy set --diagnose=maybe", 2, "must be on or off" },
		{ "policy get --diagnose=on", 2, "goes with \"set\"" },
		{ "stats >/dev/full", 1, "cannot write" },
		{ "run", 125, "a command to run is needed" },
		{ "run --policy frob true", 125, "unknown policy" },
		{ "run --report-only true", 125, "takes no command" },
		{ "run --report-only </dev/null", 125, "needs /dev/forksafe as standard input" },
		{ "run /dev/null", 126, "Permission denied" },
		{ "run /no/such/program", 127, "No such file" },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome *outcome = shell("fsctl %s", cases[i].arguments);

		EXPECT_EXIT(cases[i].code, outcome);
		EXPECT_CONTAINS(outcome->err, cases[i].message);
		EXPECT_EQ(0, strncmp(outcome->err, "forksafe: ", 10));
		EXPECT_STREQ("", outcome->out);
	}
}

TEST(policy_needs_privilege)
{
	const char *before = shell("fsctl policy get")->out;
	struct outcome *outcome;

	if (!geteuid())
		become_user(65534);
	outcome = shell("fsctl policy set off");
	EXPECT_EXIT(4, outcome);
	EXPECT_CONTAINS(outcome->err, "CAP_SYS_ADMIN");
	EXPECT_STREQ(before, shell("fsctl policy get")->out);
	EXPECT_CONTAINS(shell("fsctl policy list")->out, "\nshare ");
}

TEST(run_passes_on_streams_and_status)
{
	struct outcome *outcome = shell("echo in | fsctl run sh -c 'cat; echo err >&2; exit 42'");

	EXPECT_EXIT(42, outcome);
	EXPECT_STREQ("in\n", outcome->out);
	EXPECT_STREQ("err\n", outcome->err);
	EXPECT_STREQ("--help\n", shell("fsctl run printf '%%s\\n' --help")->out);
	EXPECT_STREQ(shell("ls /proc/self/fd <&-")->out,
		     shell("fsctl run ls /proc/self/fd <&-")->out);
	EXPECT_STREQ(shell("trap '' HUP; grep -E 'Sig(Blk|Ign)' /proc/self/status")->out,
		     shell("trap '' HUP; fsctl run grep -E 'Sig(Blk|Ign)' /proc/self/status")->out);
}

TEST(run_keeps_other_preloads)
{
	const char *list =
		shell("LD_PRELOAD=libm.so.6 fsctl run fsctl run printenv LD_PRELOAD")->out;

	EXPECT_EQ(0, strncmp(list, "libm.so.6:", 10));
	EXPECT_EQ(1, occurrences(list, "libforksafe"));
}

/* "fsctl run", leading a process group, over a script that prints a line when it is ready. */
struct wrapped {
	pid_t pid;
	FILE *output;
};

static const char *next_line(struct wrapped *job)
{
	static char line[64];

	return fgets(line, sizeof(line), job->output) ?: "(the end)";
}

static struct wrapped start_wrapped(const char *script)
{
	const char *fsctl = shell("printf %%s $(command -v fsctl)")->out;
	struct wrapped job;
	int ends[2];

	require(!pipe2(ends, O_CLOEXEC));
	job.pid = fork();
	if (!job.pid) {
		setpgid(0, 0);
		signal(SIGTSTP, SIG_DFL);
		dup2(ends[1], STDOUT_FILENO);
		execl(fsctl, "fsctl", "run", "perl", "-e", text("$| = 1; %s", script), NULL);
		_exit(EXIT_SETUP);
	}
	close(ends[1]);
	job.output = fdopen(ends[0], "r");
	require(!strcmp(next_line(&job), "ready\n"));
	return job;
}

#define IDLE "print qq(ready\\n); sleep 1 while 1"

/* Real-time signals queue, so a second delivery cannot hide in the first. */
TEST(run_passes_on_each_signal_once)
{
	struct wrapped job = start_wrapped("$SIG{RTMIN} = sub { print qq(signal\\n) };"
					   "$SIG{RTMAX} = sub { print qq(fence\\n) };" IDLE);
	int round, status;

	for (round = 0; round < 4; round++) {
		ASSERT_EQ(0, kill(round % 2 ? job.pid : -job.pid, SIGRTMIN));
		EXPECT_STREQ("signal\n", next_line(&job));
		ASSERT_EQ(0, kill(job.pid, SIGRTMAX));
		EXPECT_STREQ("fence\n", next_line(&job));
	}
	ASSERT_EQ(0, kill(job.pid, SIGTERM));
	ASSERT_EQ(job.pid, waitpid(job.pid, &status, 0));
	EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
}

TEST(run_stops_and_dies_with_its_command)
{
	struct wrapped job = start_wrapped("$SIG{CONT} = sub { print qq(going on\\n) };" IDLE);
	int status;

	ASSERT_EQ(0, kill(-job.pid, SIGTSTP));
	ASSERT_EQ(job.pid, waitpid(job.pid, &status, WUNTRACED));
	EXPECT_TRUE(WIFSTOPPED(status));
	ASSERT_EQ(0, kill(job.pid, SIGCONT));
	EXPECT_STREQ("going on\n", next_line(&job));

	ASSERT_EQ(0, kill(job.pid, SIGKILL));
	EXPECT_STREQ("(the end)", next_line(&job));
}

TEST(run_reports_its_own_job_only)
{
	struct outcome *nested = shell("fsctl run fsctl run fabric_job unmapped");
	struct outcome *beside =
		shell("mkfifo %1$s; fsctl run cat %1$s & fabric_job unmapped >%1$s;"
		      "wait; rm %1$s",
		      text("/tmp/forksafe-%d", getpid()));

	EXPECT_EQ(1, occurrences(nested->err, "forksafe:"));
	EXPECT_CONTAINS(beside->out, "the job failed");
	EXPECT_STREQ("", beside->err);
	EXPECT_LACKS(shell("fsctl run --policy off fabric_job unmapped")->err, "forksafe:");
}

/* The reporter holds the pipe open until it has printed. */
TEST(run_exec_keeps_the_pid_and_reports)
{
	struct outcome *job = shell("sh -c 'exec fsctl run --exec sh -c \"echo pid \\$((\\$\\$ - $$));"
				    "exec fault_job unmapped\"' 2>&1 | cat");

	EXPECT_CONTAINS(job->out, "pid 0\n");
	EXPECT_EQ(1, occurrences(job->out, "forksafe:"));
	EXPECT_CONTAINS(job->out, ": unmapped\n");
}

/* As in a Slurm task. The inner job's report shows that it is a job of its own. */
TEST(run_works_in_a_process_that_leads_a_job)
{
	struct outcome *job = shell("fsctl run --exec --policy off fsctl run --policy copy "
				    "fault_job unmapped");

	EXPECT_EXIT(0, job);
	EXPECT_EQ(1, occurrences(job->err, "forksafe:"));
	EXPECT_CONTAINS(job->err, ": unmapped\n");
}

TEST(marks_lists_all_of_a_process)
{
	char *pages = map_anonymous(4 * PAGE);
	const char *json;
	int i;

	setenv("FORKSAFE_POLICY", "copy", 1);
	prctl(PR_SET_NAME, HOSTILE_NAME);
	/* More than one call's worth, and all equal. */
	for (i = 0; i < 1500; i++)
		ASSERT_EQ(0, forksafe_mark(pages + 1, PAGE));

	EXPECT_EQ(1500, occurrences(shell("fsctl marks")->out, HOSTILE_NAME_SHOWN));
	json = shell("fsctl marks %d --json", getpid())->out;
	EXPECT_EQ(getpid(), json_number(json, "/marks/1499/pid"));
	EXPECT_EQ(-1, json_number(json, "/marks/1500/pid"));
	EXPECT_STREQ(HOSTILE_NAME_SHOWN, json_text(json, "/marks/0/command"));
	EXPECT_STREQ("copy", json_text(json, "/marks/0/policy"));
	EXPECT_STREQ(text("%p", pages + 1), json_text(json, "/marks/0/address"));
	EXPECT_EQ(PAGE, json_number(json, "/marks/0/length"));
	EXPECT_EQ(2 * PAGE, json_number(json, "/marks/0/pinned_bytes"));
	EXPECT_STREQ("program", json_text(json, "/marks/0/source"));
	EXPECT_EQ(1500, occurrences(shell("fsctl marks %d", getpid())->out, "  program"));
}

TEST(explain_groups_repeats_and_escapes_names)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { (void *)16, 1 };
	const char *report, *json;
	int i;

	prctl(PR_SET_NAME, HOSTILE_NAME);
	for (i = 0; i < 3; i++)
		ASSERT_EQ(-1, process_vm_readv(getpid(), &local, 1, &remote, 1, 0));

	report = shell("fsctl explain --pid %d", getpid())->out;
	EXPECT_EQ(1, occurrences(report, "forksafe:"));
	EXPECT_CONTAINS(report, "3 times");
	EXPECT_CONTAINS(report, HOSTILE_NAME_SHOWN);
	EXPECT_LACKS(report, "\033");

	json = shell("fsctl explain --json --pid %d", getpid())->out;
	EXPECT_EQ(3, occurrences(json, "\n"));
	EXPECT_EQ(1, json_number(json, "/format"));
	EXPECT_STREQ("cma-read", json_text(json, "/event"));
	EXPECT_STREQ("remote", json_text(json, "/buffer/side"));
	EXPECT_STREQ(HOSTILE_NAME_SHOWN, json_text(json, "/peer_command"));
	EXPECT_EQ(EFAULT, json_number(json, "/errno"));
}

TEST(stats_follow_the_work)
{
	const char *before = shell("fsctl stats --json")->out, *after;

	EXPECT_EXIT(1, shell("fabric_job no-access"));
	after = shell("fsctl stats --json")->out;
	EXPECT_LT(json_number(before, "/cma_faults"), json_number(after, "/cma_faults"));
	EXPECT_LT(json_number(before, "/causes/no-access"),
		  json_number(after, "/causes/no-access"));
	EXPECT_CONTAINS(shell("fsctl stats")->out, "\npages_copied ");
}

TEST_HARNESS_MAIN
