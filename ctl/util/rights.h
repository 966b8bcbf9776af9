/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_RIGHTS_H
#define FORKSAFE_CTL_UTIL_RIGHTS_H

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Empties the permitted set, so that not even seteuid(0) brings any back. Returns 0 or -1. */
static inline long drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capset, &header, none);
}

#endif /* FORKSAFE_CTL_UTIL_RIGHTS_H */
