/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_SHRINKER_H
#define FORKSAFE_SHRINKER_H

#include <linux/list_lru.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/slab.h>

#ifndef HAVE_KMEM_CACHE_ALLOC_LRU
static inline void *kmem_cache_alloc_lru(struct kmem_cache *cache, struct list_lru *lru, gfp_t gfp)
{
	return kmem_cache_alloc(cache, gfp);
}
#endif

#ifndef HAVE_LIST_LRU_ADD_OBJ
#define list_lru_add_obj list_lru_add
#define list_lru_del_obj list_lru_del
#endif

#ifdef HAVE_LIST_LRU_WALK_LOCK
#define COMPAT_LRU_WALK_ARGUMENTS struct list_lru_one *list, spinlock_t *lock
#else
#define COMPAT_LRU_WALK_ARGUMENTS struct list_lru_one *list
#endif

/* The caller fills in the two callbacks, and may use @lru once this is registered. */
struct compat_shrinker {
	unsigned long (*count)(struct shrinker *shrinker, struct shrink_control *sc);
	unsigned long (*scan)(struct shrinker *shrinker, struct shrink_control *sc);
	struct list_lru lru;
#ifdef HAVE_SHRINKER_ALLOC
	struct shrinker *shrinker;
#else
	struct shrinker shrinker;
	bool ready;
#endif
};

/* In the reclaim of a node, shrink_slab() calls every shrinker once for the root cgroup. */
static inline bool compat_shrinks_for_root(const struct shrink_control *sc)
{
	return !sc->memcg || !parent_mem_cgroup(sc->memcg);
}

int compat_shrinker_register(struct compat_shrinker *compat);
void compat_shrinker_unregister(struct compat_shrinker *compat);

#endif /* FORKSAFE_SHRINKER_H */
