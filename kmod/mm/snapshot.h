/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_SNAPSHOT_H
#define FORKSAFE_SNAPSHOT_H

#include <linux/kref.h>
#include <linux/list.h>
#include <linux/mm.h>
#include <linux/spinlock.h>

/* The page array must fit one kvmalloc(). */
#define FORKSAFE_MAX_SNAPSHOT_PAGES (INT_MAX / sizeof(struct page *) - PAGE_SIZE)

/**
 * struct forksafe_vma_snapshot - the contents of one VMA at one fork
 * @node: in its snapshot, by address
 * @start: the VMA's address
 * @nr_pages: its size
 * @nr_held: how many of @pages were not NULL when it was taken
 * @nr_mapped: how many, from the first, its child was given while it was taken
 * @vm_flags: its flags
 * @pages: a reference to each; NULL stands for zeroes. No page is written again
 */
struct forksafe_vma_snapshot {
	struct list_head node;
	unsigned long start;
	unsigned long nr_pages;
	unsigned long nr_held;
	unsigned long nr_mapped;
	vm_flags_t vm_flags;
	struct page *pages[];
};

/**
 * struct forksafe_snapshot - the VMAs of one fork; fixed once it has ended
 * @kref: held by the fork, by the child until it starts, and by a cache
 * @vmas: by address
 * @base: while it is taken, an earlier snapshot whose equal pages it reuses
 * @cursor: the first VMA of @base that can still match
 */
struct forksafe_snapshot {
	struct kref kref;
	struct list_head vmas;
	struct forksafe_snapshot *base;
	struct forksafe_vma_snapshot *cursor;
};

/**
 * struct forksafe_snapshot_cache - a parent's last snapshot, while it has children
 * @lock: innermost
 * @children: those that got a snapshot and have neither exited nor called exec
 * @latest: what the next fork compares with
 */
struct forksafe_snapshot_cache {
	spinlock_t lock; /* guards the rest */
	unsigned int children;
	struct forksafe_snapshot *latest;
};

/* The child has no VMA for it, and must make one in its setup. */
static inline bool forksafe_vma_snapshot_needs_remap(const struct forksafe_vma_snapshot *part)
{
	return part->vm_flags & VM_HUGETLB;
}

struct forksafe_snapshot *forksafe_snapshot_begin(struct forksafe_snapshot_cache *cache);
int forksafe_snapshot_add(struct forksafe_snapshot *snapshot, struct vm_area_struct *vma,
			  struct vm_area_struct *target);
void forksafe_snapshot_end(struct forksafe_snapshot *snapshot);
struct forksafe_snapshot *forksafe_snapshot_get(struct forksafe_snapshot *snapshot);
void forksafe_snapshot_put(struct forksafe_snapshot *snapshot);
int forksafe_vma_snapshot_map(struct forksafe_vma_snapshot *part, struct vm_area_struct *vma);

void forksafe_snapshot_cache_init(struct forksafe_snapshot_cache *cache);
void forksafe_snapshot_cache_set(struct forksafe_snapshot_cache *cache,
				 struct forksafe_snapshot *snapshot);
void forksafe_snapshot_cache_join(struct forksafe_snapshot_cache *cache);
void forksafe_snapshot_cache_leave(struct forksafe_snapshot_cache *cache);

#endif /* FORKSAFE_SNAPSHOT_H */
