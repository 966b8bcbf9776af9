// SPDX-License-Identifier: MIT
/* The word that a mistyped one was meant to be. */
#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "ctl/util/nearest.h"

#define MAX_SLIPS 2

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* A slip is a letter added, dropped or changed, or two letters swapped. */
static bool within(const char *a, const char *b, size_t slips)
{
	for (; *a && same(*a, *b); b++)
		a++;
	if (!*a || !*b)
		return strlen(a) + strlen(b) <= slips;
	if (!slips--)
		return false;
	return within(a + 1, b, slips) || within(a, b + 1, slips) || within(a + 1, b + 1, slips) ||
	       (same(a[0], b[1]) && same(a[1], b[0]) && within(a + 2, b + 2, slips));
}

void nearest_consider(struct nearest *nearest, const char *word)
{
	size_t length = strlen(nearest->typed), distance = 0;
	bool is_prefix = length > 1 && !strncasecmp(nearest->typed, word, length);

	while (distance <= MAX_SLIPS && !within(nearest->typed, word, distance))
		distance++;
	/* Two slips would turn a short word into almost any other. */
	if (!is_prefix && (distance > MAX_SLIPS || 2 * distance >= strlen(word)))
		return;
	if (!nearest->word || distance < nearest->distance) {
		nearest->word = word;
		nearest->distance = distance;
	}
}
