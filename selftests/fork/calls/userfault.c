// SPDX-License-Identifier: MIT
/* Trials of userfaultfd. A fault gives an error at once, so no thread has to serve it. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trial.h"

/* UFFDIO_MOVE, which the headers have from Linux 6.8. Its struct is laid out as the copy's. */
#define MOVE _IOWR(UFFDIO, 0x05, struct uffdio_copy)

/* Returns the descriptor, or -1. */
static int watch(struct subject *subject, char *start, size_t length, int mode)
{
	struct uffdio_register range = { { (uintptr_t)start, length }, mode };
	struct uffdio_api api = { UFFD_API, UFFD_FEATURE_SIGBUS };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);

	require(fd >= 0 && !ioctl(fd, UFFDIO_API, &api));
	return works(subject, ioctl(fd, UFFDIO_REGISTER, &range)) ? fd : -1;
}

static bool transfer(struct subject *subject, int fd, unsigned long request, char *to, char *from)
{
	struct uffdio_copy pages = { (uintptr_t)to, (uintptr_t)from, subject->part };

	if (works(subject, ioctl(fd, request, &pages)))
		return true;
	/* The pages that a move took before it failed are put back, for the check of the bytes. */
	if (request == MOVE && pages.copy > 0)
		memcpy(from, to, pages.copy);
	return false;
}

/* Discards a part, and has userfaultfd put a copy of it back. */
static void refill(struct subject *subject, unsigned long request)
{
	int fd = watch(subject, subject->start, subject->length, UFFDIO_REGISTER_MODE_MISSING);
	char *copy = map_over(elsewhere(subject), subject->part, MAP_PRIVATE);

	memcpy(copy, middle(subject), subject->part);
	if (fd < 0 || !works(subject, madvise(middle(subject), subject->part, MADV_DONTNEED)))
		return;
	see_access(subject);
	if (!transfer(subject, fd, request, middle(subject), copy))
		parts_hold(subject, 1, 1, ZEROES);
	close(fd);
}

TRIAL(uffdio_copy)
{
	refill(subject, UFFDIO_COPY);
}

TRIAL(uffd_on_zeroes, .alone = true, .inherits_zeroes = true)
{
	int fd = watch(subject, subject->start, subject->length, UFFDIO_REGISTER_MODE_MISSING);

	see_access(subject);
	if (fd >= 0)
		close(fd);
}

TRIAL(uffdio_move_in)
{
	refill(subject, MOVE);
}

static void move_out(struct subject *subject)
{
	char *to = map_over(elsewhere(subject), subject->part, MAP_PRIVATE);
	int fd = watch(subject, to, subject->part, UFFDIO_REGISTER_MODE_MISSING);

	if (transfer(subject, fd, MOVE, to, middle(subject)))
		parts_moved(subject, 1, 1, to);
}

TRIAL(uffdio_move_out)
{
	write_parts(subject, 0, PARTS, WRITTEN);
	move_out(subject);
}

TRIAL(uffdio_move_out_unwritten)
{
	move_out(subject);
}

TRIAL(uffdio_writeprotect)
{
	int fd = watch(subject, subject->start, subject->length, UFFDIO_REGISTER_MODE_WP);
	struct uffdio_writeprotect range = { { (uintptr_t)subject->start, 3 * subject->part },
					     UFFDIO_WRITEPROTECT_MODE_WP };

	if (fd < 0)
		return;
	write_parts(subject, 2, 1, WRITTEN);
	works(subject, ioctl(fd, UFFDIO_WRITEPROTECT, &range));
	see_access(subject);
	range.mode = 0;
	works(subject, ioctl(fd, UFFDIO_WRITEPROTECT, &range));
	see_access(subject);
}
