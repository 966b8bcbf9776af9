// SPDX-License-Identifier: GPL-2.0-only
/* The kernel allocates shrinkers. */
#include <linux/mm.h>

static struct shrinker *probe(void)
{
	return shrinker_alloc(0, "probe");
}
