/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_REMAP_H
#define FORKSAFE_REMAP_H

#include <linux/types.h>

struct forksafe_snapshot;

/* This is a range that a child must unmap before it starts. */
struct forksafe_child_unmap {
	struct list_head node;
	unsigned long start;
	unsigned long end;
};

bool forksafe_remap_needed(struct forksafe_snapshot *snapshot);
int forksafe_remap(struct forksafe_snapshot *snapshot);
int forksafe_child_unmaps_apply(const struct list_head *unmaps);
void forksafe_child_unmaps_free(struct list_head *unmaps);
void forksafe_unmap_anchors(void);

#endif /* FORKSAFE_REMAP_H */
