/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_SCAN_H
#define FORKSAFE_CTL_RECORD_SCAN_H

#include <stdio.h>

#include "ctl/record/record.h"

struct json_object;

typedef void record_handler(void *context, const struct record *record, struct json_object *json);

/* Names each damaged record on standard error, and returns how many there were. */
size_t scan_records(FILE *file, const char *name, record_handler *handle, void *context);

#endif /* FORKSAFE_CTL_RECORD_SCAN_H */
