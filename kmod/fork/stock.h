/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_STOCK_H
#define FORKSAFE_STOCK_H

#include "forksafe.h"

void forksafe_stock_fork_queue_record(void);
void forksafe_stock_copy_record(unsigned long bytes, enum forksafe_detail why);

#endif /* FORKSAFE_STOCK_H */
