/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_FORK_H
#define FORKSAFE_FORK_H

#include "mm/mm.h"

bool forksafe_fork_begin(struct mm_struct *child, unsigned long start, unsigned long end,
			 struct forksafe_mm_policy mm_policy);
void forksafe_fork_complete(struct mm_struct *child, unsigned long end,
			    struct forksafe_mm_policy mm_policy);
void forksafe_fork_restore_from(struct forksafe_mm *fmm, unsigned long start);
void forksafe_fork_restore_soon(void);

#endif /* FORKSAFE_FORK_H */
