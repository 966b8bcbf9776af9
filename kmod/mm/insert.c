// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts a snapshot's pages into a child's page tables. The caller inserts one page of each
 * batch. That sets VM_MIXEDMAP and allocates every page table, in the job's cgroup. The
 * rest takes only page table locks, so workers share it, under the caller's mmap lock.
 */
#include <linux/sched/signal.h>

#include "base/counters.h"
#include "base/parallel.h"
#include "mm/capture.h"
#include "mm/insert.h"

struct insertion {
	struct vm_area_struct *vma;
	struct page **pages;
	int err;
};

/* Batches are aligned in the address space, so that none spans two page tables. */
static unsigned long batch_skew(const struct vm_area_struct *vma)
{
	BUILD_BUG_ON(PTRS_PER_PTE % BATCH_PAGES);
	return (vma->vm_start >> PAGE_SHIFT) % BATCH_PAGES;
}

/* Returns the index of the first page in @batch that is not NULL, or else *@end. */
static unsigned long first_in_batch(const struct insertion *insertion, unsigned long batch,
				    unsigned long *end)
{
	unsigned long skew = batch_skew(insertion->vma), i = max(batch * BATCH_PAGES, skew) - skew;

	*end = min((batch + 1) * BATCH_PAGES - skew, vma_pages(insertion->vma));
	while (i < *end && !insertion->pages[i])
		i++;
	return i;
}

static void insert_run(struct insertion *insertion, unsigned long first, unsigned long count)
{
	struct vm_area_struct *vma = insertion->vma;
	unsigned long left = count;
	int err;

	err = vm_insert_pages(vma, vma->vm_start + (first << PAGE_SHIFT), insertion->pages + first,
			      &left);
	if (err)
		WRITE_ONCE(insertion->err, err);
	else
		forksafe_count(FORKSAFE_COUNTER_PAGES_MAPPED, count);
}

static void insert_rest_of_batch(unsigned long batch, void *data)
{
	struct insertion *insertion = data;
	unsigned long end, i, count;

	for (i = first_in_batch(insertion, batch, &end) + 1; i < end; i += count + 1) {
		for (count = 0; i + count < end && insertion->pages[i + count]; count++)
			;
		if (count)
			insert_run(insertion, i, count);
	}
}

/*
 * @pages has an entry for each page of @vma. That must be private, which makes the pages
 * read-only. It must have been empty since before anyone could fault on it, because
 * vm_insert_pages() does not expect a huge PMD. The caller holds the mmap write lock.
 */
int forksafe_insert_pages(struct vm_area_struct *vma, struct page **pages)
{
	unsigned long batches = DIV_ROUND_UP(batch_skew(vma) + vma_pages(vma), BATCH_PAGES);
	struct insertion insertion = { .vma = vma, .pages = pages };
	unsigned long batch, first, end;

	for (batch = 0; batch < batches && !insertion.err; batch++) {
		if (fatal_signal_pending(current))
			return -EINTR;
		first = first_in_batch(&insertion, batch, &end);
		if (first < end)
			insert_run(&insertion, first, 1);
		cond_resched();
	}
	if (!insertion.err)
		forksafe_parallel_for(batches, insert_rest_of_batch, &insertion);
	return insertion.err;
}
