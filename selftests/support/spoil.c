// SPDX-License-Identifier: MIT
/* The mistakes that programs make with their buffers. */
#include <string.h>
#include <sys/mman.h>

#include "spoil.h"
#include "util.h"

char *spoil(char *buffer, size_t length, bool sends, const char *fault, const char *victim)
{
	bool read_only = !strcmp(fault, "read-only");
	char *half = buffer + length / 2;

	if (sends != (victim ? !strcmp(victim, "sender") : !read_only))
		return NULL;
	if (!strcmp(fault, "unmapped"))
		require(!munmap(half, length / 2));
	else if (read_only || !strcmp(fault, "no-access"))
		require(!mprotect(half, length / 2, read_only ? PROT_READ : PROT_NONE));
	else
		return NULL;
	return buffer + length / 2;
}
