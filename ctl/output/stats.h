/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_OUTPUT_STATS_H
#define FORKSAFE_CTL_OUTPUT_STATS_H

#include "ctl/output/render.h"

/* The counters that can fall come first. */
#define NR_GAUGES (FORKSAFE_COUNTER_SNAPSHOT_BYTES + 1)

struct stats read_stats(int fd);
void print_metrics(void);
void watch_stats(void);

#endif /* FORKSAFE_CTL_OUTPUT_STATS_H */
