// SPDX-License-Identifier: MIT
/* Finds the records in what srun, pdsh or clush collected, among prefixes and other output. */
#include <errno.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/record/record_json.h"
#include "ctl/record/scan.h"
#include "ctl/util/array.h"
#include "ctl/util/index.h"

/* How fsctl starts a record. No string can hold it, since quotes are escaped there. */
#define OPENING "{\"format\":"

/* "srun --label" breaks a line after this many bytes, and labels each piece. */
#define SRUN_PIECE 1024
#define MAX_RECORD (16 * SRUN_PIECE)

struct span {
	const char *start;
	const char *end;
};

/* The pieces so far of one task's record. */
struct pieces {
	char *text;
	size_t length;
	size_t line;
};

struct scanner {
	const char *name;
	record_handler *handle;
	void *context;
	struct json_tokener *tokener;
	size_t damaged;
	struct index by_label;
	struct pieces **tasks;
	size_t nr_tasks;
};

static size_t length_of(struct span span)
{
	return span.end - span.start;
}

static const char *find(struct span span, const char *text)
{
	return memmem(span.start, length_of(span), text, strlen(text));
}

static bool starts_with(struct span span, const char *text)
{
	return length_of(span) >= strlen(text) && !memcmp(span.start, text, strlen(text));
}

/* Tells ours, even if an end is missing or jq has been at it, from a program's own JSON. */
static bool is_record(struct span span)
{
	static const char start[] = OPENING "1,\"host\":";

	if (find(span, "\"first_bad_address\"") || find(span, "\"peer_labels\"") ||
	    (find(span, "\"serial\"") && (find(span, "\"format\"") || find(span, "\"cause\""))) ||
	    (find(span, "\"requested_bytes\"") && find(span, "\"transferred_bytes\"")))
		return true;
	return starts_with(span, OPENING) && !find(span, "}") &&
	       (starts_with(span, start) || length_of(span) < strlen(start));
}

static void complain(struct scanner *scanner, size_t line, const char *reason)
{
	say("%s:%zu: damaged record: %s", printable(scanner->name).text, line, reason);
	scanner->damaged++;
}

/*
 * Moves @span past the value. json-c 0.18 takes bytes beyond ASCII for control
 * characters, so it is given each as printable() would write it.
 */
static struct json_object *tokenize(struct json_tokener *tokener, struct span *span)
{
	const char *end = length_of(*span) < MAX_RECORD ? span->end : span->start + MAX_RECORD;

	json_tokener_reset(tokener);
	while (span->start < end) {
		struct json_object *json;
		char escape[sizeof("\\\\xNN")];
		int ascii = 0;

		while (span->start + ascii < end && !(span->start[ascii] & 0x80))
			ascii++;
		if (ascii) {
			json = json_tokener_parse_ex(tokener, span->start, ascii);
			span->start += json ? (int)json_tokener_get_parse_end(tokener) : ascii;
		} else {
			snprintf(escape, sizeof(escape), "\\\\x%02x", *span->start++ & 0xff);
			json = json_tokener_parse_ex(tokener, escape, sizeof(escape) - 1);
		}
		if (json_tokener_get_error(tokener) != json_tokener_continue)
			return json;
	}
	return NULL;
}

static void parse(struct scanner *scanner, size_t line, struct span span)
{
	enum json_tokener_error error;
	struct json_object *json;
	struct record record;
	struct phrase damage;

	span.start = find(span, "{");
	if (!span.start) {
		complain(scanner, line, "its start is missing");
		return;
	}

	json = tokenize(scanner->tokener, &span);
	if (!json) {
		error = json_tokener_get_error(scanner->tokener);
		complain(scanner, line,
			 error == json_tokener_continue ? "its end is missing" :
							  json_tokener_error_desc(error));
		return;
	}

	damage = record_from_json(&record, json);
	if (*damage.text)
		complain(scanner, line, damage.text);
	else
		scanner->handle(scanner->context, &record, json);
	json_object_put(json);

	if (!*damage.text && is_record(span))
		complain(scanner, line, "a line has the end of a second one");
}

/* Where hosts write at once, a record can begin in the middle of another's line. */
static void scan_line(struct scanner *scanner, size_t line, struct span rest)
{
	while (length_of(rest)) {
		const char *next = find((struct span){ rest.start + 1, rest.end }, OPENING);
		struct span part = { rest.start, next ?: rest.end };

		if (is_record(part))
			parse(scanner, line, part);
		rest.start = part.end;
	}
}

static void finish_pieces(struct scanner *scanner, struct pieces *pieces)
{
	if (!pieces->text)
		return;
	scan_line(scanner, pieces->line,
		  (struct span){ pieces->text, pieces->text + pieces->length });
	free(pieces->text);
	*pieces = (struct pieces){};
}

/* Returns whether @text is a piece of a longer line, and has been taken as such. */
static bool join_pieces(struct scanner *scanner, size_t line, struct span text)
{
	/* A label is a task's number, after its component's in a heterogeneous job. */
	const char *label = text.start + strspn(text.start, " ");
	int label_length = (int)strspn(label, "P0123456789 ");
	struct span piece = { label + label_length, text.end };
	struct pieces *pieces;
	void **slot;

	if (!label_length || !starts_with(piece, ": "))
		return false;
	piece.start += strlen(": ");

	slot = index_slot(&scanner->by_label, "%.*s", label_length, label);
	if (!*slot) {
		*slot = must(calloc(1, sizeof(*pieces)));
		*APPEND(scanner->tasks, scanner->nr_tasks) = *slot;
	}
	pieces = *slot;
	if (starts_with(piece, OPENING)) {
		finish_pieces(scanner, pieces);
		pieces->line = line;
	} else if (!pieces->text) {
		return false;
	}

	pieces->text = must(realloc(pieces->text, pieces->length + length_of(piece) + 1));
	memcpy(pieces->text + pieces->length, piece.start, length_of(piece));
	pieces->length += length_of(piece);
	if (length_of(piece) != SRUN_PIECE || pieces->length >= MAX_RECORD)
		finish_pieces(scanner, pieces);
	return true;
}

static struct span trim_line(const struct scanner *scanner, size_t line, struct span text)
{
	if (line == 1 && (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff")))
		die(EXIT_ERROR, "%s is in UTF-16: save it as UTF-8", printable(scanner->name).text);
	if (starts_with(text, "\xef\xbb\xbf"))
		text.start += strlen("\xef\xbb\xbf");
	while (length_of(text) && (text.end[-1] == '\n' || text.end[-1] == '\r'))
		text.end--;
	return text;
}

size_t scan_records(FILE *file, const char *name, record_handler *handle, void *context)
{
	struct scanner scanner = { .name = name, .handle = handle, .context = context };
	size_t capacity = 0, line = 0, i;
	char *buffer = NULL;
	ssize_t length;

	scanner.tokener = must(json_tokener_new());
	json_tokener_set_flags(scanner.tokener,
			       JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
	while ((length = getline(&buffer, &capacity, file)) >= 0) {
		struct span text = { buffer, buffer + length };

		text = trim_line(&scanner, ++line, text);
		if (!join_pieces(&scanner, line, text))
			scan_line(&scanner, line, text);
	}
	if (!feof(file))
		die(EXIT_ERROR, "cannot read %s: %s", printable(name).text, strerror(errno));

	for (i = 0; i < scanner.nr_tasks; i++) {
		finish_pieces(&scanner, scanner.tasks[i]);
		free(scanner.tasks[i]);
	}
	free(scanner.tasks);
	index_free(&scanner.by_label);
	json_tokener_free(scanner.tokener);
	free(buffer);
	return scanner.damaged;
}
