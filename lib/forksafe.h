/* SPDX-License-Identifier: MIT */
/*
 * libforksafe: for a verbs stack to call in place of madvise(MADV_DONTFORK).
 * The functions are thread-safe and leave errno alone. See forksafe_mark(3).
 */
#ifndef FORKSAFE_H
#define FORKSAFE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Returns 1 if fork() is safe for this process's pinned memory, or else 0. The
 * answer holds until the process calls exec, and for its children until they do.
 */
int forksafe_is_protected(void);

/*
 * Marks a range as fork-pinned; call it before the range is registered. Returns
 * 0, or a negative errno value, and then nothing is marked:
 *
 * -ENODEV      the module is not loaded
 * -EACCES      /dev/forksafe is closed to this user
 * -EOPNOTSUPP  the policy is "off" or "observe"
 * -EINVAL      the range is empty
 * -EOVERFLOW   the range wraps around
 * -ENXIO       part of the range is not mapped
 * -ENOSPC      the process has too many marks
 * -ERANGE      module 0.2.0 cannot protect hugetlb memory at that address
 * -ENOMEM      out of memory
 */
int forksafe_mark(const void *address, size_t length);

/*
 * Undoes one forksafe_mark() of the same address and length, even if the range
 * has been unmapped since. Returns 0, -ENOENT if there is no such mark, or one
 * of the first five errors above.
 */
int forksafe_unmark(const void *address, size_t length);

#ifdef __cplusplus
}
#endif

#endif /* FORKSAFE_H */
