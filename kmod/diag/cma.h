/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CMA_H
#define FORKSAFE_CMA_H

#include "base/hook.h"

extern struct forksafe_hook forksafe_cma_hook, forksafe_yama_hook;

#endif /* FORKSAFE_CMA_H */
