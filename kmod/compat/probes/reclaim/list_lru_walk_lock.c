// SPDX-License-Identifier: GPL-2.0-only
/* A list_lru's walker is given the lock. */
#include <linux/fs.h>
#include <linux/list_lru.h>

static enum lru_status probe(list_lru_walk_cb walker, spinlock_t *lock)
{
	return walker(NULL, NULL, lock, NULL);
}
