/* SPDX-License-Identifier: MIT */
/*
 * strtoul() and sscanf() have had new symbols since glibc 2.38. Calling them would keep a
 * program that brings an older libc from starting with the library preloaded.
 */
#ifndef FORKSAFE_LIB_DIGITS_H
#define FORKSAFE_LIB_DIGITS_H

#include <string.h>

/* Returns the number that @text starts with, or 0. Letters must be in lower case. */
static inline unsigned long parse_digits(const char *text, unsigned int base)
{
	static const char digits[] = "0123456789abcdef";
	unsigned long number = 0;
	const char *digit;

	while ((digit = memchr(digits, *text++, base)))
		number = number * base + (digit - digits);
	return number;
}

#endif /* FORKSAFE_LIB_DIGITS_H */
