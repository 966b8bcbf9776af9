/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_POLICY_H
#define FORKSAFE_POLICY_H

#include "forksafe.h"

static inline bool forksafe_policy_known(u32 policy)
{
	return policy <= FORKSAFE_POLICY_HIDE;
}

static inline bool forksafe_policy_protects(enum forksafe_policy policy)
{
	return policy >= FORKSAFE_POLICY_COPY;
}

enum forksafe_policy forksafe_policy_resolve(enum forksafe_policy wish);
void forksafe_policy_get(struct forksafe_info *info);
int forksafe_policy_set(const struct forksafe_node *arg);
int forksafe_policy_init(void);
void forksafe_policy_exit(void);

#endif /* FORKSAFE_POLICY_H */
