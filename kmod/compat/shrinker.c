// SPDX-License-Identifier: GPL-2.0-only
/* Registers a shrinker that the reclaim of a memory cgroup calls too, with its list_lru. */
#include "compat/shrinker.h"

#define SHRINKER_FLAGS (SHRINKER_MEMCG_AWARE | SHRINKER_NUMA_AWARE)

#ifdef HAVE_SHRINKER_ALLOC

int compat_shrinker_register(struct compat_shrinker *compat)
{
	int err;

	compat->shrinker = shrinker_alloc(SHRINKER_FLAGS, KBUILD_MODNAME);
	if (!compat->shrinker)
		return -ENOMEM;
	err = list_lru_init_memcg(&compat->lru, compat->shrinker);
	if (err) {
		shrinker_free(compat->shrinker);
		return err;
	}
	compat->shrinker->count_objects = compat->count;
	compat->shrinker->scan_objects = compat->scan;
	shrinker_register(compat->shrinker);
	return 0;
}

void compat_shrinker_unregister(struct compat_shrinker *compat)
{
	shrinker_free(compat->shrinker);
	list_lru_destroy(&compat->lru);
}

#else

/* The list_lru needs the shrinker's id, so the shrinker is live before the list exists. */
static unsigned long count_if_ready(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct compat_shrinker *compat = container_of(shrinker, struct compat_shrinker, shrinker);

	/* Pairs with compat_shrinker_register(). */
	return smp_load_acquire(&compat->ready) ? compat->count(shrinker, sc) : 0;
}

int compat_shrinker_register(struct compat_shrinker *compat)
{
	int err;

	compat->shrinker = (struct shrinker){
		.count_objects = count_if_ready,
		.scan_objects = compat->scan,
		.seeks = DEFAULT_SEEKS,
		.flags = SHRINKER_FLAGS,
	};
#ifdef HAVE_SHRINKER_NAME
	err = register_shrinker(&compat->shrinker, KBUILD_MODNAME);
#else
	err = register_shrinker(&compat->shrinker);
#endif
	if (err)
		return err;
	err = list_lru_init_memcg(&compat->lru, &compat->shrinker);
	if (err) {
		unregister_shrinker(&compat->shrinker);
		return err;
	}
	/* Pairs with count_if_ready(). */
	smp_store_release(&compat->ready, true);
	return 0;
}

void compat_shrinker_unregister(struct compat_shrinker *compat)
{
	unregister_shrinker(&compat->shrinker);
	list_lru_destroy(&compat->lru);
}

#endif
