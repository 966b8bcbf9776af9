// SPDX-License-Identifier: MIT
/*
 * Preloaded, it makes a verbs program that never forks, such as perftest, do so when
 * it first sets up a queue pair. The child lives until the buffer is deregistered.
 * It hooks libibverbs as a profiler does, so it is also a second LD_PRELOAD.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/pinned.h"
#include "support/util.h"

#define HOOK __attribute__((visibility("default")))
#define NEXT(name, version) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, version))

#undef ibv_reg_mr

static struct ibv_mr *buffer;
static struct gate finished;
static pid_t child;

static unsigned long digest(const char *bytes, size_t length)
{
	unsigned long sum = 0;

	while (length--)
		sum = sum * 31 + *bytes++;
	return sum;
}

HOOK struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
	buffer = NEXT(ibv_reg_mr, "IBVERBS_1.1")(pd, start, length, access);
	return buffer;
}

HOOK struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova,
				     unsigned int access)
{
	buffer = NEXT(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, start, length, iova, access);
	return buffer;
}

static void fork_child(char *start, size_t length)
{
	unsigned long at_fork = digest(start, length);

	require_pinned(start, length);
	gate_init(&finished);
	child = fork();
	if (!child) {
		close(finished.pipe[1]);
		gate_wait(&finished);
		_exit(digest(start, length) != at_fork);
	}
	/* No stale page can hold this, so the peer gets it only if DMA is right. */
	fill(start, length, getpid());
}

HOOK int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (buffer && !child && attr->qp_state == IBV_QPS_RTR)
		fork_child(buffer->addr, buffer->length);
	return NEXT(ibv_modify_qp, "IBVERBS_1.1")(qp, attr, mask);
}

HOOK int ibv_dereg_mr(struct ibv_mr *mr)
{
	size_t half = mr->length / 2;
	const char *start = mr->addr;
	int code;

	if (mr == buffer && child) {
		/* perftest sends from the first half, into its peer's second. */
		printf("sent %lx\nreceived %lx\n", digest(start, half), digest(start + half, half));
		gate_open(&finished, 1);
		code = wait_code(child);
		if (code > 128)
			printf("the child died: %s\n", strsignal(code - 128));
		else
			puts(code ? "the child failed" : "the child ran correctly");
	}
	return NEXT(ibv_dereg_mr, "IBVERBS_1.1")(mr);
}
