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

/* Where the pointer for a key is kept. That of a new key is NULL. */
void **index_slot(struct index *index, const char *key_format, ...) PRINTF_LIKE(2);
void index_free(struct index *index);

#endif /* FORKSAFE_CTL_UTIL_INDEX_H */
