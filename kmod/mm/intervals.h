/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_INTERVALS_H
#define FORKSAFE_INTERVALS_H

#include <linux/interval_tree.h>

#include "base/vma.h"

/* A node holds the exact first and last byte, so that a query can round either way. */
struct forksafe_interval {
	struct interval_tree_node node;
	struct list_head sibling;
	struct forksafe_interval_group *group;
};

/* One inserted range. It starts as @first alone, and each cut in its middle adds a node. */
struct forksafe_interval_group {
	struct list_head intervals;
	struct forksafe_interval first;
};

struct forksafe_intervals {
	struct rb_root_cached root;
	unsigned int count;
};

/* This says which pages a query counts. */
enum forksafe_rounding {
	FORKSAFE_TOUCHED_PAGES, /* those with any byte in an interval */
	FORKSAFE_WHOLE_PAGES, /* those with every byte in one interval */
};

void forksafe_intervals_insert(struct forksafe_intervals *tree,
			       struct forksafe_interval_group *group, unsigned long start,
			       unsigned long end);
void forksafe_intervals_remove(struct forksafe_intervals *tree,
			       struct forksafe_interval_group *group);
struct forksafe_interval_group *forksafe_intervals_cut_first(struct forksafe_intervals *tree,
							     struct forksafe_page_range range,
							     unsigned long *lost);
bool forksafe_intervals_first_range(struct forksafe_intervals *tree, unsigned long page_size,
				    enum forksafe_rounding rounding,
				    struct forksafe_page_range *range);

#endif /* FORKSAFE_INTERVALS_H */
