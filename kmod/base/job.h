/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_JOB_H
#define FORKSAFE_JOB_H

#include "forksafe.h"

struct forksafe_job;

/* A job can end at any time, so lookups give this copy. It is zero outside any job. */
struct forksafe_membership {
	u64 id;
	enum forksafe_policy policy;
};

static inline bool forksafe_policy_protects(enum forksafe_policy policy)
{
	return policy >= FORKSAFE_POLICY_COPY;
}

struct forksafe_job *forksafe_job_start(enum forksafe_policy policy, u64 *id);
void forksafe_job_end(struct forksafe_job *job);
struct forksafe_membership forksafe_current_job(void);

#endif /* FORKSAFE_JOB_H */
