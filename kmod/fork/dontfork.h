/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_LIFT_H
#define FORKSAFE_LIFT_H

#include "mm/inbox.h"

struct forksafe_process;

/* A range that a child must unmap before it starts. */
struct forksafe_trim {
	struct list_head node;
	unsigned long start;
	unsigned long end;
};

/* These need the mmap write lock. */
void forksafe_lift(struct forksafe_process *process, unsigned long start, unsigned long end);
int forksafe_lift_restore(struct forksafe_process *process, struct list_head *trims);

struct forksafe_run forksafe_lift_moving(void);
void forksafe_lift_moved(void);
void forksafe_trims_free(struct list_head *trims);

#endif /* FORKSAFE_LIFT_H */
