// SPDX-License-Identifier: MIT
/*
 * Stand-ins for libibverbs' fork support. Every registration, and every queue
 * that a provider allocates, passes through ibv_dontfork_range(). In a process
 * that is not protected, each hands over to the original.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/caller.h"
#include "lib/client.h"
#include "lib/digits.h"
#include "lib/verbs.h"

/* From <infiniband/verbs.h>, where releases before v35 lack it. */
enum fork_status { FORK_DISABLED, FORK_ENABLED, FORK_UNNEEDED };

EXPORT int ibv_fork_init(void);
EXPORT enum fork_status ibv_is_fork_initialized(void);
EXPORT int ibv_dontfork_range(void *base, size_t size);
EXPORT int ibv_dofork_range(void *base, size_t size);

static struct verbs_function fork_init = { .name = "ibv_fork_init" };
static struct verbs_function is_fork_initialized = { .name = "ibv_is_fork_initialized" };
static struct verbs_function dontfork_range = { .name = "ibv_dontfork_range" };
static struct verbs_function dofork_range = { .name = "ibv_dofork_range" };

/* How many marks mark_if_unsafe() holds. While there is none, a deregistration needs no call. */
static atomic_long unsafe_marks;

/*
 * pin_user_pages_fast() takes no lock, so it can pin a huge page just as another thread's
 * fork shares it. A mark made beforehand waits for such a fork, and later ones see it.
 */
static int mark_if_unsafe(void *base, size_t size)
{
	int err = client_mark_if_unsafe(base, size);

	if (!err)
		unsafe_marks++;
	/* If the device is out of reach, the module still sees the registration by itself. */
	if (err == -ENODEV || err == -EACCES || err == -EMFILE || err == -ENFILE)
		return 0;
	return err == -ENODATA ? 0 : err;
}

static int call_original(struct verbs_function *function, void *base, size_t size)
{
	int (*original)(void *base, size_t size) = libibverbs_function(function);

	return original ? original(base, size) : 0;
}

/* Only the file's name tells it, as in libibverbs.so.1.14.51.0. Returns 0 if it does not. */
static unsigned long rdma_core_release(const void *function)
{
	static const char stem[] = "/libibverbs.so.1.";
	const char *name, *dot;
	char path[PATH_MAX];
	Dl_info library;

	if (!dladdr(function, &library) || !realpath(library.dli_fname, path))
		return 0;
	name = strrchr(path, '/');
	dot = strncmp(name, stem, strlen(stem)) ? NULL : strchr(name + strlen(stem), '.');
	return dot ? parse_digits(dot + 1, 10) : 0;
}

/* A hole that the stock stack would not leave is a crash, so an unknown release counts as new. */
static bool release_is_before(unsigned long release)
{
	void *any = libibverbs_function(&fork_init);
	unsigned long own = any ? rdma_core_release(any) : 0;

	/* ibv_is_fork_initialized() came with v35. */
	return own ? own < release : any && !libibverbs_function(&is_fork_initialized);
}

/* Like libibverbs' own flag of this name, it passes to children. */
static atomic_bool too_late;

void verbs_dontfork_withheld(void)
{
	if (!too_late)
		client_note_dontfork();
}

static void fork_support_withheld(void)
{
	int saved_errno = errno;
	typeof(ibv_is_fork_initialized) *status = libibverbs_function(&is_fork_initialized);

	/* From v51 on, libibverbs leaves the pages to a kernel that copies them. */
	if (release_is_before(51) || (status && status() != FORK_UNNEEDED))
		verbs_dontfork_withheld();
	errno = saved_errno;
}

void verbs_fork_safe_withheld(const char *value)
{
	int saved_errno = errno;

	/* Only from v40 on does "0" mean off. */
	if (strcmp(value, "0") || release_is_before(40))
		fork_support_withheld();
	errno = saved_errno;
}

int ibv_fork_init(void)
{
	int (*original)(void);

	/*
	 * libfabric 1.11.1 to 1.12.1 call this on an EFA device to learn if
	 * libibverbs is using MADV_DONTFORK, and abort if it is. It is not.
	 */
	if (client_protected()) {
		fork_support_withheld();
		return caller_is_wary_libfabric(__builtin_return_address(0)) ? EINVAL : 0;
	}

	original = libibverbs_function(&fork_init);
	return original ? original() : EOPNOTSUPP;
}

enum fork_status ibv_is_fork_initialized(void)
{
	enum fork_status (*original)(void);

	if (client_protected())
		return FORK_UNNEEDED;

	original = libibverbs_function(&is_fork_initialized);
	return original ? original() : FORK_DISABLED;
}

int ibv_dontfork_range(void *base, size_t size)
{
	int policy = client_policy(), err;

	if (!policy_protects(policy)) {
		err = call_original(&dontfork_range, base, size);
		if (!err && policy == FORKSAFE_POLICY_OBSERVE && client_marker() == MARKER_LIBRARY)
			client_mark(base, size);
		return err;
	}

	if (!too_late)
		too_late = true;
	if (client_marker() == MARKER_KERNEL)
		return 0;
	err = client_marker() == MARKER_LIBRARY ? client_mark(base, size) :
						  mark_if_unsafe(base, size);
	/* A range that is not this process's memory is for the driver to judge. */
	if (!err || err == -EINVAL || err == -EOVERFLOW || err == -ENXIO)
		return 0;
	errno = -err;
	return -1;
}

int ibv_dofork_range(void *base, size_t size)
{
	int policy = client_policy();

	if (policy >= FORKSAFE_POLICY_OBSERVE && client_marker() == MARKER_LIBRARY)
		client_unmark(base, size);
	else if (unsafe_marks > 0 && !client_unmark(base, size))
		unsafe_marks--;
	return policy_protects(policy) ? 0 : call_original(&dofork_range, base, size);
}
