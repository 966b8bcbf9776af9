/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_REFILL_H
#define FORKSAFE_REFILL_H

#include <linux/types.h>

struct forksafe_snapshot;

bool forksafe_refill_has_holes(struct forksafe_snapshot *snapshot);
int forksafe_refill(struct forksafe_snapshot *snapshot);
int forksafe_refill_trim(const struct list_head *trims);

#endif /* FORKSAFE_REFILL_H */
