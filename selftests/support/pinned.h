/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_PINNED_H
#define SELFTESTS_PINNED_H

#include <stdbool.h>
#include <stddef.h>

/* The tests set JOB_CHECKS_MARKS, except for a run on the stock stack. */
bool checks_marks(void);
/* VmPin, the kernel's own count. */
size_t pinned_bytes(void);
/* The sum over this process's marks that overlap a range, of their pages still mapped. */
size_t marked_bytes(const void *start, size_t length);
/* Exits unless the range is registered: a stack may pin only bounce buffers of its own. */
void require_pinned(const void *start, size_t length);

#endif /* SELFTESTS_PINNED_H */
