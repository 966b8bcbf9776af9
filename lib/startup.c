// SPDX-License-Identifier: MIT
/* Three kinds of program need care as they start with the library preloaded. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "lib/client.h"
#include "lib/preload.h"

EXPORT const char *__asan_default_options(void);
EXPORT const char *__lsan_default_options(void);

static bool started;
static char *hidden_name, first_letter;

/*
 * AddressSanitizer's runtime exits unless it is the first library in the loader's list, lest
 * another take over malloc(). This one takes over nothing that it checks. The runtime passes
 * over a library with an empty name, so ours is empty from the runtime's call for its default
 * options until our constructor. Returning verify_asan_link_order=0 instead would not serve
 * a program that has its own __asan_default_options(), which is why there are two ways in.
 */
static const char *hide_from_sanitizer(void)
{
	Dl_info self;

	if (!started && !hidden_name && dladdr(&started, &self)) {
		hidden_name = (char *)self.dli_fname;
		first_letter = *hidden_name;
		*hidden_name = '\0';
	}
	return "";
}

const char *__asan_default_options(void)
{
	return hide_from_sanitizer();
}

const char *__lsan_default_options(void)
{
	return hide_from_sanitizer();
}

/*
 * These hand their environment to a program under another root. If the library is not there,
 * the loader complains at every start. If it is there but needs a newer libc, nothing starts.
 * Apptainer calls execve() without libc, so they can only be known by name.
 */
static bool is_container_runtime(const char *program)
{
	static const char names[][12] = {
		"apptainer", "singularity", "ch-run", "shifter", "bwrap", "chroot",
	};
	size_t i;

	for (i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (!strcmp(program, names[i]))
			return true;
	return false;
}

static __attribute__((constructor)) void start_up(void)
{
	char *preloads;

	started = true;
	if (hidden_name)
		*hidden_name = first_letter;

	preloads = secure_getenv(PRELOAD_VARIABLE);
	if (!preloads)
		return;
	/* The module records a task's comm, which under valgrind is the tool's name. */
	if (strstr(preloads, "/vgpreload_core-"))
		prctl(PR_SET_NAME, program_invocation_short_name);
	/* Not by unsetenv(): Go reads the initial stack, and finds the auxv by counting. */
	if (is_container_runtime(program_invocation_short_name))
		preload_remove_library(preloads);
}
