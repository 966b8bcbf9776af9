/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_MAPS_H
#define FORKSAFE_LIB_MAPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct maps {
	int fd;
	size_t next;
	size_t length;
	char buffer[1024];
};

struct vma {
	uintptr_t start;
	uintptr_t end;
	char protection[3];
	/* It is private, has no file, and is neither the stack nor the kernel's own. */
	bool is_plain;
};

bool maps_open(struct maps *maps);
void maps_rewind(struct maps *maps);
/* Reads on to the VMA that holds @address. Returns false if there is none. */
bool maps_find(struct maps *maps, uintptr_t address, struct vma *vma);
void maps_close(struct maps *maps);

#endif /* FORKSAFE_LIB_MAPS_H */
