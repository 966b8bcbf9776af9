// SPDX-License-Identifier: MIT
/* The word that a mistyped one was meant to be. */
#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "ctl/util/nearest.h"

#define MAX_EDITS 2

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* An edit is a letter added, dropped or changed, or two letters swapped. */
static bool within(const char *a, const char *b, size_t edits)
{
	for (; *a && same(*a, *b); b++)
		a++;
	if (!*a || !*b)
		return strlen(a) + strlen(b) <= edits;
	if (!edits--)
		return false;
	return within(a + 1, b, edits) || within(a, b + 1, edits) || within(a + 1, b + 1, edits) ||
	       (same(a[0], b[1]) && same(a[1], b[0]) && within(a + 2, b + 2, edits));
}

void nearest_consider(struct nearest *nearest, const char *word)
{
	size_t length = strlen(nearest->typed), distance = 0;
	bool is_prefix = length > 1 && !strncasecmp(nearest->typed, word, length);

	while (distance <= MAX_EDITS && !within(nearest->typed, word, distance))
		distance++;
	/* Two edits would turn a short word into almost any other. */
	if (!is_prefix && (distance > MAX_EDITS || 2 * distance >= strlen(word)))
		return;
	if (!nearest->word || distance < nearest->distance) {
		nearest->word = word;
		nearest->distance = distance;
	}
}
