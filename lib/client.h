/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_CLIENT_H
#define FORKSAFE_LIB_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/policy.h"

#define EXPORT __attribute__((visibility("default")))

/* None of these changes errno. Failures are negative errno values. */
int client_policy(void);
int client_ioctl(unsigned long request, void *argument);
int client_mark(const void *address, size_t length);
int client_unmark(const void *address, size_t length);
bool client_must_mark(void);
bool client_is_settled(void);

static inline bool client_protected(void)
{
	return policy_protects(client_policy());
}

#endif /* FORKSAFE_LIB_CLIENT_H */
