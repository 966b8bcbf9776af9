/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_JOB_WITNESS_H
#define FORKSAFE_CTL_JOB_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

struct witness {
	pid_t pid; /* negative if it could not be started; it then sees nothing */
	int socket;
};

/* The caller has all signals blocked. The witness ends when the caller does. */
void witness_start(struct witness *witness, pid_t command);
/* Whether that signal has reached the witness too, since it was last asked. */
bool witness_saw(const struct witness *witness, int number);
/* While this is on, the witness sends the caller SIGCONT whenever the command is not stopped. */
void witness_watch_command(const struct witness *witness, bool on);
bool witness_can_watch(const struct witness *witness, pid_t command);

#endif /* FORKSAFE_CTL_JOB_WITNESS_H */
