/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_OUTPUT_RENDER_H
#define FORKSAFE_CTL_OUTPUT_RENDER_H

#include <stdio.h>

#include "ctl/module/device.h"
#include "ctl/module/words.h"

/* An older module has fewer counters and causes. */
struct stats {
	size_t nr_counters;
	__u64 counters[NR_COUNTERS];
	size_t nr_causes;
	__u64 causes[NR_CAUSES];
};

struct marked_process {
	struct mark_listing listing;
	char comm[32];
};

/* Each writes to standard output. */
struct renderer {
	void (*stats)(const struct stats *stats);
	void (*marks)(const struct marked_process *processes, size_t count);
};

extern const struct renderer text_renderer, json_renderer;

/* For a command whose only option is --json. */
const struct renderer *parse_renderer_options(int argc, char **argv);

#endif /* FORKSAFE_CTL_OUTPUT_RENDER_H */
