// SPDX-License-Identifier: GPL-2.0-only
/* register_shrinker() takes a name. */
#include <linux/mm.h>

static int probe(struct shrinker *shrinker)
{
	return register_shrinker(shrinker, "probe");
}
