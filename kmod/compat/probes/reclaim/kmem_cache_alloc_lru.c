// SPDX-License-Identifier: GPL-2.0-only
/* A list_lru's part for a cgroup is allocated along with its objects. */
#include <linux/slab.h>

static void *probe(struct kmem_cache *cache, struct list_lru *lru)
{
	return kmem_cache_alloc_lru(cache, lru, GFP_KERNEL);
}
