// SPDX-License-Identifier: MIT
/*
 * Makes the calls with which libfabric's EFA provider learns of fork support, as any release.
 * The real library makes most of them on an EFA adapter only.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>

uint32_t fi_version(void);
int fork_support_is_on(void);
int sees_fork_safe(void);

uint32_t minor_version;

uint32_t fi_version(void)
{
	return 1 << 16 | minor_version;
}

int fork_support_is_on(void)
{
	return ibv_fork_init() != EINVAL;
}

int sees_fork_safe(void)
{
	return !!getenv("RDMAV_FORK_SAFE");
}
