/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_OUTPUT_RENDER_H
#define FORKSAFE_CTL_OUTPUT_RENDER_H

#include <stdio.h>

#include "ctl/module/device.h"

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

void print_metrics(void);
void watch_stats(void);

#endif /* FORKSAFE_CTL_OUTPUT_RENDER_H */
