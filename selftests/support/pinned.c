// SPDX-License-Identifier: MIT
/* Evidence that a fork really has registered memory to deal with. */
#include <stdlib.h>
#include <unistd.h>

#include "module.h"
#include "pinned.h"
#include "util.h"

#define BATCH 64

bool checks_marks(void)
{
	return getenv("JOB_CHECKS_MARKS");
}

size_t pinned_bytes(void)
{
	return proc_number("/proc/self/status", "VmPin:") * KIB;
}

size_t marked_bytes(const void *start, size_t length)
{
	struct forksafe_list_marks arg = { HEADER(arg), .pid = getpid() };
	struct forksafe_mark_entry marks[BATCH], *mark;
	int fd = device_open();
	size_t sum = 0;

	do {
		arg.marks = (struct forksafe_array){ (uintptr_t)marks, sizeof(*marks), BATCH };
		require(!call(fd, FORKSAFE_LIST_MARKS, &arg));
		for (mark = marks; mark < marks + arg.marks.count; mark++) {
			if (mark->address < (uintptr_t)start + length &&
			    mark->address + mark->length > (uintptr_t)start)
				sum += mark->pinned_bytes;
			arg.after_address = mark->address;
			arg.after_length = mark->length;
			arg.after_serial = mark->serial;
		}
	} while (arg.marks.count);
	close(fd);
	return sum;
}

void require_pinned(const void *start, size_t length)
{
	require(pinned_bytes() >= length);
	require(!checks_marks() || marked_bytes(start, length) >= length);
}
