/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PARALLEL_H
#define FORKSAFE_PARALLEL_H

void forksafe_parallel_for(unsigned long count, void (*step)(unsigned long index, void *data),
			   void *data);
int forksafe_parallel_init(void);
void forksafe_parallel_exit(void);

#endif /* FORKSAFE_PARALLEL_H */
