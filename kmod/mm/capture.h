/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CAPTURE_H
#define FORKSAFE_CAPTURE_H

#include <linux/atomic.h>
#include <linux/types.h>

/* This is one step of a worker, and the most that is done without a chance to reschedule. */
#define BATCH_PAGES 512UL

struct page;
struct vm_area_struct;

/**
 * struct forksafe_allowance - the memory that one snapshot may take
 * @pages: how many more pages may be copied. Each CPU can overshoot by a batch
 * @may_oom: a copy may call the OOM killer
 */
struct forksafe_allowance {
	atomic_long_t pages;
	bool may_oom;
};

/**
 * struct forksafe_chunk - consecutive pages to capture
 * @address: of the first
 * @count: how many; a capture may lower it
 * @pages: zeroed at first; gets a reference to each copy, or NULL for zeroes
 * @earlier: copies from an earlier fork, to reuse if they are equal; or NULL
 * @owns_earlier: the references in @earlier may be moved out of it, or dropped
 * @allowance: for the new copies
 * @nr_held: out, how many of @pages are not NULL, also after a failure
 * @bad_address: out, after -EHWPOISON, that of the page which could not be read
 */
struct forksafe_chunk {
	unsigned long address;
	unsigned long count;
	struct page **pages;
	struct page **earlier;
	bool owns_earlier;
	struct forksafe_allowance *allowance;
	unsigned long nr_held;
	unsigned long bad_address;
};

int forksafe_capture(struct vm_area_struct *vma, struct forksafe_chunk *chunk);

#endif /* FORKSAFE_CAPTURE_H */
