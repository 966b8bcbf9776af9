// SPDX-License-Identifier: MIT
/* Colour is for terminals, and for those who want it. */
#include <fcntl.h>

#include "support/harness.h"

/* @command must print less than the terminal can hold. */
static char *on_terminal(const char *setting, const char *command)
{
	FILE *master = fdopen(posix_openpt(O_RDWR | O_NOCTTY), "r");
	char *screen = NULL;
	size_t size = 0;

	require(master && !unlockpt(fileno(master)));
	shell("exec >%s 2>&1; export TERM=xterm %s; %s", ptsname(fileno(master)), setting, command);
	require(getdelim(&screen, &size, '\0', master) > 0);
	fclose(master);
	return screen;
}

static void expect_colour(struct __test_metadata *_metadata, const char *command, const char *word)
{
	static const char *const settings[] = { "NO_COLOR=", "NO_COLOR=1", "TERM=dumb" };
	const char *piped = on_terminal("NO_COLOR=", text("%s 2>&1 | cat", command));
	size_t i;

	EXPECT_CONTAINS(piped, word);
	EXPECT_LACKS(piped, "\033");
	for (i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *screen = on_terminal(settings[i], command);

		EXPECT_CONTAINS(screen, word);
		EXPECT_PART(i == 0, screen, "\033[");
	}
}

TEST(reports)
{
	setenv("PMI_JOBID", text("colour-%d", getpid()), 1);
	expect_colour(_metadata, "fsctl run fault_job unmapped", "unmapped");
	expect_colour(_metadata, "fsctl explain --job $PMI_JOBID", "unmapped");
}

TEST(doctor)
{
	expect_colour(_metadata, "fsctl doctor $PPID", "Will CMA work?");
}

TEST_HARNESS_MAIN
