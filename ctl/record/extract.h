/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_EXTRACT_H
#define FORKSAFE_CTL_RECORD_EXTRACT_H

#include "ctl/record/record.h"
#include "ctl/util/span.h"

/* How fsctl starts a record. No JSON string can hold this, since quotes are escaped there. */
#define RECORD_OPENING "{\"format\":"

struct json_object;

/* What extract_records() calls for each thing that it finds. */
struct extractor {
	void (*record)(void *context, const struct record *record, struct json_object *json);
	void (*damage)(void *context, const char *reason);
	/* A string that may hold records, such as a log's message. @host may be NULL. */
	void (*message)(void *context, struct span text, const char *host);
	void *context;
	struct json_tokener *tokener;
};

/* Returns whether @text has any JSON object at all. */
bool extract_records(const struct extractor *extractor, struct span text);

#endif /* FORKSAFE_CTL_RECORD_EXTRACT_H */
