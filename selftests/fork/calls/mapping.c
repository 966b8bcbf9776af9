// SPDX-License-Identifier: MIT
/* Trials of the calls that split, join, move and protect mappings. */
#include <sys/syscall.h>
#include <unistd.h>

#include "trial.h"

/* Newer than most C libraries. The number is the same on every architecture. */
#define MSEAL 462
#define REMAP_DONT_UNMAP 4

static int mappings(const struct subject *subject)
{
	return mappings_between(subject->start, subject->length);
}

TRIAL(maps)
{
	see(subject, "%d mappings", mappings(subject));
}

TRIAL(vm_flags)
{
	see(subject, "%s", flags_at(middle(subject)));
}

TRIAL(munmap)
{
	works(subject, munmap(middle(subject), subject->part));
	parts_hold(subject, 1, 1, UNKNOWN);
	see_access(subject);
}

TRIAL(munmap_one_page)
{
	if (works(subject, munmap(middle(subject), PAGE)))
		parts_hold(subject, 1, 1, UNKNOWN);
	see_access(subject);
}

TRIAL(mmap_fixed)
{
	map_over(middle(subject), subject->part, MAP_PRIVATE);
	parts_hold(subject, 1, 1, ZEROES);
	see_access(subject);
}

TRIAL(mprotect)
{
	static const int protections[] = { PROT_NONE, PROT_READ, PROT_READ | PROT_EXEC,
					   READ_WRITE };
	size_t i;

	for (i = 0; i < sizeof(protections) / sizeof(*protections); i++) {
		works(subject, mprotect(subject->start, 3 * subject->part, protections[i]));
		see_access(subject);
	}
	write_parts(subject, 1, 1, WRITTEN);
}

/* As a garbage collector does. Mappings that never join again run into vm.max_map_count. */
TRIAL(mprotect_split_and_join)
{
	size_t step = subject->backing == HUGETLB ? subject->part : subject->part / 8;
	int before = mappings(subject);
	char *at;

	write_parts(subject, 2, 1, WRITTEN);
	for (at = subject->start; at < subject->start + subject->length; at += step)
		require(!mprotect(at, step, PROT_READ) && !mprotect(at, step, READ_WRITE));
	see(subject, "%s mappings", mappings(subject) > before ? "more" : "no more");
}

TRIAL(pkey_mprotect)
{
	int key = pkey_alloc(0, PKEY_DISABLE_WRITE);

	if (!works(subject, key))
		return;
	works(subject, pkey_mprotect(subject->start, 3 * subject->part, READ_WRITE, key));
	see_access(subject);
	require(!pkey_set(key, 0));
	see_access(subject);
}

TRIAL(mseal)
{
	works(subject, syscall(MSEAL, subject->start, subject->length, 0));
	works(subject, mprotect(middle(subject), subject->part, PROT_READ));
	see_access(subject);
}

/* Takes @count parts from @first to a length of @new_count parts. */
static void remap(struct subject *subject, int first, int count, int new_count, int flags)
{
	size_t length = count * subject->part, new_length = new_count * subject->part;
	char *old = subject->at[first];
	char *new = mremap(old, length, new_length, flags, elsewhere(subject));

	if (!works(subject, new))
		return;
	see(subject, new == old ? "in place" : "moved");
	parts_moved(subject, first, count, new);
	if (new_count < count)
		parts_hold(subject, first + new_count, count - new_count, UNKNOWN);
	if (new_count > count)
		require(is_zero(new + length, new_length - length));
	if (flags & REMAP_DONT_UNMAP)
		require(is_zero(old, length));
	write_parts(subject, first, 1, WRITTEN);
}

TRIAL(mremap_shrink)
{
	remap(subject, 1, 2, 1, 0);
}

TRIAL(mremap_grow_in_place)
{
	require(!munmap(subject->at[3], subject->part));
	parts_hold(subject, 3, 1, UNKNOWN);
	remap(subject, 1, 2, 3, 0);
}

TRIAL(mremap_grow_and_move)
{
	remap(subject, 1, 2, 3, MREMAP_MAYMOVE);
}

TRIAL(mremap_move)
{
	remap(subject, 1, 2, 2, MREMAP_MAYMOVE | MREMAP_FIXED);
}

TRIAL(mremap_dontunmap)
{
	remap(subject, 1, 2, 2, MREMAP_MAYMOVE | MREMAP_FIXED | REMAP_DONT_UNMAP);
}

/* These cross the edges of the marked range, if it is only a part. */
TRIAL(mremap_shrink_all)
{
	remap(subject, 0, PARTS, 2, 0);
}

/* As Python's mmap.resize() does. */
TRIAL(mremap_grow_all)
{
	remap(subject, 0, PARTS, PARTS + 1, MREMAP_MAYMOVE);
}

TRIAL(mremap_move_all)
{
	remap(subject, 0, PARTS, PARTS, MREMAP_MAYMOVE | MREMAP_FIXED);
}

TRIAL(msync)
{
	works(subject, msync(subject->start, subject->length, MS_SYNC));
	works(subject, msync(subject->start, subject->length, MS_ASYNC | MS_INVALIDATE));
}
