/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_TASKWORK_H
#define FORKSAFE_TASKWORK_H

#include <linux/types.h>

struct file;
struct kprobe;
struct pt_regs;

/* @run may sleep. It also runs from exit_task_work(), where current->mm is NULL. */
struct forksafe_work {
	void (*run)(struct forksafe_work *work);
};

/* This runs the frees that must sleep. It is drained at unload, after the probes have gone. */
extern struct workqueue_struct *forksafe_workqueue;

struct file *forksafe_work_file_alloc(void);
bool forksafe_work_queue(struct file *file, struct forksafe_work *work);
bool forksafe_work_queue_pooled(struct forksafe_work *work);

void forksafe_canary(bool *works);
int forksafe_canary_hit(struct kprobe *probe, struct pt_regs *regs);
bool forksafe_child_can_run_work(void);

void forksafe_taskwork_start(void);
int forksafe_taskwork_init(void);
void forksafe_taskwork_exit(void);

#endif /* FORKSAFE_TASKWORK_H */
