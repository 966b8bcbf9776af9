/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_QUOTA_H
#define FORKSAFE_QUOTA_H

#include <linux/atomic.h>

/* Calls sleep, so a kretprobe's default of a few for each CPU would lose most. */
#define FORKSAFE_MAX_IN_FLIGHT 4096

atomic_t *forksafe_quota_take(void);

static inline void forksafe_quota_return(atomic_t *quota)
{
	atomic_dec(quota);
}

#endif /* FORKSAFE_QUOTA_H */
