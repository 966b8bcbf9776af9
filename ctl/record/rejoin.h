/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_REJOIN_H
#define FORKSAFE_CTL_RECORD_REJOIN_H

#include "ctl/util/index.h"
#include "ctl/util/span.h"

/* Set the first two, and start the rest from zero. */
struct rejoiner {
	/* Gets each line that stands alone, and each joined text with its first line's number. */
	void (*handle)(void *context, size_t number, struct span text);
	void *context;
	struct index by_prefix;
	struct partial **partials;
	size_t nr_partials;
	size_t nr_open;
};

void rejoin_line(struct rejoiner *rejoiner, size_t number, struct span line);
/* Hands over what is still incomplete, and frees all. */
void rejoin_finish(struct rejoiner *rejoiner);

#endif /* FORKSAFE_CTL_RECORD_REJOIN_H */
