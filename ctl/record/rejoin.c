// SPDX-License-Identifier: MIT
/*
 * Puts together records that span lines, because srun broke them or jq indented them.
 * The lines of many nodes may be interleaved, and their prefixes tell them apart.
 */
#include <ctype.h>

#include "ctl/record/extract.h"
#include "ctl/record/rejoin.h"
#include "ctl/util/array.h"
#include "ctl/util/lines.h"

/* "srun --label" breaks a line after this many bytes, and labels each piece. */
#define SRUN_PIECE 1024
#define MAX_PREFIX 256
#define BLANKS " \t"

/* The text so far from one writer. It is open while @text is not empty. */
struct partial {
	struct buffer text;
	size_t first_line;
	/* For indented JSON: the objects that are open, and the outermost one's indentation. */
	long depth;
	size_t indent;
};

/* A line that may be part of indented JSON. */
struct indented {
	struct span prefix;
	size_t indent;
	struct span json;
};

/* Returns the partial of @key. Unless it @opens one, returns NULL if none is open. */
static struct partial *find_partial(struct rejoiner *rejoiner, const char *key, bool opens)
{
	void **slot = index_slot(&rejoiner->by_prefix, "%s", key);
	struct partial *partial = *slot;

	if (!partial && opens) {
		partial = must(calloc(1, sizeof(*partial)));
		*APPEND(rejoiner->partials, rejoiner->nr_partials) = partial;
		*slot = partial;
	}
	return opens || (partial && partial->text.length) ? partial : NULL;
}

static void flush(struct rejoiner *rejoiner, struct partial *partial)
{
	if (!partial->text.length)
		return;
	rejoiner->nr_open--;
	rejoiner->handle(rejoiner->context, partial->first_line, buffer_take(&partial->text));
	free(partial->text.bytes);
	*partial = (struct partial){};
}

static void extend(struct rejoiner *rejoiner, struct partial *partial, size_t number,
		   struct span text, bool is_last)
{
	if (!partial->text.length) {
		partial->first_line = number;
		rejoiner->nr_open++;
	}
	buffer_append(&partial->text, text);
	if (is_last || partial->text.length > MAX_LINE)
		flush(rejoiner, partial);
}

/* Returns whether @line is a piece of a longer one, and has been taken as such. */
static bool join_srun_piece(struct rejoiner *rejoiner, size_t number, struct span line)
{
	/* A label is a task's number, after its component's in a heterogeneous job. */
	struct span piece = span_skip(line, "P0123456789 "), label = { line.start, piece.start };
	char key[MAX_PREFIX];
	struct partial *partial;
	bool is_full;

	if (!span_length(label) || span_length(label) > MAX_PREFIX || !span_starts(piece, ": "))
		return false;
	piece.start += strlen(": ");
	is_full = span_length(piece) == SRUN_PIECE;
	if (!is_full && !rejoiner->nr_open)
		return false;

	/* The newline keeps these keys apart from those of indented JSON. */
	snprintf(key, sizeof(key), "\n%.*s", (int)span_length(label), label.start);
	partial = find_partial(rejoiner, key, is_full);
	if (!partial)
		return false;
	extend(rejoiner, partial, number, piece, !is_full);
	return true;
}

/* What a line of an array can be, other than a string or an object. */
static bool is_array_part(struct span word)
{
	return !span_length(span_skip(word, "[],+-.0123456789eE")) || span_starts(word, "true") ||
	       span_starts(word, "false") || span_starts(word, "null");
}

static bool split_indented(struct span line, struct indented *parts)
{
	const char *start = span_until(line, "\"{}").end, *end;

	if (start == line.end) {
		while (start > line.start && !is_one_of(start[-1], BLANKS))
			start--;
		if (start == line.end || !is_array_part((struct span){ start, line.end }))
			return false;
	}
	while (start > line.start && is_one_of(start[-1], "[]"))
		start--;
	for (end = start; end > line.start && is_one_of(end[-1], BLANKS);)
		end--;
	*parts = (struct indented){ { line.start, end }, start - end, { start, line.end } };
	while (is_one_of(parts->json.end[-1], BLANKS))
		parts->json.end--;
	return span_length(parts->prefix) < MAX_PREFIX && !span_find(parts->json, RECORD_OPENING) &&
	       !span_starts(span_skip(parts->json, "["), "{\"");
}

static bool is_time(struct span word)
{
	const char *colon = span_find(word, ":");

	return colon && colon > word.start && colon + 1 < word.end &&
	       isdigit((unsigned char)colon[-1]) && isdigit((unsigned char)colon[1]);
}

/* The prefix without any time of day, which changes from line to line in a log. */
static void make_key(struct span prefix, char *key)
{
	while (span_length(prefix)) {
		struct span word = span_until(span_skip(prefix, BLANKS), BLANKS);

		if (!is_time(word))
			key = mempcpy(key, prefix.start, word.end - prefix.start);
		prefix.start = word.end;
	}
	*key = '\0';
}

/* A file that was cut at the top starts with a line such as: "pid": 70, */
static bool is_member(struct span json)
{
	return span_starts(json, "\"") &&
	       span_starts((struct span){ span_until(span_skip(json, "\""), "\"").end, json.end },
			   "\": ");
}

/* Returns whether @line is part of an indented object, and has been taken as such. */
static bool join_indented(struct rejoiner *rejoiner, size_t number, struct span line)
{
	struct partial *partial;
	struct indented parts;
	char key[MAX_PREFIX];
	bool opens, may_start;

	if (!split_indented(line, &parts))
		return false;
	opens = parts.json.end[-1] == '{';
	may_start = opens || is_member(parts.json);
	if (!may_start && !rejoiner->nr_open)
		return false;
	make_key(parts.prefix, key);
	partial = find_partial(rejoiner, key, may_start);
	if (!partial)
		return false;

	/* The next object begins, although this one has not ended. */
	if (span_is(parts.json, "{") && parts.indent <= partial->indent)
		flush(rejoiner, partial);
	if (partial->text.length) {
		partial->depth += opens - span_starts(span_skip(parts.json, "]"), "}");
	} else {
		partial->depth = 1;
		partial->indent = parts.indent;
	}
	extend(rejoiner, partial, number, parts.json, !partial->depth);
	return true;
}

void rejoin_line(struct rejoiner *rejoiner, size_t number, struct span line)
{
	if (!join_srun_piece(rejoiner, number, line) && !join_indented(rejoiner, number, line))
		rejoiner->handle(rejoiner->context, number, line);
}

void rejoin_finish(struct rejoiner *rejoiner)
{
	size_t i;

	for (i = 0; i < rejoiner->nr_partials; i++) {
		flush(rejoiner, rejoiner->partials[i]);
		free(rejoiner->partials[i]);
	}
	free(rejoiner->partials);
	index_free(&rejoiner->by_prefix);
}
