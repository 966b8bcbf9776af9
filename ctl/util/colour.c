// SPDX-License-Identifier: MIT
/* Colour, for terminals only. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/util/colour.h"

const char *colour(FILE *to, enum colour which)
{
	static const char *const codes[] = {
		[COLOUR_RESET] = "\033[0m",
		[COLOUR_BOLD] = "\033[1m",
		[COLOUR_BAD] = "\033[1;31m",
		[COLOUR_WARNING] = "\033[1;33m",
		[COLOUR_GOOD] = "\033[1;32m",
		[COLOUR_LABEL] = "\033[36m",
	};
	const char *refusal = getenv("NO_COLOR") ?: "", *terminal = getenv("TERM") ?: "";

	return *refusal || !strcmp(terminal, "dumb") || !isatty(fileno(to)) ? "" : codes[which];
}
