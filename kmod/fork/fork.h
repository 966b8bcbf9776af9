/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_FORK_H
#define FORKSAFE_FORK_H

#include "mm/mm.h"

bool forksafe_fork_has_work(void);
bool forksafe_fork_begin(unsigned long start, unsigned long end,
			 struct forksafe_mm_policy mm_policy);
struct forksafe_mm *forksafe_fork_complete(struct mm_struct *child, unsigned long end,
					   struct forksafe_mm_policy mm_policy);
void forksafe_fork_aborted(void);
void forksafe_fork_child_get(struct forksafe_mm *parent);
void forksafe_fork_child_put(struct forksafe_mm *parent);

#endif /* FORKSAFE_FORK_H */
