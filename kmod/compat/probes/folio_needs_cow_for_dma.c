// SPDX-License-Identifier: GPL-2.0-only
/* This is the later name of page_needs_cow_for_dma(). */
#include <linux/mm.h>

static bool probe(struct vm_area_struct *vma, struct folio *folio)
{
	return folio_needs_cow_for_dma(vma, folio);
}
