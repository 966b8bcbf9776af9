/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_INBOX_H
#define FORKSAFE_INBOX_H

#include <linux/interval_tree.h>
#include <linux/spinlock.h>

#include "forksafe.h"

/* Only an atomic charge succeeds without waiting in a cgroup that its page cache has filled. */
#define FORKSAFE_GFP_NOTE (GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN)

/* Whole pages from @start up to, but not including, @end. */
struct forksafe_run {
	unsigned long start;
	unsigned long end;
};

/* Pages of a mark that are still mapped. */
struct forksafe_piece {
	struct interval_tree_node pages;
	struct list_head sibling;
	struct forksafe_mark *mark;
};

/**
 * struct forksafe_mark - one range, as it was marked or registered
 * @node: in the tree of marks, once it is admitted
 * @entry: its pinned_bytes change under the inbox's lock
 * @pieces: of &struct forksafe_piece
 * @first: the piece that it starts with
 * @queue: in one of the inbox's lists, or in none
 * @admitted: it has left the arrivals
 * @revoked: it has ended, and is no longer counted or listed
 * @orphan: it ended unknown to libibverbs, and keeps its pieces until the next fork
 */
struct forksafe_mark {
	struct rb_node node;
	struct forksafe_mark_entry entry;
	struct list_head pieces;
	struct forksafe_piece first;
	struct list_head queue;
	bool admitted;
	bool revoked;
	bool orphan;
};

/**
 * struct forksafe_unmap - pages to take out of the marks
 * @node: in the inbox
 * @pages: which
 * @moved: what an mremap() is moving; or empty
 * @serial: of the last mark before it
 */
struct forksafe_unmap {
	struct list_head node;
	struct forksafe_run pages;
	struct forksafe_run moved;
	u64 serial;
};

/**
 * struct forksafe_inbox - where marks begin and end, for callers that cannot sleep
 * @lock: innermost; guards the rest
 * @arrivals: marks that have yet to be put in the tree
 * @departures: marks that have yet to be taken out of it
 * @orphans: likewise, but they wait for a fork
 * @unmaps: of &struct forksafe_unmap
 * @nr_unmaps: their number
 * @nr_marks: all that have been posted and not freed
 * @nr_live: those that are not revoked and still have pages
 * @nr_orphans: here or among @arrivals
 * @last_serial: of the newest mark
 */
struct forksafe_inbox {
	spinlock_t lock; /* see above */
	struct list_head arrivals;
	struct list_head departures;
	struct list_head orphans;
	struct list_head unmaps;
	unsigned int nr_unmaps;
	unsigned int nr_marks;
	unsigned int nr_live;
	unsigned int nr_orphans;
	u64 last_serial;
};

void forksafe_mark_init(struct forksafe_mark *mark, unsigned long address, unsigned long length,
			enum forksafe_source source);
void forksafe_inbox_init(struct forksafe_inbox *inbox);
int forksafe_inbox_post(struct forksafe_inbox *inbox, struct forksafe_mark *mark);
void forksafe_inbox_revoke(struct forksafe_inbox *inbox, struct forksafe_mark *mark, bool orphan);
int forksafe_inbox_post_unmap(struct forksafe_inbox *inbox, const struct forksafe_unmap *unmap);

/* For the tree's keeper, under its lock. The first two give theirs in the order of posting. */
struct forksafe_unmap *forksafe_inbox_take_unmap(struct forksafe_inbox *inbox);
struct forksafe_mark *forksafe_inbox_take_arrival(struct forksafe_inbox *inbox);
struct forksafe_mark *forksafe_inbox_first(struct forksafe_inbox *inbox, struct list_head *list);
void forksafe_inbox_shrink(struct forksafe_inbox *inbox, struct forksafe_mark *mark,
			   unsigned long bytes);
void forksafe_inbox_free(struct forksafe_inbox *inbox, struct forksafe_mark *mark);

#endif /* FORKSAFE_INBOX_H */
