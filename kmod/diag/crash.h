/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CRASH_H
#define FORKSAFE_CRASH_H

#include "base/hook.h"

extern struct forksafe_hook forksafe_crash_hook;

#endif /* FORKSAFE_CRASH_H */
