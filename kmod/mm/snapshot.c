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

static unsigned long vma_snapshot_end(const struct forksafe_vma_snapshot *part)
{
	return part->start + (part->nr_pages << PAGE_SHIFT);
}

/* The next chunk ends where a VMA of the base starts or ends. Addresses only rise. */
static struct forksafe_chunk next_chunk(struct forksafe_snapshot *snapshot,
					struct forksafe_vma_snapshot *part, unsigned long index)
{
	struct forksafe_vma_snapshot *base = snapshot->cursor;
	struct forksafe_chunk chunk = {
		.address = part->start + (index << PAGE_SHIFT),
		.count = part->nr_pages - index,
		.pages = part->pages + index,
	};
	unsigned long until;

	while (base && vma_snapshot_end(base) <= chunk.address) {
		if (list_is_last(&base->node, &snapshot->base->vmas))
			base = NULL;
		else
			base = list_next_entry(base, node);
	}
	snapshot->cursor = base;
	if (!base)
		return chunk;

	until = base->start;
	if (chunk.address >= base->start) {
		chunk.earlier = base->pages + ((chunk.address - base->start) >> PAGE_SHIFT);
		/* No new holder can appear, since it is out of the cache. */
		chunk.may_take_earlier = kref_read(&snapshot->base->kref) == 1;
		smp_acquire__after_ctrl_dep(); /* the last holder has finished with it */
		until = vma_snapshot_end(base);
	}
	chunk.count = min(chunk.count, (until - chunk.address) >> PAGE_SHIFT);
	return chunk;
}

static int fill_vma_snapshot(struct forksafe_snapshot *snapshot, struct forksafe_vma_snapshot *part,
			     struct vm_area_struct *vma, struct vm_area_struct *target)
{
	struct forksafe_chunk chunk;
	unsigned long index;
	int err = 0;

	for (index = 0; index < part->nr_pages && !err; index += chunk.count) {
		chunk = next_chunk(snapshot, part, index);
		chunk.target = index == part->nr_mapped ? target : NULL;
		err = forksafe_capture(vma, &chunk);
		part->nr_mapped += chunk.nr_mapped;
		part->nr_held += chunk.nr_held;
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
	INIT_LIST_HEAD(&snapshot->vmas);
	if (!cache)
		return snapshot;

	spin_lock(&cache->lock);
	swap(snapshot->base, cache->latest);
	spin_unlock(&cache->lock);
	if (snapshot->base)
		snapshot->cursor = list_first_entry_or_null(&snapshot->base->vmas,
							    struct forksafe_vma_snapshot, node);
	return snapshot;
}

/*
 * Adds one of the caller's own VMAs, above those added before. @target is the
 * child's copy of it, if there is one. Needs the mmap write locks of both.
 */
int forksafe_snapshot_add(struct forksafe_snapshot *snapshot, struct vm_area_struct *vma,
			  struct vm_area_struct *target)
{
	struct forksafe_vma_snapshot *part;
	int err;

	if (vma_pages(vma) > FORKSAFE_MAX_SNAPSHOT_PAGES)
		return -ENOMEM;
	part = kvzalloc(struct_size(part, pages, vma_pages(vma)),
			GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!part)
		return -ENOMEM;
	part->start = vma->vm_start;
	part->nr_pages = vma_pages(vma);
	part->vm_flags = vma->vm_flags;
	list_add_tail(&part->node, &snapshot->vmas);

	err = fill_vma_snapshot(snapshot, part, vma, target);
	forksafe_count(FORKSAFE_COUNTER_SNAPSHOT_BYTES, part->nr_held << PAGE_SHIFT);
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
	struct forksafe_vma_snapshot *part, *next;
	unsigned long i;

	list_for_each_entry_safe(part, next, &snapshot->vmas, node) {
		for (i = 0; i < part->nr_pages; i++) {
			if (part->pages[i])
				put_page(part->pages[i]);
			if (i % BATCH_PAGES == 0)
				cond_resched();
		}
		forksafe_count(FORKSAFE_COUNTER_SNAPSHOT_BYTES, -(part->nr_held << PAGE_SHIFT));
		kvfree(part);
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

/* Gives the child what it still lacks of @part. See forksafe_map_pages(). */
int forksafe_vma_snapshot_map(struct forksafe_vma_snapshot *part, struct vm_area_struct *vma)
{
	unsigned long first = part->nr_mapped;

	return forksafe_map_pages(vma, part->start + (first << PAGE_SHIFT), part->pages + first,
				  part->nr_pages - first);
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
