/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CAPTURE_H
#define FORKSAFE_CAPTURE_H

#include <linux/types.h>

/* One step of a helper, and the most that is done without a chance to reschedule. */
#define BATCH_PAGES 512UL

struct page;
struct vm_area_struct;

/**
 * struct forksafe_chunk - consecutive pages to capture
 * @address: of the first
 * @count: how many; a capture may lower it
 * @pages: zeroed at first; gets a reference to each copy, or NULL for zeroes
 * @earlier: copies from an earlier fork, to reuse if they are equal; or NULL
 * @may_take_earlier: a reused page's reference may be moved out of @earlier
 * @target: the child's VMA, to put the first pages in meanwhile; or NULL
 * @nr_mapped: out, how many of @pages that has dealt with
 * @nr_held: out, how many of @pages are not NULL, also after a failure
 */
struct forksafe_chunk {
	unsigned long address;
	unsigned long count;
	struct page **pages;
	struct page **earlier;
	bool may_take_earlier;
	struct vm_area_struct *target;
	unsigned long nr_mapped;
	unsigned long nr_held;
};

int forksafe_map_pages(struct vm_area_struct *vma, unsigned long address, struct page **pages,
		       unsigned long nr_pages);
int forksafe_capture(struct vm_area_struct *vma, struct forksafe_chunk *chunk);

#endif /* FORKSAFE_CAPTURE_H */
