// SPDX-License-Identifier: MIT
/* fsctl run */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/cmd/commands.h"
#include "ctl/job/reporter.h"
#include "ctl/job/supervise.h"
#include "ctl/module/words.h"
#include "lib/policy.h"

/* Next to this program first, so that a build tree or a moved prefix works. */
static char *find_library(void)
{
	char *program = realpath("/proc/self/exe", NULL), *found = NULL;
	char beside[PATH_MAX];

	if (program) {
		snprintf(beside, sizeof(beside), "%s/../lib/%s", dirname(program), LIBRARY_SONAME);
		found = realpath(beside, NULL);
	}
	free(program);
	return found ?: realpath(LIBDIR "/" LIBRARY_SONAME, NULL);
}

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		must(NULL);
}

/* After the user's own: a sanitizer's runtime, for one, must come first. */
static void preload_library(void)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char *library = find_library(), *list;

	if (!library)
		die(EXIT_ERROR, "cannot find %s in %s: run \"make install-tools\"", LIBRARY_SONAME,
		    LIBDIR);
	if (strpbrk(library, " :"))
		die(EXIT_ERROR,
		    "cannot preload \"%s\": install it in a path with no space or colon",
		    printable(library).text);

	if (!strstr(others, library)) {
		if (asprintf(&list, "%s%s%s", others, *others ? ":" : "", library) < 0)
			must(NULL);
		set_variable("LD_PRELOAD", list);
		free(list);
	}
	free(library);
}

/* The other ranks' failures matter only while a report or a total waits for them. */
static bool wait_for_signal(struct reporter *reporter, const struct supervisor *supervisor)
{
	struct pollfd watched[] = {
		{ .fd = supervisor->signals, .events = POLLIN },
		{ .fd = reporter->own.fd, .events = POLLIN },
		{ .fd = reporter->gather.active ? reporter->others.fd : -1, .events = POLLIN },
	};

	if (poll(watched, ARRAY_SIZE(watched), gather_timeout(&reporter->gather)) > 0)
		reporter_read(reporter);
	return watched[0].revents;
}

/* The first rank to fail is often the first to end, and only it can count the rest. */
static void wait_for_other_ranks(struct reporter *reporter, const struct supervisor *supervisor)
{
	gather_extend(&reporter->gather);
	while (gather_timeout(&reporter->gather) && !wait_for_signal(reporter, supervisor))
		;
}

/* Once a rank has failed, its launcher kills the rest: also the one that has yet to print. */
static void let_others_print(const struct supervisor *supervisor)
{
	struct pollfd signals = { .fd = supervisor->signals, .events = POLLIN };

	poll(&signals, 1, 2 * GATHER_LONGEST_MS);
}

static int supervise_job(int device, char **command)
{
	struct supervisor supervisor = {};
	struct reporter reporter;
	bool ended = false;

	reporter_start(&reporter, device);
	supervise_start(&supervisor, command);
	while (!ended) {
		bool signalled = wait_for_signal(&reporter, &supervisor);

		/* A SIGKILL may be right behind any signal. */
		if (signalled || !gather_timeout(&reporter.gather))
			reporter_flush(&reporter, false);
		ended = signalled && supervise_step(&supervisor);
		if (signalled && supervisor.last_signal == SIGTERM) {
			/* A launcher ends its ranks when the job has failed. */
			reporter_flush(&reporter, reporter_is_one_rank(&reporter));
			reporter_sum_up(&reporter);
		}
	}

	reporter_read(&reporter);
	reporter_flush(&reporter, supervisor.status);
	if (reporter.reports && reporter_is_one_rank(&reporter))
		wait_for_other_ranks(&reporter, &supervisor);
	reporter_sum_up(&reporter);
	if (supervisor.status && reporter_leaves_to_others(&reporter))
		let_others_print(&supervisor);
	problems_free(&reporter.problems);
	return supervise_exit_code(&supervisor);
}

/* Keeps our descriptors off a closed standard stream, which stays closed for the command. */
static void occupy_standard_streams(void)
{
	int fd;

	do
		fd = open("/", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

static int run_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "policy", required_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	enum forksafe_policy wish = FORKSAFE_POLICY_SHARE;
	char **command;
	int device;

	while (next_option(argc, argv, options) == 'p')
		wish = parse_policy(optarg);
	if (optind == argc)
		usage_error("a command to run is needed");
	command = argv + optind;

	occupy_standard_streams();
	device = device_try_open();
	if (device < 0) {
		say("%s; running the command unchanged", device_open_problem(-device));
		exec_command(command);
	}
	if (device_start_job(device, wish) != wish) {
		say("this node's policy is off; running the command unchanged");
		exec_command(command);
	}

	/* The job's policy is in the kernel; the variable is for ranks on other nodes. */
	set_variable(POLICY_VARIABLE, policy_name(wish));
	if (wish != FORKSAFE_POLICY_OFF)
		preload_library();
	return supervise_job(device, command);
}

const struct command run_command = {
	.name = "run",
	.summary = "run a job with safe forks and explained faults",
	.help = "usage: fsctl run [--policy NAME] [--] COMMAND...\n\n"
		"Runs COMMAND and its descendants under a policy, and explains their failed CMA\n"
		"calls and their crashes on bad buffers on standard error. Needs no root. Without\n"
		"the module, runs COMMAND unchanged.\n\n"
		"  --policy NAME  " POLICY_CHOICES "; the default is share\n\n"
		"Exits as COMMAND does, or with 125 if fsctl itself fails, 126 if COMMAND cannot\n"
		"be executed, and 127 if it is not found.\n",
	.run = run_main,
	.wraps_program = true,
};
