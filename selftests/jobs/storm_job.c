// SPDX-License-Identifier: MIT
/*
 * Forks during verified RDMA traffic, and fails a CMA call now and then. It ends
 * by itself, or is killed, or loses its device. A wrong byte, or a child that does
 * not exit with 0, is written to standard output; so is "round" for each good round.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/backing.h"
#include "support/rdma.h"
#include "support/util.h"
#include "support/watch.h"

#define ROUNDS 10
#define TRAFFIC_LENGTH (64 * KIB)

static void say(const char *line)
{
	require(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void check(bool right, const char *line)
{
	if (!right)
		say(line);
}

static void *traffic(void *unused)
{
	char *buffer = map_anonymous(TRAFFIC_LENGTH);
	struct ibv_mr *mr;
	struct rdma rdma;
	uint64_t seed;

	require(rdma_open(&rdma));
	mr = rdma_register(&rdma, buffer, TRAFFIC_LENGTH);
	for (seed = 1;; seed++) {
		rdma_fill(&rdma, mr, seed);
		check(holds(buffer, TRAFFIC_LENGTH, seed), "wrong bytes from the adapter\n");
		usleep(20000);
	}
	return NULL;
}

static void fork_round(struct rdma *rdma, struct ibv_mr *mr, uint64_t seed, bool read_only)
{
	struct gate changed;
	pid_t child;
	char byte;
	int code;

	fill(mr->addr, mr->length, seed);
	gate_init(&changed);
	require(!mprotect(mr->addr, mr->length, read_only ? PROT_READ : PROT_READ | PROT_WRITE));
	child = fork();
	require(!mprotect(mr->addr, mr->length, PROT_READ | PROT_WRITE));
	if (!child) {
		close(changed.pipe[1]);
		require(!read(changed.pipe[0], &byte, 1));
		check(holds(mr->addr, mr->length, seed), "wrong bytes in a child\n");
		_exit(0);
	}
	require(child > 0);
	fill(mr->addr, mr->length, ~seed);
	check(rdma_sees(rdma, mr, ~seed), "wrong bytes at the adapter\n");
	cma(child, false, &byte, QUIET_ADDRESS, 1);
	close(changed.pipe[0]);
	close(changed.pipe[1]);
	/* The storm kills a child only along with its parent, which never gets here. */
	code = wait_code(child);
	if (code)
		dprintf(STDOUT_FILENO, "wrong: a child ended with %d\n", code);
	else
		say("round\n");
}

/* Where fork would corrupt it, hugetlb memory is for a job that was told that fork is safe. */
static enum backing choose_backing(const char *wish)
{
	enum backing backing = strtol(wish, NULL, 10);
	int (*is_protected)(void);

	is_protected = dlsym(RTLD_DEFAULT, "forksafe_is_protected");
	return backing == HUGETLB && !(is_protected && is_protected() > 0) ? THP : backing;
}

int main(int argc, char **argv)
{
	enum backing backing = choose_backing(argc > 1 ? argv[1] : "");
	size_t length = backing == ANONYMOUS ? MIB / 2 : huge_page_size();
	char *buffer = map_backing(backing, length);
	pthread_t thread;
	struct ibv_mr *mr;
	struct rdma rdma;
	int round;

	require(buffer && rdma_open(&rdma) && !pthread_create(&thread, NULL, traffic, NULL));
	for (round = 1; round <= ROUNDS; round++) {
		mr = rdma_register(&rdma, buffer, length);
		/*
		 * Hugetlb memory that is read-only gets a snapshot even while the pool has room.
		 * On Linux 5.10, mprotect() alone would take other pinned pages from the adapter.
		 */
		fork_round(&rdma, mr, round, backing == HUGETLB && round % 2);
		require(!ibv_dereg_mr(mr));
	}
	_exit(0);
}
