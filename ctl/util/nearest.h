/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_NEAREST_H
#define FORKSAFE_CTL_UTIL_NEAREST_H

#include <stddef.h>

/* Set @typed, and offer each valid word. @word stays NULL unless one is near enough. */
struct nearest {
	const char *typed;
	const char *word;
	size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *word);

#endif /* FORKSAFE_CTL_UTIL_NEAREST_H */
