/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_EXEC_H
#define FORKSAFE_EXEC_H

#include "base/hook.h"

extern struct forksafe_hook forksafe_exec_hook;

#endif /* FORKSAFE_EXEC_H */
