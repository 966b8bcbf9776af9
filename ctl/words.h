/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_WORDS_H
#define FORKSAFE_CTL_WORDS_H

#include <stddef.h>

#include "uapi/forksafe.h"

/* Returned by value, so that several can be the arguments of one printf(). */
struct phrase {
	char text[256];
};

struct phrase phrase(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct phrase printable(const char *untrusted);
struct phrase size_phrase(__u64 bytes);
struct phrase time_phrase(__u64 time_ns);
struct phrase protection_phrase(__u32 map_flags);

struct cause_words {
	const char *name;
	const char *why;
	const char *help;
};

#define NR_CAUSES (FORKSAFE_CAUSE_FORK_COPIES + 1)
const struct cause_words *cause_words(__u32 cause);
const char *event_name(__u32 event);
const char *side_name(__u32 side);

struct counter_words {
	const char *name;
	const char *meaning;
};

#define NR_COUNTERS (FORKSAFE_COUNTER_REGISTRATIONS_MISSED + 1)
extern const struct counter_words counter_words[NR_COUNTERS];

#endif /* FORKSAFE_CTL_WORDS_H */
