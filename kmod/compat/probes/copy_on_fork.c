// SPDX-License-Identifier: GPL-2.0-only
/* This came with the last patch that made fork copy pinned pages. */
#include <linux/mm.h>

static void *probe(struct mm_struct *mm)
{
	return &mm->write_protect_seq;
}
