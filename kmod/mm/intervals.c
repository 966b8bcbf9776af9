// SPDX-License-Identifier: GPL-2.0-only
/*
 * An interval tree of byte ranges, which may overlap, and out of which pages can be cut.
 * The caller serialises all calls. They may reschedule, but never enter reclaim.
 */
#include <linux/slab.h>

#include "forksafe.h"
#include "mm/intervals.h"

#define MAX_INTERVALS (2 * FORKSAFE_MAX_MARKS)

static unsigned long size_of_pages(unsigned long start, unsigned long end)
{
	return PAGE_ALIGN(end) - (start & PAGE_MASK);
}

static void link_interval(struct forksafe_intervals *tree, struct forksafe_interval_group *group,
			  struct forksafe_interval *interval, unsigned long start,
			  unsigned long end)
{
	interval->group = group;
	interval->node.start = start;
	interval->node.last = end - 1;
	interval_tree_insert(&interval->node, &tree->root);
	list_add(&interval->sibling, &group->intervals);
	tree->count++;
}

static void unlink_interval(struct forksafe_intervals *tree, struct forksafe_interval *interval)
{
	interval_tree_remove(&interval->node, &tree->root);
	list_del(&interval->sibling);
	tree->count--;
}

static void free_interval(struct forksafe_interval *interval)
{
	if (interval != &interval->group->first)
		kfree(interval);
}

void forksafe_intervals_insert(struct forksafe_intervals *tree,
			       struct forksafe_interval_group *group, unsigned long start,
			       unsigned long end)
{
	INIT_LIST_HEAD(&group->intervals);
	link_interval(tree, group, &group->first, start, end);
}

void forksafe_intervals_remove(struct forksafe_intervals *tree,
			       struct forksafe_interval_group *group)
{
	struct forksafe_interval *interval, *next;

	list_for_each_entry_safe(interval, next, &group->intervals, sibling) {
		unlink_interval(tree, interval);
		free_interval(interval);
	}
}

/*
 * Cuts @range out of the first interval that overlaps it. Returns that interval's group,
 * with the size of the pages that it has lost in @lost, or NULL if none overlaps.
 */
struct forksafe_interval_group *forksafe_intervals_cut_first(struct forksafe_intervals *tree,
							     struct forksafe_page_range range,
							     unsigned long *lost)
{
	struct forksafe_interval_group *group;
	struct interval_tree_node *node;
	struct forksafe_interval *spare;
	unsigned long start, end;

	node = interval_tree_iter_first(&tree->root, range.start, range.end - 1);
	if (!node)
		return NULL;
	spare = container_of(node, struct forksafe_interval, node);
	group = spare->group;
	start = node->start;
	end = node->last + 1;
	*lost = size_of_pages(start, end);

	unlink_interval(tree, spare);
	if (start < range.start) {
		link_interval(tree, group, spare, start, range.start);
		*lost -= size_of_pages(start, range.start);
		spare = NULL;
	}
	/* If this fails, the upper part is lost too. A child then gets the kernel's copy of it. */
	if (end > range.end && !spare && tree->count < MAX_INTERVALS)
		spare = kmalloc(sizeof(*spare), GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
	if (end > range.end && spare) {
		link_interval(tree, group, spare, range.end, end);
		*lost -= size_of_pages(range.end, end);
	} else if (spare) {
		free_interval(spare);
	}
	return group;
}

static struct forksafe_page_range pages_of(const struct interval_tree_node *node,
					   unsigned long page_size, enum forksafe_rounding rounding)
{
	unsigned long start = node->start, end = node->last + 1;

	if (rounding == FORKSAFE_TOUCHED_PAGES)
		return (struct forksafe_page_range){ ALIGN_DOWN(start, page_size),
						     ALIGN(end, page_size) };
	return (struct forksafe_page_range){ ALIGN(start, page_size), ALIGN_DOWN(end, page_size) };
}

/*
 * Narrows @range, whose bounds are multiples of @page_size, to the first unbroken
 * range of pages in it that the intervals cover. Returns false if there is none.
 */
bool forksafe_intervals_first_range(struct forksafe_intervals *tree, unsigned long page_size,
				    enum forksafe_rounding rounding,
				    struct forksafe_page_range *range)
{
	const struct forksafe_page_range bounds = *range;
	struct forksafe_page_range pages;
	struct interval_tree_node *node;
	bool found = false;

	for (node = interval_tree_iter_first(&tree->root, bounds.start, bounds.end - 1); node;
	     node = interval_tree_iter_next(node, bounds.start, bounds.end - 1)) {
		/* Nodes come in order of their start, which rounding moves by less than a page. */
		if (found && (ALIGN_DOWN(node->start, page_size) > range->end ||
			      (range->start == bounds.start && range->end == bounds.end)))
			break;
		cond_resched();

		pages = pages_of(node, page_size, rounding);
		pages.start = max(pages.start, bounds.start);
		pages.end = min(pages.end, bounds.end);
		if (pages.start >= pages.end || (found && pages.start > range->end))
			continue;
		range->start = found ? min(range->start, pages.start) : pages.start;
		range->end = found ? max(range->end, pages.end) : pages.end;
		found = true;
	}
	return found;
}
