// SPDX-License-Identifier: MIT
/*
 * With -DLIBRARY, this has madvise() with no version, as libforksafe 0.2.0 had. Without, it is a
 * program that was linked against that. It prints where it now finds the function.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LIBRARY
int madvise(void *address, size_t length, int advice)
{
	return -1;
}
#else
int main(void)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	Dl_info bound;

	if (page == MAP_FAILED || !dladdr(madvise, &bound))
		return 1;
	puts(bound.dli_fname);
	*page = 1;
	return madvise(page, size, MADV_DONTNEED) || *page;
}
#endif
