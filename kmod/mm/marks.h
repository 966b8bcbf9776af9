/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_MARKS_H
#define FORKSAFE_MARKS_H

#include <linux/mutex.h>
#include <linux/rbtree.h>

#include "mm/inbox.h"

/**
 * struct forksafe_marks - the fork-pinned ranges of one address space
 * @lock: nests inside the mmap lock. The MMU notifier may take it, so nothing
 *	under it may enter reclaim or touch user memory
 * @by_range: every mark that awaits its unmark, as it was given
 * @pieces: the pages of those marks that are still mapped
 * @nr_pieces: the size of @pieces
 * @frozen: a fork is under way, and revoked marks stay until it is over
 * @moved: where the last mremap() that moved nothing but marked pages took them from
 * @inbox: what has yet to be done to the trees; it has a lock of its own
 */
struct forksafe_marks {
	struct mutex lock; /* guards the rest */
	struct rb_root by_range;
	struct rb_root_cached pieces;
	unsigned int nr_pieces;
	bool frozen;
	unsigned long moved;
	struct forksafe_inbox inbox;
};

/* Which pages count as marked. */
enum forksafe_rounding {
	FORKSAFE_TOUCHED_PAGES, /* with any byte in a mark */
	FORKSAFE_WHOLE_PAGES, /* with every byte in one mark */
};

static inline bool forksafe_marks_empty(const struct forksafe_marks *marks)
{
	return !READ_ONCE(marks->inbox.nr_live);
}

static inline bool forksafe_marks_have_orphans(const struct forksafe_marks *marks)
{
	return READ_ONCE(marks->inbox.nr_orphans);
}

void forksafe_marks_init(struct forksafe_marks *marks);
void forksafe_marks_clear(struct forksafe_marks *marks);
void forksafe_marks_freeze(struct forksafe_marks *marks, bool frozen);
int forksafe_marks_add(struct forksafe_marks *marks, unsigned long address, unsigned long length);
int forksafe_marks_remove(struct forksafe_marks *marks, unsigned long address,
			  unsigned long length);
bool forksafe_marks_unmapped(struct forksafe_marks *marks, struct forksafe_run pages,
			     struct forksafe_run moved);
bool forksafe_marks_catch_up(struct forksafe_marks *marks, unsigned long moved);
bool forksafe_marks_first_run(struct forksafe_marks *marks, unsigned long page_size,
			      enum forksafe_rounding rounding, struct forksafe_run *run);
unsigned long forksafe_marks_bytes(struct forksafe_marks *marks, unsigned long page_size,
				   unsigned long start, unsigned long end);
bool forksafe_marks_first_orphan(struct forksafe_marks *marks, struct forksafe_run *run);
void forksafe_marks_drop_orphan(struct forksafe_marks *marks);
u32 forksafe_marks_list(struct forksafe_marks *marks, const struct forksafe_mark_entry *after,
			struct forksafe_mark_entry *entries, u32 capacity);

#endif /* FORKSAFE_MARKS_H */
