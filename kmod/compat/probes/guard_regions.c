// SPDX-License-Identifier: GPL-2.0-only
/* Pages inside a mapping can be made to fault, with MADV_GUARD_INSTALL. */
#include <linux/mman.h>

static int probe(void)
{
	return MADV_GUARD_INSTALL;
}
