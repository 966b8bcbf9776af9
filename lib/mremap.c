// SPDX-License-Identifier: MIT
/*
 * The pieces into which atfork.c splits a mapping never merge in the child, as the fork
 * gives each an anon_vma of its own. The kernel's mremap() takes one VMA only, and fails
 * with EFAULT across them. So here it is done piece by piece.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/atfork.h"
#include "lib/client.h"
#include "lib/interpose.h"
#include "lib/maps.h"

/* MREMAP_DONTUNMAP, which glibc names from 2.32 on. */
#define DONTUNMAP 4
#define MOVE_TO (MREMAP_MAYMOVE | MREMAP_FIXED)
#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* A move and its undoing add up to seven VMAs, and the kernel wants six more to spare. */
#define SPARE_VMAS 16

struct remap {
	char *old;
	size_t old_size;
	size_t new_size;
	int flags;
	char *new;

	/* What is kept of the old range is @head, and then @tail in its last VMA. */
	size_t head;
	size_t tail;
	size_t growth;
	struct maps maps;
};

/* The pieces do not go through libc, where some releases of UCX drop the last argument. */
static void *raw_mremap(void *old, size_t old_size, size_t new_size, int flags, void *new)
{
	return (void *)syscall(SYS_mremap, old, old_size, new_size, flags, new);
}

static typeof(mremap) *libc_mremap;

/* dlsym() may allocate, and an allocator may call mremap(): so look it up early. */
static __attribute__((constructor)) void find_libc_mremap(void)
{
	libc_mremap = dlsym(RTLD_NEXT, "mremap");
}

static void *next_mremap(void *old, size_t old_size, size_t new_size, int flags, void *new)
{
	/* In an earlier constructor, UCX may be testing that it sees this call in libc. */
	if (!libc_mremap)
		find_libc_mremap();
	return libc_mremap(old, old_size, new_size, flags, new);
}

/* Any other call is for the kernel to refuse. */
static bool is_valid(const struct remap *remap)
{
	uintptr_t old = (uintptr_t)remap->old, new = (uintptr_t)remap->new;
	int flags = remap->flags;

	if ((flags & ~(MOVE_TO | DONTUNMAP)) || (flags && !(flags & MREMAP_MAYMOVE)) ||
	    old % getpagesize() || old + remap->old_size <= old || !remap->new_size ||
	    ((flags & DONTUNMAP) && remap->old_size != remap->new_size))
		return false;
	return !(flags & MREMAP_FIXED) ||
	       (!(new % getpagesize()) && new + remap->new_size > new &&
		(new >= old + remap->old_size || old >= new + remap->new_size));
}

/* Tells whether the range is in several VMAs that could have been one. */
static bool find_pieces(struct remap *remap)
{
	size_t kept = MIN(remap->old_size, remap->new_size);
	uintptr_t start = (uintptr_t)remap->old;
	struct vma first, vma;

	if (!maps_find(&remap->maps, start, &first))
		return false;
	for (vma = first; vma.is_plain && vma.end - start < kept;) {
		remap->head = vma.end - start;
		if (!maps_find(&remap->maps, vma.end, &vma) ||
		    memcmp(vma.protection, first.protection, sizeof(vma.protection)))
			return false;
	}
	remap->tail = kept - remap->head;
	remap->growth = remap->new_size - kept;
	return vma.is_plain && remap->head;
}

/* At vm.max_map_count, a move could stop halfway and find no way back. */
static bool has_spare_vmas(void)
{
	size_t page = getpagesize(), size = (SPARE_VMAS + 1) * page, offset = page;
	char *trial = mmap(NULL, size, PROT_NONE, RESERVATION, -1, 0);

	if (trial == MAP_FAILED)
		return false;
	while (offset < size && !mprotect(trial + offset, page, PROT_READ))
		offset += 2 * page;
	munmap(trial, size);
	return offset >= size;
}

/* Returns how many bytes it has moved. */
static size_t move_vmas(struct maps *maps, char *from, char *to, size_t size, int flags)
{
	size_t done, length;
	struct vma vma;

	maps_rewind(maps);
	for (done = 0; done < size; done += length) {
		errno = EFAULT;
		if (!maps_find(maps, (uintptr_t)from + done, &vma))
			break;
		length = MIN(vma.end - (uintptr_t)from, size) - done;
		if (raw_mremap(from + done, length, length, flags, to + done) == MAP_FAILED)
			break;
	}
	return done;
}

/* If another thread has mapped the vacant place, to return would give the caller its bytes. */
static void move_back(struct remap *remap, char *from, char *to, size_t size)
{
	static const char message[] = "forksafe: cannot undo a failed mremap()\n";
	char *place = to;

	if (!size || from == to)
		return;
	if (!(remap->flags & DONTUNMAP))
		place = mmap(to, size, PROT_NONE, RESERVATION | MAP_FIXED_NOREPLACE, -1, 0);
	if (place == to && move_vmas(&remap->maps, from, to, size, MOVE_TO) == size)
		return;
	syscall(SYS_write, STDERR_FILENO, message, sizeof(message) - 1);
	abort();
}

/* Moves all to the reservation at @new. A failure leaves the old range as it was. */
static void *move_pieces(struct remap *remap, char *new)
{
	size_t head = remap->head, tail = remap->tail, grown = tail + remap->growth, moved = 0;
	int flags = MOVE_TO | (remap->flags & DONTUNMAP), error;
	/* Growth is what a limit may refuse, so it comes first, to wherever there is room. */
	char *last = raw_mremap(remap->old + head, tail, grown, MREMAP_MAYMOVE, NULL);

	if (last != MAP_FAILED) {
		moved = move_vmas(&remap->maps, remap->old, new, head, flags);
		if (moved == head &&
		    raw_mremap(last, grown, grown, flags, new + head) != MAP_FAILED)
			return new;
	}

	error = errno;
	munmap(new + moved, remap->new_size - moved);
	if (last != MAP_FAILED) {
		if (remap->growth)
			munmap(last + tail, remap->growth);
		move_back(remap, last, remap->old + head, tail);
		move_back(remap, new, remap->old, moved);
	}
	errno = error;
	return MAP_FAILED;
}

static void *remap_pieces(struct remap *remap)
{
	int fixed = remap->flags & MREMAP_FIXED ? MAP_FIXED : 0;
	char *new;

	if (!(remap->flags & (MREMAP_FIXED | DONTUNMAP))) {
		if (raw_mremap(remap->old + remap->head, remap->tail, remap->tail + remap->growth,
			       0, NULL) != MAP_FAILED)
			return remap->old;
		if (errno != ENOMEM || !(remap->flags & MREMAP_MAYMOVE))
			return MAP_FAILED;
	}
	if (!has_spare_vmas())
		return MAP_FAILED;

	/* This call changes nothing, but tells registration caches that the range goes away. */
	if (fixed)
		next_mremap(remap->old, remap->old_size, remap->old_size, 0, NULL);
	new = mmap(fixed ? remap->new : NULL, remap->new_size, PROT_NONE, RESERVATION | fixed, -1,
		   0);
	if (new == MAP_FAILED || move_pieces(remap, new) == MAP_FAILED)
		return MAP_FAILED;
	if (remap->old_size > remap->new_size)
		munmap(remap->old + remap->new_size, remap->old_size - remap->new_size);
	return new;
}

/* Returns false, and has changed nothing, unless the call is valid and is on pieces. */
static bool try_pieces(void *old, size_t old_size, size_t new_size, int flags, void **new)
{
	struct remap remap = {
		.old = old,
		.old_size = roundup(old_size, getpagesize()),
		.new_size = roundup(new_size, getpagesize()),
		.flags = flags,
		.new = *new,
	};
	bool found;

	if (!is_valid(&remap) || !maps_open(&remap.maps))
		return false;
	found = find_pieces(&remap);
	if (found)
		*new = remap_pieces(&remap);
	maps_close(&remap.maps);
	return found;
}

static void *mremap_in_child(void *old, size_t old_size, size_t new_size, int flags, void *new)
{
	int saved_errno = errno;

	/*
	 * With MREMAP_FIXED the kernel cannot be tried first. It may unmap the destination
	 * before it fails, and another thread's mmap() could then be given that place.
	 */
	if (flags & MREMAP_FIXED) {
		if (!try_pieces(old, old_size, new_size, flags, &new))
			new = next_mremap(old, old_size, new_size, flags, new);
	} else {
		new = next_mremap(old, old_size, new_size, flags, new);
		if (new == MAP_FAILED && errno == EFAULT &&
		    !try_pieces(old, old_size, new_size, flags, &new))
			errno = EFAULT;
	}
	if (new != MAP_FAILED)
		errno = saved_errno;
	return new;
}

EXPORT typeof(mremap) mremap_hook;
INTERPOSE(mremap);

void *mremap_hook(void *old, size_t old_size, size_t new_size, int flags, ...)
{
	va_list arguments;
	void *new;

	va_start(arguments, flags);
	new = flags & (MREMAP_FIXED | DONTUNMAP) ? va_arg(arguments, void *) : NULL;
	va_end(arguments);
	if (atfork_left_pieces())
		return mremap_in_child(old, old_size, new_size, flags, new);
	return next_mremap(old, old_size, new_size, flags, new);
}
