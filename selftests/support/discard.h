/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_DISCARD_H
#define SELFTESTS_DISCARD_H

#include <dlfcn.h>
#include <sys/mman.h>

#include "util.h"

/* Gives pages back as free() and malloc_trim() do: by libc's own madvise(), past any preload. */
static inline void discard_inside_libc(void *start, size_t length)
{
	typeof(madvise) *own = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "madvise");

	require(own && !own(start, length, MADV_DONTNEED));
}

#endif /* SELFTESTS_DISCARD_H */
