// SPDX-License-Identifier: GPL-2.0-only
/* Options that the module cannot do without. */
#include <linux/build_bug.h>

static_assert(IS_ENABLED(CONFIG_64BIT) && IS_ENABLED(CONFIG_MMU_NOTIFIER) &&
	      IS_ENABLED(CONFIG_KPROBES) && IS_ENABLED(CONFIG_TRACEPOINTS));
/* The hooks take spinlocks with preemption off, and there those sleep. */
static_assert(!IS_ENABLED(CONFIG_PREEMPT_RT));
