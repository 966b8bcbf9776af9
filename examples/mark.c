// SPDX-License-Identifier: MIT
/*
 * A verbs program that marks its own buffer, and then forks.
 *
 *   cc mark.c -o mark $(pkg-config --cflags --libs libibverbs forksafe)
 *   FORKSAFE_POLICY=share ./mark
 */
#include <err.h>
#include <forksafe.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH (4 << 20)

static struct ibv_pd *open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

	if (!pd)
		errx(1, "cannot open an RDMA device");
	ibv_free_device_list(devices);
	return pd;
}

int main(void)
{
	struct ibv_pd *pd = open_first_device();
	char *buffer = calloc(1, LENGTH);
	struct ibv_mr *mr;
	int error, status;
	pid_t child;

	if (!buffer)
		err(1, "calloc");
	/* A library would fall back on ibv_fork_init() here. */
	if (!forksafe_is_protected())
		errx(1, "fork is not protected: load the module, and use \"fsctl run\"");

	/* Mark first, so that no fork finds the pages pinned and unmarked. */
	error = forksafe_mark(buffer, LENGTH);
	if (error)
		errx(1, "forksafe_mark: %s", strerror(-error));
	mr = ibv_reg_mr(pd, buffer, LENGTH, IBV_ACCESS_LOCAL_WRITE);
	if (!mr)
		err(1, "ibv_reg_mr");

	snprintf(buffer, LENGTH, "written before the fork");
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		printf("the child sees: %s\n", buffer);
		return 0;
	}
	snprintf(buffer, LENGTH, "written after the fork");
	if (waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child failed");

	if (ibv_dereg_mr(mr) || forksafe_unmark(buffer, LENGTH))
		errx(1, "cannot release the buffer");
	free(buffer);
	return 0;
}
