// SPDX-License-Identifier: GPL-2.0-only
/*
 * Snapshots: copies of a parent's pinned pages, which its children map read-only
 * and the kernel's ordinary copy-on-write makes private.
 */
#include <linux/overflow.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/counters.h"
#include "mm/capture.h"
#include "mm/snapshot.h"

static unsigned long image_end(const struct forksafe_image *image)
{
	return image->start + (image->nr_pages << PAGE_SHIFT);
}

/* The next segment ends where an image of the base starts or ends. Addresses rise. */
static struct forksafe_segment next_segment(struct forksafe_snapshot *snapshot,
					    struct forksafe_image *image, unsigned long index)
{
	struct forksafe_image *base = snapshot->cursor;
	struct forksafe_segment segment = {
		.address = image->start + (index << PAGE_SHIFT),
		.count = image->nr_pages - index,
		.pages = image->pages + index,
	};
	unsigned long until;

	while (base && image_end(base) <= segment.address) {
		if (list_is_last(&base->node, &snapshot->base->images))
			base = NULL;
		else
			base = list_next_entry(base, node);
	}
	snapshot->cursor = base;
	if (!base)
		return segment;

	until = base->start;
	if (segment.address >= base->start) {
		segment.earlier = base->pages + ((segment.address - base->start) >> PAGE_SHIFT);
		/* No new holder can appear, since it is out of the cache. */
		segment.may_take_earlier = kref_read(&snapshot->base->kref) == 1;
		smp_acquire__after_ctrl_dep(); /* the last holder has finished with it */
		until = image_end(base);
	}
	segment.count = min(segment.count, (until - segment.address) >> PAGE_SHIFT);
	return segment;
}

static int fill_image(struct forksafe_snapshot *snapshot, struct forksafe_image *image,
		      struct vm_area_struct *vma, struct vm_area_struct *target)
{
	struct forksafe_segment segment;
	unsigned long index;
	int err = 0;

	for (index = 0; index < image->nr_pages && !err; index += segment.count) {
		segment = next_segment(snapshot, image, index);
		segment.target = index == image->nr_mapped ? target : NULL;
		err = forksafe_capture(vma, &segment);
		image->nr_mapped += segment.nr_mapped;
		image->nr_held += segment.nr_held;
	}
	return err;
}

/* Starts a snapshot. If there is a @cache, it takes that one out and reuses its pages. */
struct forksafe_snapshot *forksafe_snapshot_begin(struct forksafe_snapshot_cache *cache)
{
	struct forksafe_snapshot *snapshot = kzalloc(sizeof(*snapshot), GFP_KERNEL_ACCOUNT);

	if (!snapshot)
		return NULL;
	kref_init(&snapshot->kref);
	INIT_LIST_HEAD(&snapshot->images);
	if (!cache)
		return snapshot;

	spin_lock(&cache->lock);
	swap(snapshot->base, cache->latest);
	spin_unlock(&cache->lock);
	if (snapshot->base)
		snapshot->cursor = list_first_entry_or_null(&snapshot->base->images,
							    struct forksafe_image, node);
	return snapshot;
}

/*
 * Adds one of the caller's own mappings, above those added before. @target is the
 * child's copy of it, if there is one. Needs the mmap write locks of both.
 */
int forksafe_snapshot_add(struct forksafe_snapshot *snapshot, struct vm_area_struct *vma,
			  struct vm_area_struct *target)
{
	struct forksafe_image *image;
	int err;

	if (vma_pages(vma) > FORKSAFE_MAX_IMAGE_PAGES)
		return -ENOMEM;
	image = kvzalloc(struct_size(image, pages, vma_pages(vma)),
			 GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!image)
		return -ENOMEM;
	image->start = vma->vm_start;
	image->nr_pages = vma_pages(vma);
	image->vm_flags = vma->vm_flags;
	list_add_tail(&image->node, &snapshot->images);

	err = fill_image(snapshot, image, vma, target);
	forksafe_count(FORKSAFE_COUNTER_SNAPSHOT_BYTES, image->nr_held << PAGE_SHIFT);
	return err;
}

void forksafe_snapshot_end(struct forksafe_snapshot *snapshot)
{
	forksafe_snapshot_put(snapshot->base);
	snapshot->base = NULL;
	snapshot->cursor = NULL;
}

static void free_snapshot(struct kref *kref)
{
	struct forksafe_snapshot *snapshot = container_of(kref, struct forksafe_snapshot, kref);
	struct forksafe_image *image, *next;
	unsigned long i;

	list_for_each_entry_safe(image, next, &snapshot->images, node) {
		for (i = 0; i < image->nr_pages; i++) {
			if (image->pages[i])
				put_page(image->pages[i]);
			if (i % BATCH_PAGES == 0)
				cond_resched();
		}
		forksafe_count(FORKSAFE_COUNTER_SNAPSHOT_BYTES, -(image->nr_held << PAGE_SHIFT));
		kvfree(image);
	}
	kfree(snapshot);
}

struct forksafe_snapshot *forksafe_snapshot_get(struct forksafe_snapshot *snapshot)
{
	if (snapshot)
		kref_get(&snapshot->kref);
	return snapshot;
}

/* May sleep. Children keep the pages that they map through their page tables. */
void forksafe_snapshot_put(struct forksafe_snapshot *snapshot)
{
	if (snapshot)
		kref_put(&snapshot->kref, free_snapshot);
}

/* Gives the child what it still lacks of @image. See forksafe_map_pages(). */
int forksafe_image_map(struct forksafe_image *image, struct vm_area_struct *vma)
{
	unsigned long first = image->nr_mapped;

	return forksafe_map_pages(vma, image->start + (first << PAGE_SHIFT), image->pages + first,
				  image->nr_pages - first);
}

void forksafe_snapshot_cache_init(struct forksafe_snapshot_cache *cache)
{
	spin_lock_init(&cache->lock);
}

void forksafe_snapshot_cache_set(struct forksafe_snapshot_cache *cache,
				 struct forksafe_snapshot *snapshot)
{
	forksafe_snapshot_get(snapshot);
	spin_lock(&cache->lock);
	swap(cache->latest, snapshot);
	spin_unlock(&cache->lock);
	forksafe_snapshot_put(snapshot);
}

void forksafe_snapshot_cache_join(struct forksafe_snapshot_cache *cache)
{
	spin_lock(&cache->lock);
	cache->children++;
	spin_unlock(&cache->lock);
}

void forksafe_snapshot_cache_leave(struct forksafe_snapshot_cache *cache)
{
	struct forksafe_snapshot *unused = NULL;

	spin_lock(&cache->lock);
	if (!--cache->children)
		swap(cache->latest, unused);
	spin_unlock(&cache->lock);
	forksafe_snapshot_put(unused);
}
