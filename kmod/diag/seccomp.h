/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_SECCOMP_H
#define FORKSAFE_SECCOMP_H

#include "base/hook.h"

extern struct forksafe_hook forksafe_seccomp_hook;

#endif /* FORKSAFE_SECCOMP_H */
