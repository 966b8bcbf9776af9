/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_STOCK_H
#define FORKSAFE_STOCK_H

void forksafe_stock_fork_queue_record(void);

#endif /* FORKSAFE_STOCK_H */
