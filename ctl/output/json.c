// SPDX-License-Identifier: MIT
/* Output for programs. A field, once there, keeps its name and meaning. */
#include "ctl/output/render.h"
#include "ctl/util/json.h"
#include "lib/policy.h"

static void json_stats(const struct stats *stats)
{
	struct json_object *top = must(json_object_new_object()), *causes;
	size_t i;

	for (i = 0; i < stats->nr_counters; i++)
		add_number(top, counter_words[i].name, stats->counters[i]);
	causes = add_value(top, "causes", json_object_new_object());
	for (i = 0; i < stats->nr_causes; i++)
		add_number(causes, cause_words(i)->name, stats->causes[i]);
	print_json(top);
}

static void json_marks(const struct marked_process *processes, size_t count)
{
	struct json_object *top = must(json_object_new_object());
	struct json_object *marks = add_value(top, "marks", json_object_new_array());
	size_t i, j;

	for (i = 0; i < count; i++) {
		const struct mark_listing *listing = &processes[i].listing;

		for (j = 0; j < listing->count; j++) {
			struct json_object *mark = append_value(marks, json_object_new_object());

			add_number(mark, "pid", listing->pid);
			add_text(mark, "command", processes[i].comm);
			add_text(mark, "policy", policy_name(listing->policy));
			add_text(mark, "address", address_phrase(listing->marks[j].address).text);
			add_number(mark, "length", listing->marks[j].length);
			add_number(mark, "pinned_bytes", listing->marks[j].pinned_bytes);
			add_text(mark, "source", source_name(listing->marks[j].source));
		}
	}
	print_json(top);
}

const struct renderer json_renderer = {
	.stats = json_stats,
	.marks = json_marks,
};
