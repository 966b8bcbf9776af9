/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_JOB_SUPERVISE_H
#define FORKSAFE_CTL_JOB_SUPERVISE_H

#include <signal.h>
#include <sys/types.h>

struct supervisor {
	pid_t child;
	int signals; /* a signalfd: call supervise_step() when it is readable */
	int witness;
	int last_signal;
	int status; /* as from waitpid(), once the child has ended */
};

__attribute__((noreturn)) void exec_command(char **command);
void supervise_start(struct supervisor *supervisor, char **command);
int supervise_step(struct supervisor *supervisor);
int supervise_exit_code(const struct supervisor *supervisor);

#endif /* FORKSAFE_CTL_JOB_SUPERVISE_H */
