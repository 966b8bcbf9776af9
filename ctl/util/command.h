/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_COMMAND_H
#define FORKSAFE_CTL_UTIL_COMMAND_H

#include <getopt.h>
#include <stdbool.h>

#include "ctl/util/error.h"
#include "uapi/forksafe.h"

struct command {
	const char *name;
	const char *summary;
	const char *help;
	int (*run)(int argc, char **argv);
	/* It runs another program, which gets the remaining arguments and sets the exit code. */
	bool wraps_program;
};

/* Runs @command, and returns fsctl's exit code. */
int dispatch(const struct command *command, int argc, char **argv);
/* Returns @code, or exits if standard output could not be written. */
int flush_output(int code);
NORETURN void usage_error(const char *format, ...) PRINTF_LIKE(1);

/* getopt_long() that deals with --help, which @options must list as 'h', and with errors. */
int next_option(int argc, char **argv, const struct option *options);
void expect_no_more_arguments(int argc, char **argv);
int parse_pid(const char *text);
enum forksafe_policy parse_policy(const char *text);

#endif /* FORKSAFE_CTL_UTIL_COMMAND_H */
