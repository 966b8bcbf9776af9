/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_JOB_SUPERVISE_H
#define FORKSAFE_CTL_JOB_SUPERVISE_H

#include "ctl/job/witness.h"

struct supervisor {
	pid_t child; /* zero once it has ended */
	int signals; /* a signalfd: call supervise_step() when it is readable */
	struct witness witness;
	int last_signal;
	int status; /* as from waitpid(), once the child has ended */
};

/*
 * Returns 1 in the parent, 0 in a child that is ready for execve(), or a negative errno value
 * with nothing changed. The child first calls @prepare, and the parent waits for that.
 */
int supervise_fork(struct supervisor *supervisor, void (*prepare)(void *), void *argument);
/* Waits for one signal, and deals with it. */
void supervise_step(struct supervisor *supervisor);
/* Supervises the child for as long as it lives, and then ends in the same way. */
__attribute__((noreturn)) void supervise_to_the_end(struct supervisor *supervisor);

#endif /* FORKSAFE_CTL_JOB_SUPERVISE_H */
