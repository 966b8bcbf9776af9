// SPDX-License-Identifier: MIT
/* What trials look at, and the bytes that they must leave. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "trial.h"

void see(struct subject *subject, const char *format, ...)
{
	size_t used = strlen(subject->seen);
	va_list arguments;

	if (used)
		used += snprintf(subject->seen + used, SEEN_LENGTH - used, "; ");
	require(used < SEEN_LENGTH);
	va_start(arguments, format);
	used += vsnprintf(subject->seen + used, SEEN_LENGTH - used, format, arguments);
	va_end(arguments);
	require(used < SEEN_LENGTH);
}

bool see_result(struct subject *subject, long result)
{
	see(subject, "%s", result == -1 ? strerror(errno) : "ok");
	return result != -1;
}

void see_share(struct subject *subject, const char *what, size_t bytes, size_t total)
{
	if (bytes <= total / 8)
		see(subject, "%s none", what);
	else
		see(subject, "%s %s", what, bytes >= total / 8 * 7 ? "all" : "some");
}

/*
 * The rest of the next line of @smaps that has @field, or NULL once past the mappings
 * in a range. The subject lies low, so the kernel need not walk the other mappings.
 */
static char *next_field(FILE *smaps, const char *field, const char *start, size_t length)
{
	static uintptr_t from, to;
	static char line[512];
	uintptr_t number;
	char *rest;

	while (fgets(line, sizeof(line), smaps)) {
		number = strtoul(line, &rest, 16);
		if (*rest == '-') {
			from = number;
			to = strtoul(rest + 1, NULL, 16);
		}
		if (from >= (uintptr_t)start + length)
			break;
		if (to > (uintptr_t)start && !strncmp(line, field, strlen(field)))
			return line + strlen(field);
	}
	return NULL;
}

void see_smaps(struct subject *subject, const char *field)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	size_t bytes = 0;
	const char *kib;

	require(smaps);
	while ((kib = next_field(smaps, field, subject->start, subject->length)))
		bytes += strtoul(kib, NULL, 10) * KIB;
	fclose(smaps);
	see_share(subject, field, bytes, subject->length);
}

char *flags_at(const void *address)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	char *flags;

	require(smaps);
	flags = next_field(smaps, "VmFlags:", address, 1);
	require(flags);
	fclose(smaps);
	return strndup(flags, strcspn(flags, "\n"));
}

void see_resident(struct subject *subject)
{
	size_t pages = subject->length / PAGE, resident = 0, i;
	unsigned char *vector = malloc(pages);

	require(vector && !mincore(subject->start, subject->length, vector));
	for (i = 0; i < pages; i++)
		resident += vector[i] & 1;
	free(vector);
	see_share(subject, "resident", resident, pages);
}

void see_access(struct subject *subject)
{
	char access[PARTS + 1] = "";
	int ends[2], i;

	for (i = 0; i < PARTS; i++) {
		require(!pipe(ends));
		if (write(ends[1], subject->at[i], 1) != 1)
			access[i] = '-';
		else
			access[i] = read(ends[0], subject->at[i], 1) == 1 ? 'w' : 'r';
		close(ends[0]);
		close(ends[1]);
	}
	see(subject, "access %s", access);
}

char *middle(const struct subject *subject)
{
	return subject->start + subject->part;
}

char *elsewhere(const struct subject *subject)
{
	return subject->start + 4 * subject->length;
}

void parts_hold(struct subject *subject, int first, int count, int seed)
{
	while (count--)
		subject->seeds[first++] = seed;
}

void parts_moved(struct subject *subject, int first, int count, char *to)
{
	for (; count--; to += subject->part)
		subject->at[first++] = to;
}

/* The first word of a page. It depends on where the part began, so that it can move. */
static uint64_t word_of(const struct subject *subject, int part, size_t offset)
{
	uint64_t word = 0;

	if (subject->seeds[part] != ZEROES)
		fill_like(&word, subject->start + part * subject->part + offset, sizeof(word),
			  subject->seeds[part]);
	return word;
}

void write_parts(struct subject *subject, int first, int count, int seed)
{
	size_t page = PAGE, offset;
	int part;

	parts_hold(subject, first, count, seed);
	for (part = first; part < first + count; part++)
		for (offset = 0; offset < subject->part; offset += page)
			*(uint64_t *)(subject->at[part] + offset) = word_of(subject, part, offset);
}

bool bytes_are_right(const struct subject *subject)
{
	size_t page = PAGE, offset;
	int part;

	for (part = 0; part < PARTS; part++) {
		if (subject->seeds[part] == UNKNOWN)
			continue;
		for (offset = 0; offset < subject->part; offset += page)
			if (*(uint64_t *)(subject->at[part] + offset) !=
			    word_of(subject, part, offset))
				return false;
	}
	return true;
}
