// SPDX-License-Identifier: MIT
/* The names of the policies, for the library and for fsctl. */
#include <string.h>
#include <strings.h>

#include "lib/policy.h"

static const char *const names[] = {
	[FORKSAFE_POLICY_OFF] = "off",
	[FORKSAFE_POLICY_OBSERVE] = "observe",
	[FORKSAFE_POLICY_COPY] = "copy",
	[FORKSAFE_POLICY_SHARE] = "share",
	[FORKSAFE_POLICY_HIDE] = "hide",
};

const char *policy_name(unsigned int policy)
{
	return policy >= POLICY_FIRST && policy <= POLICY_LAST ? names[policy] : "unknown";
}

/* Settings come from scripts and files, so letter case and surrounding white space do not count. */
bool value_is(const char *text, const char *word)
{
	size_t length = strlen(word);

	text += strspn(text, WHITE_SPACE);
	return !strncasecmp(text, word, length) &&
	       !text[length + strspn(text + length, WHITE_SPACE)];
}

/* Returns FORKSAFE_POLICY_DEFAULT if there is no such policy. */
enum forksafe_policy policy_from_name(const char *name)
{
	enum forksafe_policy policy;

	for (policy = POLICY_FIRST; policy <= POLICY_LAST; policy++)
		if (value_is(name, names[policy]))
			return policy;
	return FORKSAFE_POLICY_DEFAULT;
}
