/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_TWIN_H
#define SELFTESTS_TWIN_H

#include <stdbool.h>
#include <sys/types.h>

#include "backing.h"
#include "rdma.h"

/*
 * One run of a scenario. Each is run twice, with its memory registered and not,
 * and must meet each of its expectations both times. The plain run shows that they
 * are what the kernel gives.
 */
struct run {
	enum backing backing;
	bool registered;
	char *start;
	size_t length;
	/* A quarter of @length, and a whole number of the backing's pages. */
	size_t part;
	/* How many huge pages the first registration leaves in the pool, or KEEP_POOL. */
	long spare_huge_pages;
	struct rdma rdma;
	struct tally *tally;
};

#define KEEP_POOL (-1)

/* NULL in the twin. */
struct ibv_mr *pin(struct run *run, void *start, size_t length);
/* For a child, which must not use its parent's device. */
void reopen_device(struct run *run);
/* Fills memory by DMA, or in the twin by stores. */
void dma_fill(struct run *run, struct ibv_mr *mr, void *start, size_t length, uint64_t seed);

/* For any process of a run. A miss is printed, and the run goes on. */
#define expect(run, wanted, value) expect_at(run, __LINE__, (long)(wanted), (long)(value))
void expect_at(struct run *run, int line, long wanted, long value);

/*
 * @layout has a word for each of the four parts, with a character for each page: the
 * seed that fill() used, 0 for zeroes, ? for anything else, or - for a page that must
 * not be read. The character before a * stands for as many pages as fill the part.
 */
#define expect_contents(run, layout) expect_contents_at(run, __LINE__, layout)
void expect_contents_at(struct run *run, int line, const char *layout);

/* Whether both runs checked the same number of expectations, and met them all. */
bool twins_agree(enum backing backing, void (*scenario)(struct run *run));
bool can_run_twins(enum backing backing);

#endif /* SELFTESTS_TWIN_H */
