/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_CAUSE_H
#define FORKSAFE_CAUSE_H

struct forksafe_call;

void forksafe_call_record(const struct forksafe_call *call);

#endif /* FORKSAFE_CAUSE_H */
