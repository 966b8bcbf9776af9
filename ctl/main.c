// SPDX-License-Identifier: MIT
/* fsctl: the command table, and the handling of arguments and errors that all share. */
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/module/words.h"
#include "ctl/util/error.h"
#include "ctl/util/nearest.h"
#include "lib/policy.h"

static const struct command *const commands[] = {
	&run_command,	&explain_command, &doctor_command,
	&stats_command, &marks_command,	  &policy_command,
};

static const struct command *current;

static void vsay(const char *format, va_list arguments)
{
	char message[1024];

	vsnprintf(message, sizeof(message), format, arguments);
	fprintf(stderr, "forksafe: %s\n", message);
}

void say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsay(format, arguments);
	va_end(arguments);
}

static NORETURN void leave(enum exit_code code)
{
	exit(current && current->wraps_program ? EXIT_RUN_FAILED : (int)code);
}

void die(enum exit_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsay(format, arguments);
	va_end(arguments);
	leave(code);
}

void usage_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsay(format, arguments);
	va_end(arguments);
	say("try \"fsctl %s%s--help\"", current ? current->name : "", current ? " " : "");
	leave(EXIT_USAGE);
}

void *must(void *allocated)
{
	if (!allocated)
		die(EXIT_ERROR, "out of memory");
	return allocated;
}

/* A full disk must not pass for success. */
static int flush_output(int code)
{
	if (fflush(stdout) || ferror(stdout))
		die(EXIT_ERROR, "cannot write the output: %s", strerror(errno));
	return code;
}

static NORETURN void unknown_option(const char *word, const struct option *options)
{
	struct phrase name = phrase("%.*s", (int)strcspn(word + 2, "="), word + 2);
	struct nearest nearest = { .typed = name.text };

	for (; options->name; options++)
		nearest_consider(&nearest, options->name);
	if (nearest.word && !strcmp(nearest.word, name.text))
		usage_error("--%s takes no value", nearest.word);
	if (nearest.word)
		usage_error("unknown option \"%s\": did you mean \"--%s\"?", printable(word).text,
			    nearest.word);
	usage_error("unknown option \"%s\"", printable(word).text);
}

int next_option(int argc, char **argv, const struct option *options)
{
	int before = optind;
	int option = getopt_long(argc, argv, current->wraps_program ? "+:h" : ":h", options, NULL);
	const char letter[] = { '-', (char)optopt, '\0' }, *word = argv[optind - 1];
	/* Within a word such as -xy, optind stays, and so word is the one before. */
	bool is_long = optind > before && !strncmp(word, "--", 2);

	switch (option) {
	case 'h':
		fputs(current->help, stdout);
		exit(flush_output(EXIT_OK));
	case ':':
		usage_error("%s needs a value", printable(word).text);
	case '?':
		if (is_long)
			unknown_option(word, options);
		usage_error("unknown option \"%s\"", printable(letter).text);
	}
	return option;
}

void expect_no_more_arguments(int argc, char **argv)
{
	if (optind < argc)
		usage_error("unexpected argument \"%s\"", printable(argv[optind]).text);
}

int parse_pid(const char *text)
{
	char *end;
	long pid = strtol(text, &end, 10);

	if (*end || pid <= 0 || pid > INT_MAX)
		usage_error("\"%s\" is not a process id", printable(text).text);
	return (int)pid;
}

enum forksafe_policy parse_policy(const char *text)
{
	enum forksafe_policy policy = policy_from_name(text);

	if (!policy)
		usage_error("unknown policy \"%s\": choose %s", printable(text).text,
			    POLICY_CHOICES);
	return policy;
}

static void print_help(void)
{
	size_t i;

	puts("usage: fsctl COMMAND [ARGUMENT...]\n\n"
	     "Makes fork() safe for memory that is registered for RDMA, and explains failed\n"
	     "Cross Memory Attach (CMA) calls.\n\ncommands:");
	for (i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-9s %s\n", commands[i]->name, commands[i]->summary);
	puts("\n\"fsctl COMMAND --help\" describes one; \"fsctl --version\" gives the version.\n\n"
	     "exit codes:\n"
	     "  0  success\n"
	     "  1  an error that is not listed here\n"
	     "  2  bad arguments\n"
	     "  3  the module is not loaded, or is too old\n"
	     "  4  permission denied\n"
	     "  5  \"fsctl doctor\" found a problem\n"
	     "  \"fsctl run\" has its command's, or 125 to 127.");
}

static NORETURN void unknown_command(const char *typed)
{
	struct nearest nearest = { .typed = typed };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(commands); i++)
		nearest_consider(&nearest, commands[i]->name);
	nearest_consider(&nearest, "help");
	nearest_consider(&nearest, "--help");
	nearest_consider(&nearest, "--version");
	if (nearest.word)
		usage_error("unknown command \"%s\": did you mean \"%s\"?", printable(typed).text,
			    nearest.word);
	usage_error("unknown command \"%s\"", printable(typed).text);
}

int main(int argc, char **argv)
{
	size_t i;

	if (argc < 2)
		usage_error("a command is needed");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help();
		return flush_output(EXIT_OK);
	}
	if (!strcmp(argv[1], "--version")) {
		puts("fsctl " FORKSAFE_VERSION);
		return flush_output(EXIT_OK);
	}

	for (i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i]->name)) {
			current = commands[i];
			return flush_output(current->run(argc - 1, argv + 1));
		}
	}
	unknown_command(argv[1]);
}
