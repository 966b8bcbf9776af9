// SPDX-License-Identifier: MIT
/* Any text as one value: a name, a time, an address, a command or a policy. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/util/error.h"
#include "ctl/util/nearest.h"
#include "ctl/util/phrase.h"
#include "fuzz.h"
#include "lib/policy.h"

static void try_name(const char *text)
{
	size_t length = strlen(text), size;
	struct phrase shown = printable(text);

	expect(is_plain(shown.text, false));
	/* Each buffer is exact, so that ASan sees one byte too many. */
	for (size = length / 2; size <= length + 1; size += length / 2 + 1) {
		char *bytes = must(malloc(size));

		if (parse_printable(text, bytes, size))
			expect(strlen(bytes) < size);
		free(bytes);
	}
	if (length < FORKSAFE_LABELS_SIZE) {
		char *bytes = must(malloc(length + 1));

		expect(parse_printable(shown.text, bytes, length + 1) && !strcmp(bytes, text));
		free(bytes);
	}
}

static void try_numbers(const char *text)
{
	__u64 value, again;
	__u32 flags;

	if (parse_time(text, &value))
		expect(parse_time(time_phrase(value).text, &again) && again == value / 1000 * 1000);
	if (parse_address(text, &value))
		expect(parse_address(address_phrase(value).text, &again) && again == value);
	if (parse_protection(text, &flags))
		expect(!strcmp(protection_phrase(flags).text, text));
}

static void try_policy(char *text)
{
	enum forksafe_policy found = policy_from_name(text), policy;
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	for (policy = POLICY_FIRST; policy <= POLICY_LAST; policy++)
		expect((found == policy) == !strcasecmp(text, policy_name(policy)));
}

static void try_command(const char *text)
{
	struct nearest nearest = { .typed = text };

	nearest_consider(&nearest, "policy");
	expect(!nearest.word || strlen(text) <= strlen("policy") + 2);
	expect(nearest.word || strcasecmp(text, "policy"));
}

void fuzz(char *bytes, size_t length)
{
	try_name(bytes);
	try_numbers(bytes);
	try_command(bytes);
	try_policy(bytes);
}
