// SPDX-License-Identifier: MIT
/* Messages on standard error, and exits after one. */
#include <stdio.h>
#include <stdlib.h>

#include "ctl/util/error.h"

static enum exit_code fixed_code;

void vsay(const char *format, va_list arguments)
{
	char message[1024];

	/* A single write keeps the line whole in a log that many ranks share. */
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

void die_always_with(enum exit_code code)
{
	fixed_code = code;
}

void die(enum exit_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsay(format, arguments);
	va_end(arguments);
	exit(fixed_code ?: code);
}

void *must(void *allocated)
{
	if (!allocated)
		die(EXIT_ERROR, "out of memory");
	return allocated;
}
