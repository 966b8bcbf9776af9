// SPDX-License-Identifier: MIT
/* The records in any bytes read the same once they are indented, put in a log or compressed. */
#include <stdio.h>
#include <zlib.h>

#include "ctl/util/json.h"
#include "ctl/util/span.h"
#include "fuzz.h"

typedef void saver(FILE *to, const char *line);

static void save_indented(FILE *to, const char *line)
{
	struct json_object *json = must(json_tokener_parse(line));
	char *text = must(strdup(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PRETTY |
								      JSON_C_TO_STRING_SPACED)));
	char *rest = text, *piece;

	while ((piece = strsep(&rest, "\n")))
		fprintf(to, "n1: %s\nn2: other output\n", piece);
	free(text);
	json_object_put(json);
}

static void save_in_journal(FILE *to, const char *line)
{
	struct json_object *entry = must(json_object_new_object());

	add_value(entry, "MESSAGE", json_object_new_string(line));
	fprintf(to, "%s\n", json_text(entry));
	json_object_put(entry);
}

/* Each line is a gzip stream of its own, with plain text after it. */
static void save_compressed(FILE *to, const char *line)
{
	z_stream zlib = { .next_in = (Bytef *)line, .avail_in = strlen(line) };
	Bytef *bytes;

	expect(deflateInit2(&zlib, 1, Z_DEFLATED, 9 + 16, 1, Z_DEFAULT_STRATEGY) == Z_OK);
	zlib.avail_out = deflateBound(&zlib, zlib.avail_in);
	bytes = must(malloc(zlib.avail_out));
	zlib.next_out = bytes;
	expect(deflate(&zlib, Z_FINISH) == Z_STREAM_END);
	fwrite(bytes, 1, zlib.total_out, to);
	fputc('\n', to);
	deflateEnd(&zlib);
	free(bytes);
}

static void expect_to_survive(const char *records, saver *save)
{
	char *copy = must(strdup(records)), *rest = copy, *line, *saved;
	size_t length;
	FILE *file = must(open_memstream(&saved, &length));
	int code;

	while (*(line = strsep(&rest, "\n")))
		save(file, line);
	expect(!fclose(file));
	expect_same(must(strdup(records)), merged(saved, length, true, &code));
	expect(!code);
	free(saved);
	free(copy);
}

void fuzz(char *bytes, size_t length)
{
	int code;
	char *records = merged(bytes, length, true, &code);

	if (*records) {
		expect_to_survive(records, save_indented);
		expect_to_survive(records, save_in_journal);
		expect_to_survive(records, save_compressed);
	}
	free(records);
}
