/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_BIRTH_H
#define FORKSAFE_BIRTH_H

#include "base/hook.h"

struct forksafe_snapshot;
struct mm_struct;

extern struct forksafe_hook forksafe_fork_hook, forksafe_birth_hook;

int forksafe_birth_prepare(struct mm_struct *child, struct forksafe_snapshot *snapshot,
			   struct list_head *trims, int err);
bool forksafe_birth_can_refill(void);
void forksafe_birth_abandon(struct mm_struct *child);

#endif /* FORKSAFE_BIRTH_H */
