/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_DOCTOR_TRIAL_H
#define FORKSAFE_CTL_DOCTOR_TRIAL_H

#include <stdbool.h>

/* The outcome of a real CMA read and write between two children. */
struct trial {
	/* NULL if both worked. */
	const char *failed_call;
	/* How the call failed. Both are zero if it moved the wrong bytes. */
	int error;
	int signal;
	/* It also failed on the caller's own memory, where no permission is checked. */
	bool fails_on_self;
};

struct trial try_cma(void);

#endif /* FORKSAFE_CTL_DOCTOR_TRIAL_H */
