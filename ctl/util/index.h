/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_INDEX_H
#define FORKSAFE_CTL_UTIL_INDEX_H

#include <stddef.h>

#include "ctl/util/error.h"

/* A map from text to pointers. Start from all zeroes. */
struct index {
	void *tree;
	size_t count;
};

/* Returns the place of the key's pointer. A new key is added, with a NULL pointer. */
void **index_slot(struct index *index, const char *key_format, ...) PRINTF_LIKE(2);
void index_free(struct index *index);

#endif /* FORKSAFE_CTL_UTIL_INDEX_H */
