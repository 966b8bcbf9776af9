/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_COLOUR_H
#define FORKSAFE_CTL_UTIL_COLOUR_H

#include <stdio.h>

enum colour {
	COLOUR_RESET,
	COLOUR_BOLD,
	COLOUR_BAD,
	COLOUR_WARNING,
	COLOUR_GOOD,
	COLOUR_LABEL,
};

/* The escape code to print on @to, or "" if that is no terminal or the user wants none. */
const char *colour(FILE *to, enum colour which);

#endif /* FORKSAFE_CTL_UTIL_COLOUR_H */
