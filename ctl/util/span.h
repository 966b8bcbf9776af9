/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_SPAN_H
#define FORKSAFE_CTL_UTIL_SPAN_H

#include <stdlib.h>
#include <string.h>

#include "ctl/util/error.h"

/* Bytes of someone else's text. They may include NULs, and none need follow them. */
struct span {
	const char *start;
	const char *end;
};

static inline size_t span_length(struct span span)
{
	return span.end - span.start;
}

static inline const char *span_find(struct span span, const char *text)
{
	return memmem(span.start, span_length(span), text, strlen(text));
}

static inline bool span_starts(struct span span, const char *text)
{
	return span_length(span) >= strlen(text) && !memcmp(span.start, text, strlen(text));
}

static inline bool span_is(struct span span, const char *text)
{
	return span_length(span) == strlen(text) && span_starts(span, text);
}

static inline bool is_one_of(char byte, const char *set)
{
	return byte && strchr(set, byte);
}

/* Returns @span without the bytes of @set at its start. */
static inline struct span span_skip(struct span span, const char *set)
{
	while (span.start < span.end && is_one_of(*span.start, set))
		span.start++;
	return span;
}

/* Returns @span up to the first byte of @set. */
static inline struct span span_until(struct span span, const char *set)
{
	const char *end = span.start;

	while (end < span.end && !is_one_of(*end, set))
		end++;
	return (struct span){ span.start, end };
}

/* Bytes that grow at the end. Start from all zeroes, and free @bytes. */
struct buffer {
	char *bytes;
	size_t length;
	size_t capacity;
};

static inline void buffer_append(struct buffer *buffer, struct span span)
{
	if (buffer->length + span_length(span) >= buffer->capacity) {
		buffer->capacity = 2 * buffer->length + span_length(span) + 1;
		buffer->bytes = must(realloc(buffer->bytes, buffer->capacity));
	}
	memcpy(buffer->bytes + buffer->length, span.start, span_length(span));
	buffer->length += span_length(span);
}

/* Empties @buffer, and returns what it held. That is valid until the next append. */
static inline struct span buffer_take(struct buffer *buffer)
{
	const char *start = buffer->bytes ?: "";
	struct span span = { start, start + buffer->length };

	buffer->length = 0;
	return span;
}

#endif /* FORKSAFE_CTL_UTIL_SPAN_H */
