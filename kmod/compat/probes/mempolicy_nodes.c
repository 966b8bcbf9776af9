// SPDX-License-Identifier: GPL-2.0-only
/* A memory policy's nodes are not in a union. */
#include <linux/mm.h>
#include <linux/mempolicy.h>

static nodemask_t *probe(struct mempolicy *policy)
{
	return &policy->nodes;
}
