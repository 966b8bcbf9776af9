/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_REFUSAL_H
#define FORKSAFE_REFUSAL_H

#include "forksafe.h"

bool forksafe_has_namesake(pid_t pid);
void forksafe_explain_refusal(pid_t pid, struct forksafe_record *facts);

#endif /* FORKSAFE_REFUSAL_H */
