// SPDX-License-Identifier: MIT
/* What all commands share: running one, and parsing its arguments. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/util/command.h"
#include "ctl/util/nearest.h"
#include "ctl/util/phrase.h"
#include "lib/policy.h"

static const struct command *current;

void usage_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsay(format, arguments);
	va_end(arguments);
	die(EXIT_USAGE, "try \"fsctl %s%s--help\"", current ? current->name : "",
	    current ? " " : "");
}

/* A full disk must not pass for success. */
int flush_output(int code)
{
	if (fflush(stdout) || ferror(stdout))
		die(EXIT_ERROR, "cannot write the output: %s", strerror(errno));
	return code;
}

int dispatch(const struct command *command, int argc, char **argv)
{
	current = command;
	if (command->wraps_program)
		die_always_with(EXIT_RUN_FAILED);
	return flush_output(command->run(argc, argv));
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
	/* Inside a group such as -xy, optind has not moved, so word is the previous argument. */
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
