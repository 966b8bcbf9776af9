// SPDX-License-Identifier: MIT
/*
 * The lines of a file that may be compressed with gzip. A gzip stream may start at any
 * line, as after "cat new.json old.json.gz". gzread() would miss one of the two.
 */
#include <errno.h>
#include <zlib.h>

#include "ctl/util/lines.h"

#define GZIP_MAGIC "\x1f\x8b\x08"
#define CHUNK 16384

struct reader {
	FILE *file;
	line_handler *handle;
	void *context;
	struct buffer line;
	bool past_first_line;
	const char *problem;
	/* Its next_in and avail_in are our place in @chunk, in plain text too. */
	z_stream zlib;
	unsigned char chunk[CHUNK];
};

static const char *foreign_format(struct span line, bool is_first)
{
	static const struct {
		const char *magic;
		const char *problem;
	} formats[] = {
		{ "\xff\xfe", "it is in UTF-16 or UTF-32: save it as UTF-8" },
		{ "\xfe\xff", "it is in UTF-16: save it as UTF-8" },
		{ GZIP_MAGIC, "it is compressed twice: pipe it through zcat" },
		{ "BZh", "it is compressed with bzip2: pipe it through bzcat" },
		{ "\3757zXZ", "it is compressed with xz: pipe it through xzcat" },
		{ "\x28\xb5\x2f\xfd", "it is compressed with zstd: pipe it through zstdcat" },
		{ "\x04\x22\x4d\x18", "it is compressed with lz4: pipe it through lz4cat" },
		{ "PK\x03\x04", "it is a zip archive: pipe it through \"unzip -p\"" },
		{ "LPKSHHRH", "it is a binary journal: read it with \"journalctl --file\"" },
	};
	size_t i;

	/* Further on in a file, a short magic number could well be chance. */
	for (i = 0; i < ARRAY_SIZE(formats); i++)
		if (span_starts(line, formats[i].magic) &&
		    (is_first || strlen(formats[i].magic) > 3))
			return formats[i].problem;
	return NULL;
}

static void end_line(struct reader *reader)
{
	struct span line = buffer_take(&reader->line);
	const char *problem = foreign_format(line, !reader->past_first_line);

	reader->past_first_line = true;
	if (problem)
		reader->problem = problem;
	else
		reader->handle(reader->context, line);
}

/* Consumes @text up to the end of its first line, and returns how many bytes that is. */
static size_t add_text(struct reader *reader, const unsigned char *text, size_t length)
{
	const unsigned char *newline = memchr(text, '\n', length), *end = newline ?: text + length;

	buffer_append(&reader->line, (struct span){ (const char *)text, (const char *)end });
	if (reader->line.length > MAX_LINE) {
		reader->line.length = 0;
		reader->problem = "it has a line of over 256 MiB";
	} else if (newline) {
		end_line(reader);
	}
	return end - text + !!newline;
}

/* Returns whether there is more input. Unless the file ends, there is enough for the magic. */
static bool refill(struct reader *reader)
{
	z_stream *zlib = &reader->zlib;

	if (zlib->avail_in < strlen(GZIP_MAGIC)) {
		zlib->next_in = memmove(reader->chunk, zlib->next_in, zlib->avail_in);
		zlib->avail_in += fread(reader->chunk + zlib->avail_in, 1, CHUNK - zlib->avail_in,
					reader->file);
		if (ferror(reader->file))
			reader->problem = strerror(errno);
	}
	return zlib->avail_in && !reader->problem;
}

static void read_gzip_stream(struct reader *reader)
{
	z_stream *zlib = &reader->zlib;
	unsigned char text[CHUNK], *next;
	int status = inflateReset(zlib);

	while (status == Z_OK && !reader->problem) {
		refill(reader);
		zlib->next_out = text;
		zlib->avail_out = sizeof(text);
		status = inflate(zlib, Z_NO_FLUSH);
		for (next = text; next < zlib->next_out && !reader->problem;)
			next += add_text(reader, next, zlib->next_out - next);
	}
	if (status != Z_STREAM_END && !reader->problem)
		reader->problem = status == Z_BUF_ERROR ? "its gzip data is cut short" :
							  "its gzip data is damaged";
}

const char *read_lines(FILE *file, line_handler *handle, void *context)
{
	struct reader reader = { .file = file, .handle = handle, .context = context };
	z_stream *zlib = &reader.zlib;

	zlib->next_in = reader.chunk;
	/* Adding 16 selects gzip's header in place of zlib's. */
	if (inflateInit2(zlib, MAX_WBITS + 16) != Z_OK)
		must(NULL);
	while (refill(&reader)) {
		size_t used;

		if (zlib->avail_in >= strlen(GZIP_MAGIC) &&
		    !memcmp(zlib->next_in, GZIP_MAGIC, strlen(GZIP_MAGIC))) {
			read_gzip_stream(&reader);
			continue;
		}
		used = add_text(&reader, zlib->next_in, zlib->avail_in);
		zlib->next_in += used;
		zlib->avail_in -= used;
	}
	if (reader.line.length)
		end_line(&reader);
	inflateEnd(zlib);
	free(reader.line.bytes);
	return reader.problem;
}
