/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_ATTACH_H
#define FORKSAFE_ATTACH_H

#include "forksafe.h"

struct forksafe_process;

int forksafe_attach(struct forksafe_attach *arg);
struct forksafe_process *forksafe_adopt(void);
bool forksafe_is_exempt(const struct forksafe_process *process);
bool forksafe_is_ready(const struct forksafe_process *process);

#endif /* FORKSAFE_ATTACH_H */
