/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_ERROR_H
#define FORKSAFE_CTL_UTIL_ERROR_H

#include <getopt.h>
#include <stdbool.h>

#include "uapi/forksafe.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define NORETURN __attribute__((noreturn))

/* Documented in fsctl(1). Scripts rely on the values. */
enum exit_code {
	EXIT_OK = 0,
	EXIT_ERROR = 1,
	EXIT_USAGE = 2,
	EXIT_NO_MODULE = 3,
	EXIT_DENIED = 4,
	EXIT_PROBLEM = 5,
	EXIT_RUN_FAILED = 125,
	EXIT_RUN_CANNOT_EXECUTE = 126,
	EXIT_RUN_NOT_FOUND = 127,
};

struct command {
	const char *name;
	const char *summary;
	const char *help;
	int (*run)(int argc, char **argv);
	/* Its exit codes and the arguments after its options are another program's. */
	bool wraps_program;
};

extern const struct command policy_command, run_command, stats_command, marks_command,
	explain_command, doctor_command;

/* Messages go to standard error, after "forksafe: ". */
void say(const char *format, ...) PRINTF_LIKE(1);
NORETURN void die(enum exit_code code, const char *format, ...) PRINTF_LIKE(2);
NORETURN void usage_error(const char *format, ...) PRINTF_LIKE(1);
void *must(void *allocated);

/* getopt_long() that deals with --help, which @options must list as 'h', and with errors. */
int next_option(int argc, char **argv, const struct option *options);
void expect_no_more_arguments(int argc, char **argv);
int parse_pid(const char *text);
enum forksafe_policy parse_policy(const char *text);

#endif /* FORKSAFE_CTL_UTIL_ERROR_H */
