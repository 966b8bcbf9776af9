/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_FAULT_JOB_H
#define SELFTESTS_FAULT_JOB_H

#include <pthread.h>
#include <sys/types.h>

/* The file through which the ranks of fault_job find each other. */
struct meeting {
	pthread_barrier_t barrier;
	pid_t root;
};

#endif /* SELFTESTS_FAULT_JOB_H */
