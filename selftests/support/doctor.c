// SPDX-License-Identifier: MIT
/* Reading what "fsctl doctor --json" prints. */
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>

#include "doctor.h"
#include "util.h"

const char *finding_of(const struct outcome *outcome, const char *name)
{
	/* The libraries of a job can print before it. */
	const char *json = strstr(outcome->out, "{\"format\"");
	struct json_object *all;
	size_t i;

	if (!json)
		fprintf(stderr, "# %s: %s%s", outcome->command, outcome->out, outcome->err);
	require(json && json_object_object_get_ex(json_tokener_parse(json), "findings", &all));
	for (i = 0; i < json_object_array_length(all); i++) {
		struct json_object *one = json_object_array_get_idx(all, i);

		if (!strcmp(name, json_object_get_string(json_object_object_get(one, "name"))))
			return json_object_to_json_string_ext(one, JSON_C_TO_STRING_NOSLASHESCAPE);
	}
	return "{}";
}

const char *verdict_of(const struct outcome *outcome, const char *name)
{
	return json_text(finding_of(outcome, name), "/verdict");
}

int64_t forecast_of(const struct outcome *outcome, const char *figure)
{
	return json_number(finding_of(outcome, "fork"), text("/facts/%s_bytes", figure));
}
