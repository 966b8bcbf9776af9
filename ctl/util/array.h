/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_ARRAY_H
#define FORKSAFE_CTL_UTIL_ARRAY_H

#include <stdlib.h>

#include "ctl/util/error.h"

/* An array is full when its count is zero or a power of two, so it needs no capacity. */
static inline void *with_room(void *items, size_t count, size_t size)
{
	return count & (count - 1) ? items : must(reallocarray(items, 2 * count ?: 1, size));
}

/* Grows an array that started as NULL, and points to its new last entry. */
#define APPEND(items, count) \
	((items) = with_room(items, count, sizeof(*(items))), &(items)[(count)++])

#endif /* FORKSAFE_CTL_UTIL_ARRAY_H */
