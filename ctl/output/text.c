// SPDX-License-Identifier: MIT
/* Output for people. */
#include <libsmartcols/libsmartcols.h>

#include "ctl/output/render.h"
#include "ctl/util/error.h"
#include "lib/policy.h"

struct column {
	const char *heading;
	int flags;
};

static struct libscols_table *new_table(const struct column *columns, size_t count)
{
	struct libscols_table *table = must(scols_new_table());
	size_t i;

	/* Cells are printable already. */
	scols_table_enable_noencoding(table, 1);
	scols_table_set_column_separator(table, "  ");
	for (i = 0; i < count; i++)
		must(scols_table_new_column(table, columns[i].heading, 0, columns[i].flags));
	return table;
}

static void add_row(struct libscols_table *table, const struct phrase *cells)
{
	struct libscols_line *line = must(scols_table_new_line(table, NULL));
	size_t i;

	for (i = 0; i < scols_table_get_ncols(table); i++)
		if (scols_line_set_data(line, i, cells[i].text))
			must(NULL);
}

static void print_table(struct libscols_table *table)
{
	scols_print_table(table);
	scols_unref_table(table);
}

static void text_stats(const struct stats *stats)
{
	static const struct column columns[] = {
		{ "COUNTER", 0 },
		{ "VALUE", SCOLS_FL_RIGHT },
		{ "MEANING", SCOLS_FL_TRUNC },
	};
	struct libscols_table *table = new_table(columns, ARRAY_SIZE(columns));
	size_t i;

	for (i = 0; i < stats->nr_counters; i++) {
		const struct phrase cells[] = {
			phrase("%s", counter_words[i].name),
			phrase("%llu", stats->counters[i]),
			phrase("%s", counter_words[i].meaning),
		};

		add_row(table, cells);
	}
	for (i = 0; i < stats->nr_causes; i++) {
		const struct phrase cells[] = {
			phrase("cause:%s", cause_words(i)->name),
			phrase("%llu", stats->causes[i]),
			phrase("records with this cause"),
		};

		add_row(table, cells);
	}
	print_table(table);
}

static void text_marks(const struct marked_process *processes, size_t count)
{
	static const struct column columns[] = {
		{ "PID", SCOLS_FL_RIGHT },    { "COMMAND", 0 },
		{ "POLICY", 0 },	      { "ADDRESS", SCOLS_FL_RIGHT },
		{ "LENGTH", SCOLS_FL_RIGHT }, { "PINNED", SCOLS_FL_RIGHT },
		{ "SOURCE", 0 },
	};
	struct libscols_table *table;
	size_t i, j;

	if (!count) {
		say("no marks");
		return;
	}

	table = new_table(columns, ARRAY_SIZE(columns));
	for (i = 0; i < count; i++) {
		const struct mark_listing *listing = &processes[i].listing;

		for (j = 0; j < listing->count; j++) {
			const struct phrase cells[] = {
				phrase("%d", listing->pid),
				printable(processes[i].comm),
				phrase("%s", policy_name(listing->policy)),
				address_phrase(listing->marks[j].address),
				size_phrase(listing->marks[j].length),
				size_phrase(listing->marks[j].pinned_bytes),
				phrase("%s", source_name(listing->marks[j].source)),
			};

			add_row(table, cells);
		}
	}
	print_table(table);
}

const struct renderer text_renderer = {
	.stats = text_stats,
	.marks = text_marks,
};
