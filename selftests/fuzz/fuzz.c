// SPDX-License-Identifier: MIT
/* libFuzzer's entry, and what the parsers need of ctl/util/error.c. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/record/merge.h"
#include "fuzz.h"

static FILE *real_stdout;
static char *captured;
static size_t captured_length;

void broken(const char *what, const char *file, int line)
{
	/* libFuzzer closes standard error, as libkmod logs each bad line there. */
	dprintf(STDOUT_FILENO, "%s:%d: expected %s\n", file, line, what);
	abort();
}

void expect_same(char *a, char *b)
{
	if (strcmp(a, b))
		dprintf(STDOUT_FILENO, "one:   %s\nother: %s\n", a, b);
	expect(!strcmp(a, b));
	free(a);
	free(b);
}

bool is_plain(const char *text, bool lines)
{
	while ((*text >= ' ' && *text <= '~') || (lines && *text == '\n'))
		text++;
	return !*text;
}

void say(const char *format, ...)
{
	va_list arguments;
	char *message;

	va_start(arguments, format);
	expect(vasprintf(&message, format, arguments) >= 0);
	va_end(arguments);
	expect(is_plain(message, false));
	free(message);
}

void die(enum exit_code code, const char *format, ...)
{
	broken("no exit", format, code);
}

void *must(void *allocated)
{
	expect(allocated);
	return allocated;
}

void capture_start(void)
{
	real_stdout = stdout;
	stdout = must(open_memstream(&captured, &captured_length));
}

char *capture_end(void)
{
	expect(!fclose(stdout));
	stdout = real_stdout;
	expect(strlen(captured) == captured_length && is_plain(captured, true));
	return captured;
}

char *merged(const char *input, size_t length, bool json, int *code)
{
	const struct filter filter = { .probes = true };
	char dash[] = "-", *paths[] = { dash, NULL };
	FILE *real_stdin = stdin;

	stdin = must(fmemopen((void *)input, length, "r"));
	capture_start();
	*code = merge_files(paths, &filter, json);
	fclose(stdin);
	stdin = real_stdin;
	return capture_end();
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
	char *bytes = must(calloc(1, size + 1));

	memcpy(bytes, data, size);
	fuzz(bytes, size);
	free(bytes);
	return 0;
}
