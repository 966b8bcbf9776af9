// SPDX-License-Identifier: MIT
/*
 * An ordinary MPI program: rank 0 sends to rank 1. Exits 0 if every byte was right.
 *
 *   (nothing)             one good transfer
 *   FAULT [VICTIM [KIB]]  one from or into a bad buffer: see support/spoil.h
 *   crash                 rank 0 sends a short message from a PROT_NONE reservation
 *   fork                  both fork between transfers, with their buffers in MPI's cache
 *   fork register         the same, where MPI pins only buffers of its own: the job registers
 *   trim                  Open MPI's memory hooks must see libc give the buffer's pages back
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/discard.h"
#include "support/pinned.h"
#include "support/rdma.h"
#include "support/spoil.h"
#include "support/util.h"

static char *buffer;
static int rank;

static void show(const char *bad)
{
	if (bad)
		printf("spoilt: pid %d at %p\n", getpid(), bad);
}

static void transfer(size_t length)
{
	if (rank == 0)
		MPI_Send(buffer, (int)length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(buffer, (int)length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static bool arrived(size_t length, uint64_t seed)
{
	if (rank == 0 || holds(buffer, length, seed))
		return true;
	puts("receiver: MPI_Recv succeeded, with wrong bytes");
	return false;
}

static bool good_transfer(uint64_t seed)
{
	fill(buffer, MIB, rank ? 0 : seed);
	transfer(MIB);
	return arrived(MIB, seed);
}

static bool bad_transfer(const char *fault, const char *victim, size_t length)
{
	char *bad;

	require(length <= MIB);
	fill(buffer, length, rank == 0);
	bad = spoil(buffer, length, rank == 0, fault, victim);
	show(bad);
	transfer(length);
	/* So that checking the bytes is not itself a crash. */
	if (bad && rank == 1 && mprotect(bad, length / 2, PROT_READ))
		map_over(bad, length / 2, MAP_PRIVATE);
	return arrived(length, 1);
}

/* As a GPU's pointer looks to the host. A short message is copied by the sender. */
static bool crash(void)
{
	if (rank == 0) {
		require(!mprotect(buffer, MIB, PROT_NONE));
		show(buffer);
	}
	transfer(1);
	return false;
}

static bool transfers_around_fork(bool registers)
{
	bool good = good_transfer(1);
	struct gate finished;
	struct rdma rdma;
	pid_t child;
	int code;

	if (registers) {
		require(pinned_bytes() && rdma_open(&rdma));
		rdma_register(&rdma, buffer, MIB);
	}
	require_pinned(buffer, MIB);
	gate_init(&finished);
	child = fork();
	if (!child) {
		gate_wait(&finished);
		_exit(!holds(buffer, MIB, 1));
	}
	good &= good_transfer(2);

	/* Unless the library's memory hooks see this, the adapter uses the old pages. */
	require(!munmap(buffer, MIB));
	map_over(buffer, MIB, MAP_PRIVATE);
	good &= good_transfer(3);

	gate_open(&finished, 1);
	code = wait_code(child);
	if (code)
		printf("the child died: %s\n", code > 128 ? strsignal(code - 128) : "wrong bytes");
	return good && !code;
}

static void note_release(void *start, size_t length, void *seen, bool from_allocator)
{
	if (start == buffer)
		*(bool *)seen = true;
}

/* It listens as Open MPI's registration caches do, which no transport here would start. */
static bool hooks_see_trim(void)
{
	int (*open_framework)(void *framework, int flags);
	int (*watch)(typeof(note_release) *callback, void *data);
	void *hooks = dlsym(RTLD_DEFAULT, "opal_memory_base_framework");
	static bool seen;

	open_framework = dlsym(RTLD_DEFAULT, "mca_base_framework_open");
	watch = dlsym(RTLD_DEFAULT, "opal_mem_hooks_register_release");
	require(hooks && open_framework && watch);
	require(!open_framework(hooks, 0) && !watch(note_release, &seen));
	discard_inside_libc(buffer, MIB);
	if (!seen)
		puts("the memory hooks missed libc's madvise()");
	return seen;
}

int main(int argc, char **argv)
{
	bool good;

	setlinebuf(stdout);
	buffer = map_over(QUIET_ADDRESS, MIB, MAP_PRIVATE);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (argc < 2)
		good = good_transfer(1);
	else if (!strcmp(argv[1], "fork"))
		good = transfers_around_fork(argc > 2);
	else if (!strcmp(argv[1], "crash"))
		good = crash();
	else if (!strcmp(argv[1], "trim"))
		good = hooks_see_trim();
	else
		good = bad_transfer(argv[1], argv[2], argc > 3 ? atoi(argv[3]) * KIB : MIB);
	MPI_Finalize();
	return !good;
}
