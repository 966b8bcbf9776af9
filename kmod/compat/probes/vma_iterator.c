// SPDX-License-Identifier: GPL-2.0-only
/* Mappings are in a maple tree, and no longer in a list. */
#include <linux/mm.h>

static struct vm_area_struct *probe(struct mm_struct *mm)
{
	VMA_ITERATOR(iterator, mm, 0);

	return vma_next(&iterator);
}
