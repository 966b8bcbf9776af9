// SPDX-License-Identifier: MIT
/*
 * libfabric 1.11 and 1.12 abort at a fork unless RDMAV_FORK_SAFE exists. Setting it would pass
 * it on to programs that are not protected, and leave holes in their children, and it makes later
 * releases give up huge pages on EFA. So in a protected process those two alone are told that it
 * is set. libibverbs is told the opposite, for it is the one that would make the holes.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/caller.h"
#include "lib/client.h"
#include "lib/verbs.h"

/* For the constructors that run before ours. */
static char *search_environment(const char *name)
{
	size_t length = strlen(name);
	char **variable;

	for (variable = environ; variable && *variable; variable++)
		if (!strncmp(*variable, name, length) && (*variable)[length] == '=')
			return *variable + length + 1;
	return NULL;
}

/* dlsym() may allocate, and an allocator may call getenv(): do not look it up on demand. */
static char *(*next_getenv)(const char *name) = search_environment;

static __attribute__((constructor)) void find_next_getenv(void)
{
	next_getenv = dlsym(RTLD_NEXT, "getenv") ?: search_environment;
}

EXPORT char *getenv(const char *name)
{
	const void *caller = __builtin_return_address(0);

	if (!strcmp(name, "RDMAV_FORK_SAFE") || !strcmp(name, "IBV_FORK_SAFE")) {
		if (caller_is_libibverbs(caller) && client_protected()) {
			const char *value = next_getenv(name);

			if (value)
				verbs_fork_safe_withheld(value);
			return NULL;
		}
		if (caller_is_wary_libfabric(caller) && client_protected())
			return "1";
	}
	return next_getenv(name);
}
