/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_STOCK_H
#define FORKSAFE_STOCK_H

#include "forksafe.h"

void forksafe_stock_fork_queue_record(void);
void forksafe_stock_fallback_record(unsigned long copied, unsigned long hidden,
				    enum forksafe_detail why);

#endif /* FORKSAFE_STOCK_H */
