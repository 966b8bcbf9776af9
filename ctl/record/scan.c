// SPDX-License-Identifier: MIT
/*
 * Reads the records in files as people and tools save them, and says what it cannot read.
 * A line goes from util/lines.c through rejoin.c to extract.c. If it is a log's JSON,
 * the message inside takes the same way again, one level down.
 */
#include <json-c/json.h>

#include "ctl/record/extract.h"
#include "ctl/record/rejoin.h"
#include "ctl/record/scan.h"
#include "ctl/util/lines.h"
#include "ctl/util/phrase.h"

#define MAX_COMPLAINTS 20
/* The file, and up to three logs inside one another. */
#define NR_LEVELS 4
/* Docker splits a line after this many bytes, and journald after more. */
#define LOG_PIECE 16384

/* What a file has in place of records. A later one explains more than an earlier one. */
enum content { NOTHING, TEXT, OTHER_JSON, OTHER_LOG, BINARY, REPORTS, ACCOUNTED_FOR };

static const char *const contents[] = {
	[TEXT] = "it has only other text; \"fsctl explain --json\" writes records",
	[OTHER_JSON] = "its JSON is not that of \"fsctl explain --json\", or has lost fields",
	[OTHER_LOG] = "it is a log of other messages",
	[BINARY] = "it has NUL bytes, so it is binary, or text that is not in UTF-8",
	[REPORTS] = "it has reports in words; save them with \"fsctl explain --json\"",
};

struct level {
	struct source *source;
	struct rejoiner rejoiner;
	struct buffer clean_line;
	struct buffer message;
	/* The node that its lines are from, as a log's entry or a heading has named it. */
	struct phrase node;
	unsigned int rules; /* lines of dashes so far */
};

struct source {
	struct scan *scan;
	const char *name;
	size_t line; /* the last one read */
	size_t text_line; /* where the text that is being examined began */
	enum content content;
	struct json_tokener *tokener;
	struct level levels[NR_LEVELS];
};

static void note_content(struct source *source, enum content content)
{
	if (content > source->content)
		source->content = content;
}

static bool may_complain(struct scan *scan)
{
	return scan->complaints++ < MAX_COMPLAINTS;
}

/* Drops a byte-order mark, a carriage return, and colour codes such as those of "jq -C". */
static struct span clean(struct level *level, struct span line)
{
	const char *escape;

	if (span_starts(line, "\xef\xbb\xbf"))
		line.start += strlen("\xef\xbb\xbf");
	while (span_length(line) && line.end[-1] == '\r')
		line.end--;
	if (!span_find(line, "\033["))
		return line;
	while ((escape = span_find(line, "\033["))) {
		buffer_append(&level->clean_line, (struct span){ line.start, escape });
		line = span_skip((struct span){ escape + strlen("\033["), line.end }, "0123456789;");
		line.start += span_starts(line, "m");
	}
	buffer_append(&level->clean_line, line);
	return buffer_take(&level->clean_line);
}

/* dshbak and "clush -b" name the nodes between two lines of dashes, above their output. */
static void follow_headings(struct level *level, struct span line)
{
	struct span name = span_until(line, " ");

	if (span_starts(line, "---------------") && !span_length(span_skip(line, "-")))
		level->rules++;
	else if (level->rules % 2)
		level->node = phrase("%.*s", (int)span_length(name), name.start);
}

static void take_line(struct level *level, size_t number, struct span line)
{
	struct source *source = level->source;
	struct span words;

	line = clean(level, line);
	follow_headings(level, line);
	/* Only the text before any JSON, since a record has names that a user chose. */
	words = span_until(line, "\"{");
	if (silent_nodes_add(&source->scan->silent, words, level->node.text))
		note_content(source, ACCOUNTED_FOR);
	else if (span_find(words, "  why:   "))
		note_content(source, REPORTS);
	else if (memchr(line.start, '\0', span_length(line)))
		note_content(source, BINARY);
	else if (span_length(span_skip(line, " \t[]"))) /* "jq -s" makes [] of no records. */
		note_content(source, TEXT);
	rejoin_line(&level->rejoiner, number, line);
}

static void take_message_lines(struct level *level)
{
	struct span text = buffer_take(&level->message);

	while (span_length(text)) {
		const char *end = span_find(text, "\n") ?: text.end;

		take_line(level, level->source->text_line, (struct span){ text.start, end });
		text.start = end + (end < text.end);
	}
}

static void on_record(void *context, const struct record *record, struct json_object *json)
{
	struct source *source = ((struct level *)context)->source;

	note_content(source, ACCOUNTED_FOR);
	source->scan->records++;
	source->scan->handle(source->scan->context, record, json);
}

static void on_damage(void *context, const char *reason)
{
	struct source *source = ((struct level *)context)->source;

	note_content(source, ACCOUNTED_FOR);
	source->scan->lost_records = true;
	if (may_complain(source->scan))
		say("%s:%zu: damaged record: %s", printable(source->name).text, source->text_line,
		    reason);
}

static void on_message(void *context, struct span text, const char *host)
{
	struct level *outer = context, *level = outer + 1;

	if (level == outer->source->levels + NR_LEVELS) {
		on_damage(outer, "it is inside too many logs");
		return;
	}
	note_content(level->source, OTHER_LOG);
	if (host)
		level->node = phrase("%s", host);
	buffer_append(&level->message, text);
	if (span_length(text) < LOG_PIECE || text.end[-1] == '\n' ||
	    level->message.length > MAX_LINE)
		take_message_lines(level);
}

static void on_text(void *context, size_t number, struct span text)
{
	struct source *source = ((struct level *)context)->source;
	const struct extractor extractor = { on_record, on_damage, on_message, context,
					     source->tokener };

	source->text_line = number;
	if (extract_records(&extractor, text))
		note_content(source, OTHER_JSON);
}

static void on_line(void *context, struct span line)
{
	struct source *source = context;

	take_line(source->levels, ++source->line, line);
}

void scan_file(struct scan *scan, FILE *file, const char *name)
{
	struct source source = { .scan = scan, .name = name, .tokener = must(json_tokener_new()) };
	struct level *level, *end = source.levels + NR_LEVELS;
	const char *problem;

	for (level = source.levels; level < end; level++)
		*level = (struct level){ .source = &source,
					 .rejoiner = { .handle = on_text, .context = level },
					 .node = phrase("%s", name) };
	problem = read_lines(file, on_line, &source);
	for (level = source.levels; level < end; level++) {
		take_message_lines(level);
		rejoin_finish(&level->rejoiner);
		free(level->clean_line.bytes);
		free(level->message.bytes);
	}
	json_tokener_free(source.tokener);

	scan->lost_records |= problem || source.content == BINARY;
	if (!problem && (source.content == NOTHING || source.content == ACCOUNTED_FOR))
		return;
	if (may_complain(scan))
		say("%s %s: %s", problem ? "cannot read" : "no records in", printable(name).text,
		    problem ?: contents[source.content]);
}

/* A file of other text is no failure beside one with records, as among a job's logs. */
bool scan_finish(struct scan *scan)
{
	bool is_clean;

	if (scan->complaints > MAX_COMPLAINTS)
		say("%zu more damaged records and unreadable files are not named",
		    scan->complaints - MAX_COMPLAINTS);
	is_clean = !silent_nodes_report(&scan->silent) && !scan->complaints;
	return !scan->lost_records && (scan->records || is_clean);
}
