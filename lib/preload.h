/* SPDX-License-Identifier: MIT */
/* Editing LD_PRELOAD. The Slurm plugin, which is built on its own, has a copy of this file. */
#ifndef FORKSAFE_LIB_PRELOAD_H
#define FORKSAFE_LIB_PRELOAD_H

#include <string.h>

#define PRELOAD_VARIABLE	"LD_PRELOAD"
#define PRELOAD_SEPARATORS	": "

/* Takes libforksafe out of @list, in place, from whichever directory it is named. */
static inline void preload_remove_library(char *list)
{
	static const char name[] = "libforksafe.so";
	char *entry = list;

	while (*entry) {
		size_t length = strcspn(entry, PRELOAD_SEPARATORS);
		const char *slash = memrchr(entry, '/', length);
		char *next = entry + length + !!entry[length];

		if (strncmp(slash ? slash + 1 : entry, name, sizeof(name) - 1)) {
			entry = next;
			continue;
		}
		/* The last entry takes the separator before it. */
		if (!*next && entry != list)
			entry--;
		memmove(entry, next, strlen(next) + 1);
	}
}

#endif /* FORKSAFE_LIB_PRELOAD_H */
