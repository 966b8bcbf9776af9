// SPDX-License-Identifier: MIT
/*
 * A program whose pointers carry a tag in their top byte, as those of arm64's memory
 * tagging and of HWASan do. It knows nothing of forksafe.
 *
 *   fork       registers a buffer and forks
 *   read-only  reads a good buffer by CMA into one whose second half is read-only
 *   unmapped   ...or one whose second half is unmapped into a good one
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "support/rdma.h"
#include "support/util.h"

static void *tagged(void *pointer)
{
	return (void *)((uintptr_t)pointer | 0x5aUL << 56);
}

static int fork_registered(char *buffer)
{
	struct rdma rdma;
	struct ibv_mr *mr;
	pid_t child;

	require(rdma_open(&rdma));
	fill(buffer, MIB, 1);
	mr = rdma_register(&rdma, tagged(buffer), MIB);
	child = fork();
	if (!child)
		_exit(!holds(buffer, MIB, 1));
	require(!wait_code(child) && !ibv_dereg_mr(mr));
	return 0;
}

static int read_badly(char *source, char *destination, const char *job)
{
	struct iovec local = { tagged(destination), MIB }, remote = { tagged(source), MIB };

	if (!strcmp(job, "read-only"))
		require(!mprotect(destination + MIB / 2, MIB / 2, PROT_READ));
	else
		require(!munmap(source + MIB / 2, MIB / 2));
	require(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == MIB / 2);
	return 0;
}

int main(int argc, char **argv)
{
	char *first = map_over(QUIET_ADDRESS, MIB, MAP_PRIVATE);
	char *second = map_over(first + 2 * MIB, MIB, MAP_PRIVATE);

	require(argc == 2 && !prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0));
	if (!strcmp(argv[1], "fork"))
		return fork_registered(first);
	return read_badly(first, second, argv[1]);
}
