// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies a parent's pages for a snapshot. DMA sets no dirty bit, so only a compare shows
 * that a page has not changed since the last fork.
 *
 * The caller's CPUs first do all that they can without waiting for memory. The caller
 * then copies what is left, and reclaims or fails for it on its own account.
 */
#include <linux/highmem.h>
#include <linux/memcontrol.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/counters.h"
#include "base/parallel.h"
#include "base/vma.h"
#include "mm/capture.h"

#define CHUNK_BATCHES 32
#define CHUNK_PAGES (CHUNK_BATCHES * BATCH_PAGES)
/* A first copy takes its pages this many at a time, from the allocator and from the cgroup. */
#define PAGE_BATCH_ORDER PAGE_ALLOC_COSTLY_ORDER
/*
 * Past this many copies in a batch, nothing more is mapped early. The cgroup may fill
 * up, and then a failed fork must free its pages, and not ask for page tables.
 */
#define FEW_COPIES (BATCH_PAGES / 32)

/* Fail the child rather than have the OOM killer choose, perhaps, the parent. */
#define GFP_COPY_MAYFAIL (GFP_USER | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)
/* A helper has not the job's memory policy, so it keeps to the live page's node. */
#define GFP_COPY_NOWAIT (GFP_NOWAIT | __GFP_THISNODE | __GFP_NOWARN)

/**
 * struct capture - one chunk under way
 * @chunk: what is asked for
 * @live: references to the parent's pages; each is dropped once it is dealt with
 * @memcg: the job's
 * @skip_zeroes: false for hugetlb, whose replacement has no zero page to map
 * @done: for each batch
 * @needs_memory: a batch has made more than a few copies, or could not make one
 * @err: why the early VMA failed
 */
struct capture {
	struct forksafe_chunk *chunk;
	struct page **live;
	struct mem_cgroup *memcg;
	bool skip_zeroes;
	bool done[CHUNK_BATCHES];
	bool needs_memory;
	int err;
};

/* Consecutive pages that one batch has allocated and not yet used. */
struct page_batch {
	struct page *pages;
	unsigned int count;
};

/* The kernel's memcmp() goes by bytes on some architectures. */
static bool same_contents(struct page *first, struct page *second)
{
	const unsigned long *a = page_address(first), *b = page_address(second);
	const unsigned long *end = a + PAGE_SIZE / sizeof(*a);

	for (; a < end; a += 8, b += 8)
		if ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) |
		    (a[4] ^ b[4]) | (a[5] ^ b[5]) | (a[6] ^ b[6]) | (a[7] ^ b[7]))
			return false;
	return true;
}

static bool reuse_earlier(const struct capture *capture, unsigned long i)
{
	const struct forksafe_chunk *chunk = capture->chunk;

	if (!chunk->earlier || !chunk->earlier[i])
		return false;
	forksafe_count(FORKSAFE_COUNTER_PAGES_COMPARED, 1);
	if (!same_contents(capture->live[i], chunk->earlier[i]))
		return false;

	chunk->pages[i] = chunk->earlier[i];
	if (chunk->may_take_earlier)
		chunk->earlier[i] = NULL;
	else
		get_page(chunk->pages[i]);
	return true;
}

static bool copy_into(const struct capture *capture, unsigned long i, struct page *copy)
{
	if (!copy)
		return false;
	copy_highpage(copy, capture->live[i]);
	capture->chunk->pages[i] = copy;
	forksafe_count(FORKSAFE_COUNTER_PAGES_COPIED, 1);
	return true;
}

static struct page *alloc_beside(const struct capture *capture, struct page *live,
				 struct page_batch *spare)
{
	int node = page_to_nid(live);

	if (!spare->count && !capture->chunk->earlier) {
		spare->pages = compat_alloc_pages_for(capture->memcg, node, GFP_COPY_NOWAIT,
						      PAGE_BATCH_ORDER);
		spare->count = spare->pages ? 1 << PAGE_BATCH_ORDER : 0;
	}
	if (spare->count)
		return spare->pages + --spare->count;
	return compat_alloc_pages_for(capture->memcg, node, GFP_COPY_NOWAIT, 0);
}

static void capture_batch(unsigned long batch, void *data)
{
	struct capture *capture = data;
	unsigned long i = batch * BATCH_PAGES, end = min(i + BATCH_PAGES, capture->chunk->count);
	unsigned long copies = 0;
	struct page_batch spare = {};
	struct page *live;
	bool copied;

	for (; i < end; i++) {
		live = capture->live[i];
		if (!reuse_earlier(capture, i) &&
		    !(capture->skip_zeroes && same_contents(live, ZERO_PAGE(0)))) {
			copied = copy_into(capture, i, alloc_beside(capture, live, &spare));
			if (!copied || ++copies == FEW_COPIES)
				WRITE_ONCE(capture->needs_memory, true);
			if (!copied)
				continue;
		}
		put_page(live);
		capture->live[i] = NULL;
	}
	while (spare.count)
		put_page(spare.pages + --spare.count);

	/* Pairs with map_early(). */
	smp_store_release(&capture->done[batch], true);
}

/*
 * @vma must be private, which makes the pages read-only, and must have been
 * empty since before anyone could fault on it: vm_insert_pages() does not expect
 * a huge page table entry. Needs the mmap write lock.
 */
int forksafe_map_pages(struct vm_area_struct *vma, unsigned long address, struct page **pages,
		       unsigned long nr_pages)
{
	unsigned long index, count, left;
	int err;

	for (index = 0; index < nr_pages; index += count ?: 1) {
		for (count = 0; count < BATCH_PAGES && index + count < nr_pages; count++)
			if (!pages[index + count])
				break;
		if (!count)
			continue;

		left = count;
		err = vm_insert_pages(vma, address + (index << PAGE_SHIFT), pages + index, &left);
		if (err)
			return err;
		forksafe_count(FORKSAFE_COUNTER_PAGES_MAPPED, count);
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

/* Only the caller can map, and the helpers would stand idle if it did so afterwards. */
static void map_early(void *data)
{
	struct capture *capture = data;
	struct forksafe_chunk *chunk = capture->chunk;
	unsigned long first, count;

	for (; chunk->target && !capture->err; chunk->nr_mapped += count) {
		first = chunk->nr_mapped;
		count = min(BATCH_PAGES, chunk->count - first);
		/* Pairs with capture_batch(). */
		if (!count || !smp_load_acquire(&capture->done[first / BATCH_PAGES]) ||
		    READ_ONCE(capture->needs_memory))
			return;
		capture->err = forksafe_map_pages(chunk->target,
						  chunk->address + (first << PAGE_SHIFT),
						  chunk->pages + first, count);
	}
}

/* Drops every live page that is left, even after a failure. */
static int capture_rest(const struct capture *capture)
{
	struct forksafe_chunk *chunk = capture->chunk;
	int err = capture->err;
	unsigned long i;

	for (i = 0; i < chunk->count; i++) {
		if (capture->live[i]) {
			if (!err &&
			    !copy_into(capture, i, compat_alloc_charged_page(GFP_COPY_MAYFAIL)))
				err = -ENOMEM;
			put_page(capture->live[i]);
		}
		chunk->nr_held += !!chunk->pages[i];
		if (i % BATCH_PAGES)
			continue;
		if (fatal_signal_pending(current))
			err = err ?: -EINTR;
		cond_resched();
	}
	return err;
}

/* Only these are taken with unmarked pages, which a fault would draw from the pool. */
static bool may_have_holes(struct vm_area_struct *vma)
{
	return !FORK_COPIES_PINNED_HUGETLB && is_vm_hugetlb_page(vma);
}

/* Returns how many it got before one failed, or the error if that was the first. */
static long get_live_pages(struct vm_area_struct *vma, unsigned long address, unsigned long count,
			   struct page **pages)
{
	unsigned int flags = FOLL_FORCE | (may_have_holes(vma) ? FOLL_NO_HOLES : 0);
	unsigned long done, batch;
	long got;

	for (done = 0; done < count; done += got, address += got << PAGE_SHIFT) {
		batch = min(BATCH_PAGES, count - done);
		got = get_user_pages_fast_only(address, batch, 0, pages + done);
		if (got <= 0)
			got = compat_get_user_pages(vma->vm_mm, address, batch, flags,
						    pages + done);
		if (got <= 0)
			return done ?: got ?: -EFAULT;
		cond_resched();
	}
	return done;
}

/* Captures the start of @chunk, in one of the caller's own VMAs. Needs the mmap lock. */
int forksafe_capture(struct vm_area_struct *vma, struct forksafe_chunk *chunk)
{
	struct capture capture = { .chunk = chunk, .skip_zeroes = !is_vm_hugetlb_page(vma) };
	unsigned long count = min(chunk->count, CHUNK_PAGES), next;
	int err = 0;
	long got;

	if (fatal_signal_pending(current))
		return -EINTR;
	cond_resched();
	capture.live = kvmalloc_array(count, sizeof(*capture.live), GFP_KERNEL | __GFP_NOWARN);
	if (!capture.live)
		return -ENOMEM;

	got = get_live_pages(vma, chunk->address, count, capture.live);
	if (got > 0) {
		chunk->count = got;
		capture.memcg = get_mem_cgroup_from_mm(vma->vm_mm);
		forksafe_parallel_for(DIV_ROUND_UP(got, BATCH_PAGES), capture_batch, map_early,
				      &capture);
		mem_cgroup_put(capture.memcg);
		map_early(&capture);
		err = capture_rest(&capture);
	} else if (got == -EFAULT && may_have_holes(vma)) {
		next = ALIGN(chunk->address + 1, forksafe_vma_page_size(vma));
		chunk->count = (next - chunk->address) >> PAGE_SHIFT;
	} else {
		err = got;
	}
	kvfree(capture.live);
	return err;
}
