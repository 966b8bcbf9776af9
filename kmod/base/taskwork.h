/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_TASKWORK_H
#define FORKSAFE_TASKWORK_H

#include <linux/types.h>

struct file;

/* @run may sleep. It also runs if the task is exiting, and has no mm by then. */
struct forksafe_work {
	void (*run)(struct forksafe_work *work);
};

struct file *forksafe_carrier_alloc(void);
void forksafe_carrier_free(struct file *carrier);
bool forksafe_work_queue(struct file *carrier, struct forksafe_work *work);
bool forksafe_work_queue_from_reserve(struct forksafe_work *work);
void forksafe_taskwork_init(void);
void forksafe_taskwork_exit(void);

#endif /* FORKSAFE_TASKWORK_H */
