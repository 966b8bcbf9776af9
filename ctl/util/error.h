/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_ERROR_H
#define FORKSAFE_CTL_UTIL_ERROR_H

#include <linux/types.h>
#include <stdarg.h>
#include <stdbool.h>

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

/* Messages go to standard error, after "forksafe: ". */
void say(const char *format, ...) PRINTF_LIKE(1);
void vsay(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
NORETURN void die(enum exit_code code, const char *format, ...) PRINTF_LIKE(2);
/* Makes every later die() exit with @code, whatever its caller asks for. */
void die_always_with(enum exit_code code);
/* Returns @allocated, or exits with "out of memory" if it is NULL. */
void *must(void *allocated);

#endif /* FORKSAFE_CTL_UTIL_ERROR_H */
