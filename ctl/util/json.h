/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_JSON_H
#define FORKSAFE_CTL_UTIL_JSON_H

#include <json-c/json.h>

#include "ctl/util/error.h"

/* These take over @value, which is NULL only if memory ran out, and return it. */
struct json_object *add_value(struct json_object *object, const char *key,
			      struct json_object *value);
struct json_object *append_value(struct json_object *array, struct json_object *value);
void add_number(struct json_object *object, const char *key, __u64 value);
void add_text(struct json_object *object, const char *key, const char *untrusted);

/* On one line, and valid for as long as @object is. */
const char *json_text(struct json_object *object);
/* Frees @object. */
void print_json(struct json_object *object);

#endif /* FORKSAFE_CTL_UTIL_JSON_H */
