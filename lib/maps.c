// SPDX-License-Identifier: MIT
/*
 * Reads the process's VMAs on behalf of a caller that may be an allocator. So it uses no
 * malloc() and no stdio, nor libc's open() and read(), which are cancellation points.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/digits.h"
#include "lib/maps.h"

/* Unlike /proc/self, this works after the main thread has exited. */
bool maps_open(struct maps *maps)
{
	maps->next = 0;
	maps->length = 0;
	maps->fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps",
				O_RDONLY | O_CLOEXEC);
	return maps->fd >= 0;
}

void maps_rewind(struct maps *maps)
{
	maps->next = maps->length;
	lseek(maps->fd, 0, SEEK_SET);
}

void maps_close(struct maps *maps)
{
	syscall(SYS_close, maps->fd);
}

/* Keeps as much of the line as fits. */
static bool read_line(struct maps *maps, char *line, size_t size)
{
	const char *last = line + size - 1;

	for (;;) {
		if (maps->next == maps->length) {
			long got = syscall(SYS_read, maps->fd, maps->buffer, sizeof(maps->buffer));

			if (got <= 0)
				return false;
			maps->next = 0;
			maps->length = got;
		}
		*line = maps->buffer[maps->next++];
		if (*line == '\n')
			break;
		line += line < last;
	}
	*line = '\0';
	return true;
}

static const char *next_field(const char *field)
{
	field += strcspn(field, " ");
	return field + strspn(field, " ");
}

/* A line is "START-END rwxp OFFSET DEVICE INODE NAME". */
static void parse_line(const char *line, struct vma *vma)
{
	const char *permissions = next_field(line);
	const char *name = next_field(next_field(next_field(next_field(permissions))));

	vma->start = parse_digits(line, 16);
	vma->end = parse_digits(line + strcspn(line, "-") + 1, 16);
	memcpy(vma->protection, permissions, sizeof(vma->protection));
	vma->is_plain = permissions[3] == 'p' &&
			(!*name || !strcmp(name, "[heap]") || !strncmp(name, "[anon:", 6));
}

bool maps_find(struct maps *maps, uintptr_t address, struct vma *vma)
{
	char line[128];

	while (read_line(maps, line, sizeof(line))) {
		parse_line(line, vma);
		if (vma->end > address)
			return vma->start <= address;
	}
	return false;
}
