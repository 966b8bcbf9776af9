/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_DISCOVER_H
#define FORKSAFE_DISCOVER_H

#include "base/hook.h"

extern struct forksafe_hook forksafe_discovery_hook;

void forksafe_discover_init(void);
void forksafe_discover_exit(void);

#endif /* FORKSAFE_DISCOVER_H */
