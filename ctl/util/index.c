// SPDX-License-Identifier: MIT
/* A balanced tree, so that no choice of keys can make it slow. */
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/util/index.h"

struct pair {
	char *key;
	void *value;
};

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

static void free_pair(void *pair)
{
	free(((struct pair *)pair)->key);
	free(pair);
}

void **index_slot(struct index *index, const char *key_format, ...)
{
	struct pair *fresh = must(calloc(1, sizeof(*fresh))), *pair;
	va_list arguments;

	va_start(arguments, key_format);
	if (vasprintf(&fresh->key, key_format, arguments) < 0)
		must(NULL);
	va_end(arguments);

	pair = *(struct pair **)must(tsearch(fresh, &index->tree, compare));
	if (pair == fresh)
		index->count++;
	else
		free_pair(fresh);
	return &pair->value;
}

void index_free(struct index *index)
{
	tdestroy(index->tree, free_pair);
	*index = (struct index){};
}
