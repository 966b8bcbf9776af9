/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_SCAN_H
#define FORKSAFE_CTL_RECORD_SCAN_H

#include <stdio.h>

#include "ctl/record/record.h"
#include "ctl/record/silent.h"

struct json_object;

/* The reading of any number of files. Set the first two, and start the rest from zero. */
struct scan {
	void (*handle)(void *context, const struct record *record, struct json_object *json);
	void *context;
	size_t records;
	size_t complaints;
	bool lost_records;
	struct silent_nodes silent;
};

void scan_file(struct scan *scan, FILE *file, const char *name);
/* Says what is left to say on standard error, and returns whether the input could be read. */
bool scan_finish(struct scan *scan);

#endif /* FORKSAFE_CTL_RECORD_SCAN_H */
