/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_INTERPOSE_H
#define FORKSAFE_LIB_INTERPOSE_H

/* The version that libc's memory calls have. The second is arm64's and ppc64le's. */
#ifdef __x86_64__
#define LIBC_VERSION "GLIBC_2.2.5"
#else
#define LIBC_VERSION "GLIBC_2.17"
#endif

/*
 * Makes NAME_hook(), which is declared with EXPORT, stand in for one of libc's memory calls.
 *
 * UCX, libfabric and Open MPI keep their registration caches right by overwriting the code
 * that dlsym() finds under such a name. If that were ours, they would miss libc's own calls,
 * as in realloc(), and send stale bytes. So the hook has libc's version, but not as its
 * default: programs bind to it, and dlsym() passes over it.
 */
#if __has_attribute(symver)
#define INTERPOSE(name) __attribute__((symver(#name "@" LIBC_VERSION))) typeof(name) name##_hook
#else
#define INTERPOSE(name) __asm__(".symver " #name "_hook, " #name "@" LIBC_VERSION)
#endif

#endif /* FORKSAFE_LIB_INTERPOSE_H */
