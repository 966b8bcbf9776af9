// SPDX-License-Identifier: GPL-2.0-only
/* The calls that find an object's node and cgroup have names of their own. */
#include <linux/fs.h>
#include <linux/list_lru.h>

static bool probe(struct list_lru *lru, struct list_head *item)
{
	return list_lru_add_obj(lru, item);
}
