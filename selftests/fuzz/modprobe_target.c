// SPDX-License-Identifier: MIT
/* Any text as forksafe.conf. libkmod, which modprobe uses, judges what the edit has made of it. */
#include <sys/mman.h>

/* For its static functions: the others work on /etc. */
#include "ctl/module/persist.c"
#include "fuzz.h"

/* NULL if fsctl refuses the file. */
static char *edited(const char *text)
{
	const struct forksafe_node node = { { 0, FORKSAFE_SET_POLICY }, FORKSAFE_POLICY_COPY };
	size_t length;
	char *result;
	FILE *file = must(open_memstream(&result, &length));
	bool accepted = rewrite(file, text, parameters_of(&node));

	expect(!fclose(file) && (accepted || strchr(text, '"')));
	if (accepted)
		return result;
	free(result);
	return NULL;
}

static char *options_in(const char *text, const char *name)
{
	int fd = memfd_create("conf", 0);
	struct phrase path = phrase("/proc/self/fd/%d", fd);
	const char *const paths[] = { path.text, NULL };
	struct kmod_module *module;
	struct kmod_ctx *context;
	char *options;

	/* libkmod 30 reads past its buffer if a backslash ends the file. */
	expect(dprintf(fd, "%s\n\n", text) >= 0);
	context = must(kmod_new("/nonexistent", paths));
	expect(!kmod_module_new_from_name(context, name, &module));
	options = must(strdup(kmod_module_get_options(module) ?: ""));
	kmod_module_unref(module);
	kmod_unref(context);
	close(fd);
	return options;
}

/* Whether some "=" starts or ends a word, as in "policy = copy". */
static bool has_loose_equals(char *options)
{
	const char *equals;
	bool found = false;

	for (equals = options; (equals = strchr(equals, '=')); equals++)
		found |= equals == options || strchr(WHITE_SPACE, equals[-1]) ||
			 strchr(WHITE_SPACE, equals[1]);
	free(options);
	return found;
}

/*
 * Splits as the kernel does. Leaves all but the policies, each of which must be @wanted.
 * If the text is @loose, a word that is no NAME=value may be part of a policy, and goes too.
 */
static char *without_policies(char *options, const char *wanted, bool loose)
{
	char *rest = must(calloc(1, strlen(options) + 2)), *word, *end = options;
	bool quoted = false, found = false;

	while (*(word = end + strspn(end, WHITE_SPACE))) {
		for (end = word; *end && (quoted || !strchr(WHITE_SPACE, *end)); end++)
			quoted ^= *end == '"';
		if (*end)
			*end++ = '\0';
		word += *word == '"' && !strncmp(word + 1, "policy=", 7);
		if (strcmp(word, "policy") && strncmp(word, "policy=", 7)) {
			if (!loose || (*word != '=' && strchr(word, '=')))
				sprintf(rest + strlen(rest), "%s ", word);
			continue;
		}
		expect(!wanted || !strcmp(word, wanted));
		found = true;
	}
	expect(found || !wanted);
	free(options);
	return rest;
}

void fuzz(char *bytes, size_t length)
{
	char *result = edited(bytes);
	bool loose;

	if (!result)
		return;
	loose = has_loose_equals(options_in(bytes, "forksafe"));
	check_other_options(bytes);
	expect_same(options_in(bytes, "other"), options_in(result, "other"));
	expect_same(without_policies(options_in(bytes, "forksafe"), NULL, loose),
		    without_policies(options_in(result, "forksafe"), "policy=copy", loose));
	expect_same(must(edited(result)), result);
}
