// SPDX-License-Identifier: MIT
/*
 * A libibverbs that is linked with -Bsymbolic-functions calls its own fork support,
 * not ours, and NCCL switches that on by dlvsym(). But madvise() is always an
 * import, so there its MADV_DONTFORK is dropped. The program's own goes through.
 */
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/caller.h"
#include "lib/client.h"
#include "lib/interpose.h"
#include "lib/verbs.h"

static int raw_madvise(void *address, size_t length, int advice)
{
	return (int)syscall(SYS_madvise, address, length, advice);
}

/* dlsym() may allocate, and an allocator may call madvise(): do not look it up on demand. */
static int (*next_madvise)(void *address, size_t length, int advice) = raw_madvise;

static __attribute__((constructor)) void find_next_madvise(void)
{
	next_madvise = dlsym(RTLD_NEXT, "madvise") ?: raw_madvise;
}

EXPORT typeof(madvise) madvise_hook;
INTERPOSE(madvise);

int madvise_hook(void *address, size_t length, int advice)
{
	if ((advice != MADV_DONTFORK && advice != MADV_DOFORK) ||
	    !caller_is_libibverbs(__builtin_return_address(0)) || !client_protected())
		return next_madvise(address, length, advice);
	if (advice == MADV_DONTFORK)
		verbs_dontfork_withheld();
	return 0;
}
