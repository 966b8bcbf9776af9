/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_ARRAY_H
#define FORKSAFE_ARRAY_H

#include <linux/types.h>

#include "forksafe.h"

int forksafe_array_check(const struct forksafe_array *array);
int forksafe_array_fill(struct forksafe_array *array, const void *entries, size_t entry_size,
			u32 count);

#endif /* FORKSAFE_ARRAY_H */
