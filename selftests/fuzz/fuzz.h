/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_FUZZ_H
#define SELFTESTS_FUZZ_H

#include <stdbool.h>
#include <stddef.h>

/* Each target defines this. A NUL follows the bytes, which it may change. */
void fuzz(char *bytes, size_t length);

#define expect(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void broken(const char *what, const char *file, int line);
/* Frees both. */
void expect_same(char *a, char *b);

/* Standard output goes to a string between these two. The caller frees it. */
void capture_start(void);
char *capture_end(void);

/* Printable ASCII, with no line break unless @lines. */
bool is_plain(const char *text, bool lines);

/* What "fsctl explain --all -" prints. The caller frees it. */
char *merged(const char *input, size_t length, bool json, int *code);

#endif /* SELFTESTS_FUZZ_H */
