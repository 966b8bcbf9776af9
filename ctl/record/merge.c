// SPDX-License-Identifier: MIT
/* fsctl explain FILE...: merges the records of many nodes. */
#include <errno.h>
#include <string.h>

#include "ctl/record/merge.h"
#include "ctl/record/report.h"
#include "ctl/record/scan.h"
#include "ctl/util/array.h"
#include "ctl/util/json.h"
#include "ctl/util/phrase.h"

/* A record for --json. It is kept as text, with any fields that a newer fsctl has added. */
struct json_line {
	enum gravity gravity;
	__u64 time_ns;
	size_t arrival;
	char *text;
};

struct merger {
	const struct filter *filter;
	bool json;
	struct index seen;
	struct problems problems;
	struct json_line *lines;
	size_t nr_lines;
};

static void take_record(void *context, const struct record *record, struct json_object *json)
{
	const struct forksafe_record *facts = &record->facts;
	struct merger *merger = context;
	size_t before = merger->seen.count;

	if (!filter_accepts(merger->filter, facts))
		return;
	/* Each of a node's tasks prints all its records. Serials start again at a reload. */
	index_slot(&merger->seen, "%llu %llu %s", facts->serial, facts->time_ns, record->host);
	if (merger->seen.count == before)
		return;

	if (merger->json)
		*APPEND(merger->lines, merger->nr_lines) = (struct json_line){
			record_gravity(facts), facts->time_ns, before, must(strdup(json_text(json)))
		};
	else
		problems_add(&merger->problems, record);
}

static void read_file(struct scan *scan, const char *path)
{
	FILE *file;

	if (!strcmp(path, "-")) {
		scan_file(scan, stdin, "standard input");
		return;
	}
	file = fopen(path, "re");
	if (!file)
		die(EXIT_ERROR, "cannot read %s: %s", printable(path).text, strerror(errno));
	scan_file(scan, file, path);
	fclose(file);
}

static int compare_lines(const void *first, const void *second)
{
	const struct json_line *a = first, *b = second;

	if (a->gravity != b->gravity)
		return a->gravity < b->gravity ? -1 : 1;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->arrival < b->arrival ? -1 : 1;
}

/* json-c leaves bytes beyond ASCII alone. They can only be in strings, and take our escape. */
static void print_in_ascii(const char *json)
{
	for (; *json; json++) {
		if ((unsigned char)*json <= '~')
			putchar_unlocked(*json);
		else
			printf("\\\\x%02x", (unsigned char)*json);
	}
	putchar('\n');
}

static void print_lines(struct json_line *lines, size_t count)
{
	size_t i;

	qsort(lines, count, sizeof(*lines), compare_lines);
	for (i = 0; i < count; i++) {
		print_in_ascii(lines[i].text);
		free(lines[i].text);
	}
	free(lines);
}

enum exit_code merge_files(char **paths, const struct filter *filter, bool json)
{
	struct merger merger = { .filter = filter, .json = json };
	struct scan scan = { .handle = take_record, .context = &merger };
	bool readable;

	for (; *paths; paths++)
		read_file(&scan, *paths);
	readable = scan_finish(&scan);

	if (merger.seen.count && json)
		print_lines(merger.lines, merger.nr_lines);
	else if (merger.seen.count)
		print_reports(&merger.problems, FIRST_CAUSE_FIRST);
	else if (readable || scan.records)
		say("no records%s", scan.records ? " match" : "");
	problems_free(&merger.problems);
	index_free(&merger.seen);
	return readable ? EXIT_OK : EXIT_ERROR;
}
