/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_HISTORY_H
#define FORKSAFE_HISTORY_H

#include <linux/spinlock.h>

#include "forksafe.h"

#define FORKSAFE_HISTORY_SIZE 64

struct mm_struct;

/* A &struct forksafe_change, with the time at which it was made. */
struct forksafe_deed {
	unsigned long start;
	unsigned long end;
	u64 time_ns;
	enum forksafe_action action;
	pid_t tid;
};

/**
 * struct forksafe_history - what has become of an address space's mappings
 * @lock: guards @count and @recent; innermost
 * @count: how many changes have been noted
 * @recent: a ring of the last of them
 * @nr_holes: the size of @holes
 * @holes: what the forks that led to this process left out. One that has since been
 *	mapped and unmapped loses its action
 */
struct forksafe_history {
	spinlock_t lock; /* see above */
	unsigned long count;
	struct forksafe_deed recent[FORKSAFE_HISTORY_SIZE];
	unsigned int nr_holes;
	struct forksafe_deed holes[];
};

struct forksafe_deed forksafe_deed_now(unsigned long start, unsigned long end,
				       enum forksafe_action action);
void forksafe_history_start(const struct forksafe_deed *holes, unsigned int nr_holes);
struct forksafe_history *forksafe_history_of(const struct mm_struct *mm);
void forksafe_history_note(struct forksafe_history *history, unsigned long start, unsigned long end,
			   bool unmapped);
struct forksafe_change forksafe_history_find(const struct mm_struct *mm, unsigned long address);

#endif /* FORKSAFE_HISTORY_H */
