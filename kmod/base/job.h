/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_JOB_H
#define FORKSAFE_JOB_H

#include "forksafe.h"

struct forksafe_job;

/* What a task may keep of its job, which can end at any time. Zero for none. */
struct forksafe_membership {
	u64 id;
	enum forksafe_policy policy;
};

struct forksafe_job *forksafe_job_start(enum forksafe_policy policy, u64 *id);
void forksafe_job_end(struct forksafe_job *job);
struct forksafe_membership forksafe_current_job(void);

#endif /* FORKSAFE_JOB_H */
