/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_PHRASE_H
#define FORKSAFE_CTL_UTIL_PHRASE_H

#include <stdbool.h>
#include <stddef.h>

#include "uapi/forksafe.h"

/* A short string, returned by value so that one printf() can take several. */
struct phrase {
	char text[4 * FORKSAFE_LABELS_SIZE + 1]; /* the longest text of a record, all escaped */
};

struct phrase phrase(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct phrase printable(const char *untrusted);
struct phrase size_phrase(__u64 bytes);
struct phrase time_phrase(__u64 time_ns);
struct phrase duration_phrase(__u64 ns);
struct phrase address_phrase(__u64 address);
struct phrase protection_phrase(__u32 map_flags);

/* Each undoes one of the above, and returns false if @text is not of that form. */
bool parse_printable(const char *text, char *bytes, size_t size);
bool parse_time(const char *text, __u64 *time_ns);
bool parse_address(const char *text, __u64 *address);
bool parse_protection(const char *text, __u32 *map_flags);

#endif /* FORKSAFE_CTL_UTIL_PHRASE_H */
