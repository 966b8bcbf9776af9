// SPDX-License-Identifier: GPL-2.0-only
/*
 * A kretprobe has a fixed number of slots, and a user can keep a call asleep in
 * one for ever. So no user gets more than a quarter of them.
 */
#include <linux/cache.h>
#include <linux/hash.h>

#include "owner.h"
#include "quota.h"

#define QUOTA_HASH_BITS 8

static struct {
	atomic_t used;
} ____cacheline_aligned_in_smp quotas[1 << QUOTA_HASH_BITS];

/* NULL if the caller's user has too many calls in flight. */
atomic_t *forksafe_quota_take(void)
{
	uid_t account = __kuid_val(forksafe_current_account());
	atomic_t *quota = &quotas[hash_32(account, QUOTA_HASH_BITS)].used;

	if (atomic_inc_return(quota) <= FORKSAFE_MAX_IN_FLIGHT / 4)
		return quota;
	forksafe_quota_return(quota);
	return NULL;
}
