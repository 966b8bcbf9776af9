/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_SWAP_H
#define SELFTESTS_SWAP_H

#include <stddef.h>

/* Swap space of at least @bytes, on RAM disks. For a disposable node. */
void swap_on(size_t bytes);
void swap_off(void);

#endif /* SELFTESTS_SWAP_H */
