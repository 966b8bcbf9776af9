// SPDX-License-Identifier: MIT
/*
 * Makes the call of libfabric 1.11.1's efa_check_fork_enabled(), which the real
 * library makes on an EFA adapter only.
 */
#include <infiniband/verbs.h>

uint32_t fi_version(void);
int fork_support_is_on(void);

uint32_t minor_version;

uint32_t fi_version(void)
{
	return 1 << 16 | minor_version;
}

int fork_support_is_on(void)
{
	return ibv_fork_init() != EINVAL;
}
