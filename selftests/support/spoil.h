/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_SPOIL_H
#define SELFTESTS_SPOIL_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Makes the second half of a buffer "unmapped", "no-access" or "read-only", if this
 * rank is the @victim: "sender", "receiver", or NULL for the usual one. Returns that
 * half, or NULL if it did nothing.
 */
char *spoil(char *buffer, size_t length, bool sends, const char *fault, const char *victim);

#endif /* SELFTESTS_SPOIL_H */
