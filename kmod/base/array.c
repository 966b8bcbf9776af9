// SPDX-License-Identifier: GPL-2.0-only
/* Copies arrays to user space, whose entries may be shorter or longer than ours. */
#include <linux/uaccess.h>

#include "base/array.h"

int forksafe_array_check(const struct forksafe_array *array)
{
	return array->entry_size && array->entry_size <= PAGE_SIZE ? 0 : -EINVAL;
}

/* Copies out as many of @count entries as fit. It can fault, so the caller holds no lock. */
int forksafe_array_fill(struct forksafe_array *array, const void *entries, size_t entry_size,
			u32 count)
{
	size_t common = min_t(size_t, entry_size, array->entry_size);
	void __user *to = u64_to_user_ptr(array->entries);
	u32 i;

	array->count = min(array->count, count);
	for (i = 0; i < array->count; i++) {
		if (copy_to_user(to, entries + i * entry_size, common) ||
		    clear_user(to + common, array->entry_size - common))
			return -EFAULT;
		to += array->entry_size;
	}
	return 0;
}
