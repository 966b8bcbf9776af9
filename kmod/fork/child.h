/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CHILD_H
#define FORKSAFE_CHILD_H

#include "base/hook.h"

struct forksafe_holes;
struct forksafe_snapshot;
struct mm_struct;

extern struct forksafe_hook forksafe_fork_hook, forksafe_child_hook;

int forksafe_child_prepare(struct mm_struct *mm, struct forksafe_snapshot *snapshot,
			   struct list_head *unmaps, struct forksafe_holes *holes, int err);
void forksafe_child_abandon(struct mm_struct *mm);

#endif /* FORKSAFE_CHILD_H */
