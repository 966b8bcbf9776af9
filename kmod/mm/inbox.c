// SPDX-License-Identifier: GPL-2.0-only
/*
 * The beginning and the end of a mark, and the gauges that follow them. Probes
 * cannot take the lock of the tree, so a mark waits here until someone needs it.
 * Most registrations are released before that, and never reach the tree.
 */
#include <linux/slab.h>

#include "base/counters.h"
#include "base/trace.h"
#include "mm/inbox.h"

/* So that a process that never forks keeps room for its live marks. */
#define MAX_ORPHANS (FORKSAFE_MAX_MARKS / 4)
#define MAX_UNMAPS 65536

/* @mark must be the start of an allocation, which is freed some time after it is revoked. */
void forksafe_mark_init(struct forksafe_mark *mark, unsigned long address, unsigned long length,
			enum forksafe_source source)
{
	mark->entry = (struct forksafe_mark_entry){
		.address = address,
		.length = length,
		.pinned_bytes = PAGE_ALIGN(address + length) - (address & PAGE_MASK),
		.source = source,
	};
	INIT_LIST_HEAD(&mark->pieces);
	mark->admitted = false;
	mark->revoked = false;
	mark->orphan = false;
}

void forksafe_inbox_init(struct forksafe_inbox *inbox)
{
	spin_lock_init(&inbox->lock);
	INIT_LIST_HEAD(&inbox->arrivals);
	INIT_LIST_HEAD(&inbox->departures);
	INIT_LIST_HEAD(&inbox->orphans);
	INIT_LIST_HEAD(&inbox->unmaps);
}

static void move_gauges(struct forksafe_inbox *inbox, int marks, long bytes)
{
	WRITE_ONCE(inbox->nr_live, inbox->nr_live + marks);
	forksafe_count(FORKSAFE_COUNTER_MARKS, marks);
	forksafe_count(FORKSAFE_COUNTER_MARKED_BYTES, bytes);
}

int forksafe_inbox_post(struct forksafe_inbox *inbox, struct forksafe_mark *mark)
{
	int err = -ENOSPC;

	spin_lock(&inbox->lock);
	if (inbox->nr_marks < FORKSAFE_MAX_MARKS) {
		inbox->nr_marks++;
		mark->entry.serial = ++inbox->last_serial;
		list_add_tail(&mark->queue, &inbox->arrivals);
		move_gauges(inbox, 1, mark->entry.pinned_bytes);
		forksafe_count(FORKSAFE_COUNTER_MARKS_MADE, 1);
		trace_forksafe_mark(&mark->entry);
		err = 0;
	}
	spin_unlock(&inbox->lock);
	return err;
}

static void free_mark(struct forksafe_inbox *inbox, struct forksafe_mark *mark)
{
	list_del(&mark->queue);
	inbox->nr_marks--;
	WRITE_ONCE(inbox->nr_orphans, inbox->nr_orphans - mark->orphan);
	kfree(mark);
}

/* Once for each mark that was posted. The caller must not use it again. */
void forksafe_inbox_revoke(struct forksafe_inbox *inbox, struct forksafe_mark *mark, bool orphan)
{
	spin_lock(&inbox->lock);
	trace_forksafe_unmark(&mark->entry);
	WRITE_ONCE(mark->revoked, true);
	mark->orphan = orphan && mark->entry.pinned_bytes && inbox->nr_orphans < MAX_ORPHANS;
	WRITE_ONCE(inbox->nr_orphans, inbox->nr_orphans + mark->orphan);
	move_gauges(inbox, -!!mark->entry.pinned_bytes, -mark->entry.pinned_bytes);

	if (mark->admitted)
		list_add_tail(&mark->queue, mark->orphan ? &inbox->orphans : &inbox->departures);
	else if (!mark->orphan)
		free_mark(inbox, mark);
	spin_unlock(&inbox->lock);
}

/* Returns how many are then waiting, or an error. */
int forksafe_inbox_post_unmap(struct forksafe_inbox *inbox, const struct forksafe_unmap *unmap)
{
	struct forksafe_unmap *copy = NULL;
	int waiting;

	if (READ_ONCE(inbox->nr_unmaps) < MAX_UNMAPS)
		copy = kmemdup(unmap, sizeof(*unmap), FORKSAFE_GFP_NOTE);
	if (!copy)
		return -ENOMEM;

	spin_lock(&inbox->lock);
	copy->serial = inbox->last_serial;
	list_add_tail(&copy->node, &inbox->unmaps);
	waiting = inbox->nr_unmaps + 1;
	WRITE_ONCE(inbox->nr_unmaps, waiting);
	spin_unlock(&inbox->lock);
	return waiting;
}

/* The first arrival, unless an unmap came before it. */
static struct forksafe_mark *due_arrival(struct forksafe_inbox *inbox)
{
	struct forksafe_unmap *unmap =
		list_first_entry_or_null(&inbox->unmaps, typeof(*unmap), node);
	struct forksafe_mark *mark =
		list_first_entry_or_null(&inbox->arrivals, typeof(*mark), queue);

	return mark && unmap && unmap->serial < mark->entry.serial ? NULL : mark;
}

/* The caller frees it. */
struct forksafe_unmap *forksafe_inbox_take_unmap(struct forksafe_inbox *inbox)
{
	struct forksafe_unmap *unmap = NULL;

	spin_lock(&inbox->lock);
	if (inbox->nr_unmaps && !due_arrival(inbox)) {
		unmap = list_first_entry(&inbox->unmaps, struct forksafe_unmap, node);
		list_del(&unmap->node);
		WRITE_ONCE(inbox->nr_unmaps, inbox->nr_unmaps - 1);
	}
	spin_unlock(&inbox->lock);
	return unmap;
}

struct forksafe_mark *forksafe_inbox_take_arrival(struct forksafe_inbox *inbox)
{
	struct forksafe_mark *mark;

	spin_lock(&inbox->lock);
	mark = due_arrival(inbox);
	if (mark) {
		mark->admitted = true;
		list_del_init(&mark->queue);
		if (mark->orphan)
			list_add_tail(&mark->queue, &inbox->orphans);
	}
	spin_unlock(&inbox->lock);
	return mark;
}

/* Of the departures or of the orphans. It stays there until it is freed. */
struct forksafe_mark *forksafe_inbox_first(struct forksafe_inbox *inbox, struct list_head *list)
{
	struct forksafe_mark *mark;

	if (list_empty(list))
		return NULL;

	spin_lock(&inbox->lock);
	mark = list_first_entry(list, struct forksafe_mark, queue);
	spin_unlock(&inbox->lock);
	return mark;
}

/* @bytes of its pages have been unmapped. */
void forksafe_inbox_shrink(struct forksafe_inbox *inbox, struct forksafe_mark *mark,
			   unsigned long bytes)
{
	spin_lock(&inbox->lock);
	mark->entry.pinned_bytes -= bytes;
	if (!mark->revoked)
		move_gauges(inbox, -!mark->entry.pinned_bytes, -bytes);
	spin_unlock(&inbox->lock);
}

/* For a revoked mark that has left the tree. */
void forksafe_inbox_free(struct forksafe_inbox *inbox, struct forksafe_mark *mark)
{
	spin_lock(&inbox->lock);
	free_mark(inbox, mark);
	spin_unlock(&inbox->lock);
}
