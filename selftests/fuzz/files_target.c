// SPDX-License-Identifier: MIT
/* Any bytes as the input of "fsctl explain FILE". */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

void fuzz(char *bytes, size_t length)
{
	char *once, *twice;
	int code;

	free(merged(bytes, length, false, &code));

	/* A merge of merges, as from racks to the cluster, loses nothing. */
	once = merged(bytes, length, true, &code);
	twice = merged(once, strlen(once), true, &code);
	expect_same(once, twice);
	expect(!code);
}
