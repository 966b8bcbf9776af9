// SPDX-License-Identifier: GPL-2.0-only
/*
 * The marks of one address space.
 *
 * Registration caches deregister late: a buffer is freed, a new one is mapped
 * and registered at the same address, and only then does the old unmark come.
 * So an unmap takes away a mark's pieces, but the mark stays to absorb its own
 * unmark.
 */
#include <linux/interval_tree.h>
#include <linux/slab.h>

#include "mm/marks.h"

/* A full cgroup refuses the mark, rather than kill the job. */
#define GFP_REFUSABLE (GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

static struct forksafe_mark *to_mark(struct rb_node *node)
{
	return rb_entry_safe(node, struct forksafe_mark, node);
}

static bool precedes(const struct forksafe_mark_entry *a, const struct forksafe_mark_entry *b)
{
	if (a->address != b->address)
		return a->address < b->address;
	if (a->length != b->length)
		return a->length < b->length;
	return a->serial < b->serial;
}

static struct forksafe_mark *first_after(struct forksafe_marks *marks,
					 const struct forksafe_mark_entry *key)
{
	struct rb_node *node = marks->by_range.rb_node;
	struct forksafe_mark *found = NULL;

	while (node) {
		if (precedes(key, &to_mark(node)->entry)) {
			found = to_mark(node);
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	return found;
}

static void link_mark(struct forksafe_marks *marks, struct forksafe_mark *mark)
{
	struct rb_node **link = &marks->by_range.rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		link = precedes(&mark->entry, &to_mark(parent)->entry) ? &parent->rb_left :
									 &parent->rb_right;
	}
	rb_link_node(&mark->node, parent, link);
	rb_insert_color(&mark->node, &marks->by_range);
}

static void link_piece(struct forksafe_marks *marks, struct forksafe_mark *mark,
		       struct forksafe_piece *piece, unsigned long start, unsigned long end)
{
	piece->mark = mark;
	piece->pages.start = start;
	piece->pages.last = end - 1;
	interval_tree_insert(&piece->pages, &marks->pieces);
	list_add(&piece->sibling, &mark->pieces);
	marks->nr_pieces++;
}

static void unlink_piece(struct forksafe_marks *marks, struct forksafe_piece *piece)
{
	interval_tree_remove(&piece->pages, &marks->pieces);
	list_del(&piece->sibling);
	marks->nr_pieces--;
}

static void free_piece(struct forksafe_piece *piece)
{
	if (piece != &piece->mark->first)
		kfree(piece);
}

static void destroy_mark(struct forksafe_marks *marks, struct forksafe_mark *mark)
{
	struct forksafe_piece *piece, *next;

	list_for_each_entry_safe(piece, next, &mark->pieces, sibling) {
		unlink_piece(marks, piece);
		free_piece(piece);
	}
	rb_erase(&mark->node, &marks->by_range);
	forksafe_inbox_free(&marks->inbox, mark);
}

static void destroy_all(struct forksafe_marks *marks, struct list_head *revoked)
{
	struct forksafe_mark *mark;

	while ((mark = forksafe_inbox_first(&marks->inbox, revoked))) {
		destroy_mark(marks, mark);
		cond_resched();
	}
}

static void cut_piece(struct forksafe_marks *marks, struct forksafe_piece *piece,
		      unsigned long start, unsigned long end)
{
	unsigned long piece_start = piece->pages.start, piece_end = piece->pages.last + 1;
	struct forksafe_mark *mark = piece->mark;
	unsigned long lost = piece_end - piece_start;
	struct forksafe_piece *spare = piece;

	unlink_piece(marks, piece);
	if (piece_start < start) {
		link_piece(marks, mark, piece, piece_start, start);
		lost -= start - piece_start;
		spare = NULL;
	}
	/* If this fails the rest is unmarked: it is still exact, but not shared. */
	if (piece_end > end && !spare && marks->nr_pieces < 2 * FORKSAFE_MAX_MARKS)
		spare = kmalloc(sizeof(*spare), GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
	if (piece_end > end && spare) {
		link_piece(marks, mark, spare, end, piece_end);
		lost -= piece_end - end;
	} else if (spare) {
		free_piece(spare);
	}
	forksafe_inbox_shrink(&marks->inbox, mark, lost);
}

static bool all_marked(struct forksafe_marks *marks, struct forksafe_run run)
{
	struct interval_tree_node *node;

	while (run.start < run.end) {
		node = interval_tree_iter_first(&marks->pieces, run.start, run.start);
		if (!node)
			return false;
		run.start = node->last + 1;
		cond_resched();
	}
	return true;
}

static void apply_unmap(struct forksafe_marks *marks, const struct forksafe_unmap *unmap)
{
	unsigned long start = unmap->pages.start, end = unmap->pages.end;
	struct interval_tree_node *node;

	if (unmap->moved.end && all_marked(marks, unmap->moved))
		marks->moved = unmap->moved.start;
	while ((node = interval_tree_iter_first(&marks->pieces, start, end - 1))) {
		cut_piece(marks, container_of(node, struct forksafe_piece, pages), start, end);
		cond_resched();
	}
}

/* Takes the lock, and brings the trees up to date. */
static void lock_marks(struct forksafe_marks *marks)
{
	struct forksafe_inbox *inbox = &marks->inbox;
	struct forksafe_unmap *unmap;
	struct forksafe_mark *mark;

	mutex_lock(&marks->lock);
	if (!marks->frozen)
		destroy_all(marks, &inbox->departures);
	while (!list_empty(&inbox->arrivals) || !list_empty(&inbox->unmaps)) {
		mark = forksafe_inbox_take_arrival(inbox);
		if (mark) {
			link_mark(marks, mark);
			link_piece(marks, mark, &mark->first, mark->entry.address & PAGE_MASK,
				   PAGE_ALIGN(mark->entry.address + mark->entry.length));
		}
		unmap = mark ? NULL : forksafe_inbox_take_unmap(inbox);
		if (unmap)
			apply_unmap(marks, unmap);
		kfree(unmap);
		cond_resched();
	}
}

/* Returns whether to call forksafe_marks_catch_up(): once for many unmaps in a row. */
bool forksafe_marks_unmapped(struct forksafe_marks *marks, struct forksafe_run pages,
			     struct forksafe_run moved)
{
	const struct forksafe_unmap unmap = { .pages = pages, .moved = moved };
	int waiting;

	if (pages.start >= pages.end || !READ_ONCE(marks->inbox.nr_marks))
		return false;
	waiting = forksafe_inbox_post_unmap(&marks->inbox, &unmap);
	if (waiting < 0) {
		lock_marks(marks);
		apply_unmap(marks, &unmap);
		mutex_unlock(&marks->lock);
	}
	return waiting == 1 || (moved.end && pages.start <= moved.start && moved.start < pages.end);
}

/* Tells, once, whether marked pages alone were @moved from there. */
bool forksafe_marks_catch_up(struct forksafe_marks *marks, unsigned long moved)
{
	bool matches;

	lock_marks(marks);
	matches = moved && marks->moved == moved;
	if (matches)
		marks->moved = 0;
	mutex_unlock(&marks->lock);
	return matches;
}

void forksafe_marks_init(struct forksafe_marks *marks)
{
	mutex_init(&marks->lock);
	marks->by_range = RB_ROOT;
	marks->pieces = RB_ROOT_CACHED;
	forksafe_inbox_init(&marks->inbox);
}

/* Frees all but the marks of registrations that are still to be released. */
void forksafe_marks_clear(struct forksafe_marks *marks)
{
	struct rb_node *node;

	lock_marks(marks);
	apply_unmap(marks, &(struct forksafe_unmap){ .pages.end = ULONG_MAX });
	for (node = rb_first(&marks->by_range); node; node = rb_next(node)) {
		if (to_mark(node)->entry.source == FORKSAFE_SOURCE_PROGRAM &&
		    !to_mark(node)->revoked)
			forksafe_inbox_revoke(&marks->inbox, to_mark(node), false);
		cond_resched();
	}
	destroy_all(marks, &marks->inbox.departures);
	destroy_all(marks, &marks->inbox.orphans);
	mutex_unlock(&marks->lock);
}

/* So that what a fork found marked at its start is still marked at its end. */
void forksafe_marks_freeze(struct forksafe_marks *marks, bool frozen)
{
	lock_marks(marks);
	marks->frozen = frozen;
	mutex_unlock(&marks->lock);
}

/* The caller holds the mmap lock, under which it found the range mapped. */
int forksafe_marks_add(struct forksafe_marks *marks, unsigned long address, unsigned long length)
{
	struct forksafe_mark *mark = kmalloc(sizeof(*mark), GFP_REFUSABLE);
	int err;

	if (!mark)
		return -ENOMEM;
	forksafe_mark_init(mark, address, length, FORKSAFE_SOURCE_PROGRAM);
	/* The lock only makes room, by freeing what has been unmarked. */
	lock_marks(marks);
	err = forksafe_inbox_post(&marks->inbox, mark);
	mutex_unlock(&marks->lock);
	if (err)
		kfree(mark);
	return err;
}

/* Of equal marks the oldest goes: it has lost every page that the others have. */
int forksafe_marks_remove(struct forksafe_marks *marks, unsigned long address, unsigned long length)
{
	const struct forksafe_mark_entry key = { .address = address, .length = length };
	struct forksafe_mark *mark;
	int err = -ENOENT;

	lock_marks(marks);
	for (mark = first_after(marks, &key);
	     mark && mark->entry.address == address && mark->entry.length == length;
	     mark = to_mark(rb_next(&mark->node))) {
		if (mark->entry.source == FORKSAFE_SOURCE_PROGRAM && !mark->revoked) {
			forksafe_inbox_revoke(&marks->inbox, mark, false);
			err = 0;
			break;
		}
		cond_resched();
	}
	mutex_unlock(&marks->lock);
	return err;
}

static struct forksafe_run pages_of(const struct forksafe_piece *piece, unsigned long page_size,
				    enum forksafe_rounding rounding)
{
	unsigned long start = piece->pages.start, end = piece->pages.last + 1;
	const struct forksafe_mark_entry *mark = &piece->mark->entry;

	if (rounding == FORKSAFE_TOUCHED_PAGES)
		return (struct forksafe_run){ ALIGN_DOWN(start, page_size), ALIGN(end, page_size) };

	start = max_t(unsigned long, start, mark->address);
	end = min_t(unsigned long, end, mark->address + mark->length);
	return (struct forksafe_run){ ALIGN(start, page_size), ALIGN_DOWN(end, page_size) };
}

/*
 * Narrows @run, whose bounds are multiples of @page_size, to the first unbroken
 * run of marked pages in it. Returns false if there is none.
 */
bool forksafe_marks_first_run(struct forksafe_marks *marks, unsigned long page_size,
			      enum forksafe_rounding rounding, struct forksafe_run *run)
{
	const struct forksafe_run bounds = *run;
	struct interval_tree_node *node;
	struct forksafe_run pages;
	bool found = false;

	lock_marks(marks);
	for (node = interval_tree_iter_first(&marks->pieces, bounds.start, bounds.end - 1); node;
	     node = interval_tree_iter_next(node, bounds.start, bounds.end - 1)) {
		/* Pieces come by their start, which rounding moves by less than a page. */
		if (found && (ALIGN_DOWN(node->start, page_size) > run->end ||
			      (run->start == bounds.start && run->end == bounds.end)))
			break;
		cond_resched();

		pages = pages_of(container_of(node, struct forksafe_piece, pages), page_size,
				 rounding);
		pages.start = max(pages.start, bounds.start);
		pages.end = min(pages.end, bounds.end);
		if (pages.start >= pages.end || (found && pages.start > run->end))
			continue;
		run->start = found ? min(run->start, pages.start) : pages.start;
		run->end = found ? max(run->end, pages.end) : pages.end;
		found = true;
	}
	mutex_unlock(&marks->lock);
	return found;
}

/* The size of the pages from @start to @end that have any byte in a mark. */
unsigned long forksafe_marks_bytes(struct forksafe_marks *marks, unsigned long page_size,
				   unsigned long start, unsigned long end)
{
	struct forksafe_run run = { start, end };
	unsigned long bytes = 0;

	while (run.start < end &&
	       forksafe_marks_first_run(marks, page_size, FORKSAFE_TOUCHED_PAGES, &run)) {
		bytes += run.end - run.start;
		run = (struct forksafe_run){ run.end, end };
	}
	return bytes;
}

/* The pages that the oldest orphan started with. This and its drop need the mmap write lock. */
bool forksafe_marks_first_orphan(struct forksafe_marks *marks, struct forksafe_run *run)
{
	struct forksafe_mark *mark;

	lock_marks(marks);
	mark = forksafe_inbox_first(&marks->inbox, &marks->inbox.orphans);
	if (mark) {
		run->start = mark->entry.address & PAGE_MASK;
		run->end = PAGE_ALIGN(mark->entry.address + mark->entry.length);
	}
	mutex_unlock(&marks->lock);
	return mark;
}

void forksafe_marks_drop_orphan(struct forksafe_marks *marks)
{
	mutex_lock(&marks->lock);
	destroy_mark(marks, forksafe_inbox_first(&marks->inbox, &marks->inbox.orphans));
	mutex_unlock(&marks->lock);
}

u32 forksafe_marks_list(struct forksafe_marks *marks, const struct forksafe_mark_entry *after,
			struct forksafe_mark_entry *entries, u32 capacity)
{
	struct forksafe_mark *mark;
	u32 count = 0;

	lock_marks(marks);
	for (mark = first_after(marks, after); mark && count < capacity;
	     mark = to_mark(rb_next(&mark->node))) {
		if (mark->entry.pinned_bytes && !READ_ONCE(mark->revoked))
			entries[count++] = mark->entry;
		cond_resched();
	}
	mutex_unlock(&marks->lock);
	return count;
}
