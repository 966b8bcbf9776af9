/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_ATFORK_H
#define FORKSAFE_LIB_ATFORK_H

#include <stdbool.h>

/* Whether VMAs were split for the fork of this process, or of an ancestor. */
bool atfork_left_pieces(void);

#endif /* FORKSAFE_LIB_ATFORK_H */
