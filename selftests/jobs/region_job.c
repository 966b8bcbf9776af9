// SPDX-License-Identifier: MIT
/*
 * Each way to register memory, and each thing that a registration cache lets happen
 * to it, with forks in between. Exits 0 if every child was exact, the adapter and the
 * parent agreed, and the marks followed the registrations.
 */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/backing.h"
#include "support/module.h"
#include "support/pinned.h"
#include "support/rdma.h"
#include "support/util.h"

/* Long enough to be shared. */
#define LENGTH (320 * KIB)
#define IOVA (MIB * MIB)
#define SCATTERED 40000

/* Exported for the providers, in no installed header. */
int ibv_dontfork_range(void *base, size_t size);

static struct rdma rdma;

static void expect(bool good, const char *complaint)
{
	if (good)
		return;
	puts(complaint);
	exit(1);
}

static void release(struct ibv_mr *mr)
{
	require(!ibv_dereg_mr(mr));
}

/* Linux 5.10's Soft-RoCE keeps the region that it last read pinned, until it reads another. */
static void read_another_region(void)
{
	char *page = map_anonymous(PAGE);
	struct ibv_mr *mr = rdma_register(&rdma, page, PAGE);

	fill(page, PAGE, 1);
	require(rdma_sees(&rdma, mr, 1));
	release(mr);
	require(!munmap(page, PAGE));
}

static void expect_marks(int count)
{
	if (!checks_marks())
		return;
	if (rdma.qp)
		read_another_region();
	expect(own_mark_count() == count, "a mark is stale or missing");
}

static char *new_buffer(size_t length)
{
	char *buffer = map_backing(ANONYMOUS, length);

	fill(buffer, length, 1);
	return buffer;
}

struct child {
	struct gate may_look;
	pid_t pid;
};

/* It looks at its memory only when the parent has done its worst. */
static struct child start_child(const char *start, size_t length, uint64_t seed)
{
	struct child child;

	gate_init(&child.may_look);
	child.pid = fork();
	if (!child.pid) {
		close(child.may_look.pipe[1]);
		gate_wait(&child.may_look);
		_exit(!holds(start, length, seed));
	}
	return child;
}

static void expect_success(pid_t child)
{
	int code = wait_code(child);

	if (code > 128)
		printf("the child died: %s\n", strsignal(code - 128));
	expect(!code, "the child was not exact");
}

static void finish_child(struct child child)
{
	gate_open(&child.may_look, 1);
	expect_success(child.pid);
}

static void fork_plainly(char *start, size_t length)
{
	struct child child;

	fill(start, length, 4);
	child = start_child(start, length, 4);
	fill(start, length, 5);
	finish_child(child);
}

/* @mr->addr is the adapter's address for @start. */
static void check_dma(struct rdma *device, struct ibv_mr *mr, char *start, uint64_t seed)
{
	char *expected = map_anonymous(mr->length);

	fill_like(start, mr->addr, mr->length, seed);
	expect(rdma_sees(device, mr, seed), "RDMA read: wrong bytes");
	rdma_fill(device, mr, seed + 1);
	fill_like(expected, mr->addr, mr->length, seed + 1);
	expect(!memcmp(start, expected, mr->length), "RDMA write: wrong bytes");
	munmap(expected, mr->length);
}

static void fork_around_dma(struct ibv_mr *mr, char *start)
{
	struct child child;

	fill(start, mr->length, 1);
	child = start_child(start, mr->length, 1);
	check_dma(&rdma, mr, start, 2);
	finish_child(child);
}

static void whole_life(struct ibv_mr *mr, char *start, uintptr_t iova)
{
	struct ibv_mr remote;

	require(mr);
	remote = *mr;
	remote.addr = (void *)iova;
	require_pinned(start, LENGTH);
	expect_marks(1);
	fork_around_dma(&remote, start);
	release(mr);
	expect_marks(0);
	fork_plainly(start, LENGTH);
}

/* The parentheses get past the macros, which choose among these three. */
static void reg_mr(void)
{
	char *start = new_buffer(2 * LENGTH) + 64;

	whole_life((ibv_reg_mr)(rdma.pd, start, LENGTH, RDMA_ACCESS), start, (uintptr_t)start);
}

static void reg_mr_iova(void)
{
	char *start = new_buffer(LENGTH);

	whole_life((ibv_reg_mr_iova)(rdma.pd, start, LENGTH, IOVA, RDMA_ACCESS), start, IOVA);
}

static void reg_mr_iova2(void)
{
	char *start = new_buffer(LENGTH);

	whole_life(ibv_reg_mr_iova2(rdma.pd, start, LENGTH, IOVA,
				    RDMA_ACCESS | IBV_ACCESS_RELAXED_ORDERING), start, IOVA);
}

/* Soft-RoCE refuses, after libibverbs has prepared the new range. */
static void rereg_mr(void)
{
	char *old = new_buffer(LENGTH), *new = new_buffer(LENGTH), *in_use;
	struct ibv_mr *mr = rdma_register(&rdma, old, LENGTH);
	int err = ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, new, LENGTH, 0);

	require(!err || err == IBV_REREG_MR_ERR_CMD);
	puts(err ? "the device refused to move the region" : "the device moved the region");
	in_use = err ? old : new;
	fork_plainly(err ? new : old, LENGTH);
	whole_life(mr, in_use, (uintptr_t)in_use);
}

static struct ibv_mr *register_read_only(char *start, size_t length)
{
	struct ibv_mr *mr;

	require(!mprotect(start, length, PROT_READ));
	mr = ibv_reg_mr(rdma.pd, start, length, IBV_ACCESS_REMOTE_READ);
	require(mr);
	return mr;
}

static bool later_store_is_seen(struct ibv_mr *mr)
{
	require(!mprotect(mr->addr, mr->length, PROT_READ | PROT_WRITE));
	fill(mr->addr, mr->length, 2);
	return rdma_sees(&rdma, mr, 2);
}

static void read_only(void)
{
	struct ibv_mr *mr = register_read_only(new_buffer(PAGE), PAGE);
	/* Linux 5.10 moves a pinned page away at such a store, even with no fork. */
	bool is_seen_without_fork = later_store_is_seen(mr);
	char *start = new_buffer(LENGTH);
	struct child child;

	release(mr);
	mr = register_read_only(start, LENGTH);
	require_pinned(start, LENGTH);
	child = start_child(start, LENGTH, 1);
	expect(rdma_sees(&rdma, mr, 1), "RDMA read: wrong bytes");
	expect(later_store_is_seen(mr) || !is_seen_without_fork, "RDMA read: stale bytes");
	finish_child(child);
	release(mr);
	expect_marks(0);
}

static void on_demand(void)
{
	char *start = map_backing(ANONYMOUS, LENGTH);
	struct ibv_mr *mr = ibv_reg_mr(rdma.pd, start, LENGTH, RDMA_ACCESS | IBV_ACCESS_ON_DEMAND);
	unsigned char present;

	puts(mr ? "the device pages on demand" : "the device refused to page on demand");
	expect_marks(0);
	finish_child(start_child(start, 0, 0));
	require(!mincore(start, PAGE, &present));
	expect(!pinned_bytes() && !(present & 1), "the region was pinned or faulted in");
	/* On Linux 7.2 Soft-RoCE misreads such a region, with no module and no fork. */
	fill(start, LENGTH, 1);
	if (mr && !rdma_sees(&rdma, mr, 1)) {
		puts("the device misreads the region before any fork");
		mr = NULL;
	}
	if (mr)
		fork_around_dma(mr, start);
	else
		fork_plainly(start, LENGTH);
}

/*
 * Soft-RoCE's queues are the kernel's memory. Those of mlx5 and most others are the
 * process's own: the provider calls ibv_dontfork_range(), and the driver pins them.
 */
static void provider_queue(void)
{
	struct ibv_mr *(*pin)(struct ibv_pd *pd, void *start, size_t length, uint64_t iova,
			      int access) = (void *)rdma.context->ops._compat_reg_mr;
	char *start = memalign(PAGE, LENGTH);
	struct ibv_mr *mr;

	require(start && !ibv_dontfork_range(start, LENGTH));
	mr = pin(rdma.pd, start, LENGTH, (uintptr_t)start, RDMA_ACCESS);
	require(mr);
	mr->pd = rdma.pd;
	mr->addr = start;
	mr->length = LENGTH;
	/* This makes Soft-RoCE's queues, which must work on after the fork. */
	check_dma(&rdma, mr, start, 6);
	whole_life(mr, start, (uintptr_t)start);
}

static void freed(void)
{
	struct ibv_mr *mr;
	uintptr_t address;
	char *start;
	pid_t child;

	/* As MPI libraries do, to keep their caches valid. */
	require(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, -1));
	start = malloc(LENGTH);
	mr = rdma_register(&rdma, start, LENGTH);
	address = (uintptr_t)mr->addr;
	free(start);
	child = fork();
	if (!child) {
		fill(malloc(LENGTH), LENGTH, 1);
		_exit(0);
	}
	expect_success(child);
	start = malloc(LENGTH);
	require((uintptr_t)start == address);
	whole_life(mr, start, address);
}

static void expect_dropped(const char *start)
{
	expect(!checks_marks() || !marked_bytes(start, LENGTH), "a mark outlived its mapping");
}

static void moved(void)
{
	char *old = new_buffer(LENGTH), *new = new_buffer(2 * LENGTH);
	struct ibv_mr *mr = rdma_register(&rdma, old, LENGTH);

	require(mremap(old, LENGTH, 2 * LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new);
	require(pinned_bytes() == LENGTH);
	expect_dropped(old);
	fork_around_dma(mr, new);
	fork_plainly(new, 2 * LENGTH);
	release(mr);
	expect_marks(0);
	fork_plainly(new, 2 * LENGTH);
}

static void mapped_anew(void)
{
	char *start = new_buffer(LENGTH);
	struct ibv_mr *stale = rdma_register(&rdma, start, LENGTH), *mr;

	map_over(start, LENGTH, MAP_PRIVATE);
	expect_marks(0);
	fork_plainly(start, LENGTH);
	expect(rdma_sees(&rdma, stale, 1), "the old pages changed");

	mr = rdma_register(&rdma, start, LENGTH);
	expect_marks(1);
	fork_around_dma(mr, start);
	release(stale);
	whole_life(mr, start, (uintptr_t)start);
}

static void overlapping(void)
{
	static const char *const orders[] = { "012", "021", "102", "120", "201", "210" };
	char *start = new_buffer(2 * LENGTH);
	struct ibv_mr *mrs[3];
	const char *next;
	size_t i;

	for (i = 0; i < sizeof(orders) / sizeof(*orders); i++) {
		mrs[0] = rdma_register(&rdma, start + 64, LENGTH);
		mrs[1] = rdma_register(&rdma, start + LENGTH - 64, LENGTH);
		mrs[2] = rdma_register(&rdma, start + LENGTH - PAGE, 3 * PAGE);
		for (next = orders[i]; *next; next++) {
			struct ibv_mr *mr = mrs[*next - '0'];
			struct child child;

			fill(start, 2 * LENGTH, 1);
			child = start_child(start, 2 * LENGTH, 1);
			fill(start, 2 * LENGTH, 2);
			expect(rdma_sees(&rdma, mr, 2), "RDMA read: wrong bytes");
			release(mr);
			finish_child(child);
			expect_marks((int)strlen(next + 1));
		}
		fork_plainly(start, 2 * LENGTH);
	}
}

static void device_closed(void)
{
	char *start = new_buffer(LENGTH);

	rdma_register(&rdma, start, LENGTH);
	require_pinned(start, LENGTH);
	require(!ibv_close_device(rdma.context) && !pinned_bytes());
	expect_marks(0);
	fork_plainly(start, LENGTH);
}

/* Both use the one buffer, each through its own device. */
static void child_transfers(void)
{
	char *start = new_buffer(LENGTH);
	struct ibv_mr *mr = rdma_register(&rdma, start, LENGTH);
	uint64_t seed, first = 10;
	struct gate started;
	pid_t child;

	check_dma(&rdma, mr, start, 1);
	gate_init(&started);
	child = fork();
	if (child) {
		close(started.pipe[1]);
		if (read(started.pipe[0], &seed, 1) != 1)
			expect_success(child);
	} else {
		expect(holds(start, LENGTH, 2), "the child has wrong bytes");
		require(rdma_open(&rdma));
		mr = rdma_register(&rdma, start, LENGTH);
		expect_marks(1);
		gate_open(&started, 1);
		first = 20;
	}
	for (seed = first; seed < first + 6; seed += 2)
		check_dma(&rdma, mr, start, seed);
	if (child)
		expect_success(child);
	else
		fork_around_dma(mr, start);
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median_us(double *seconds, size_t count)
{
	qsort(seconds, count, sizeof(*seconds), by_value);
	return seconds[count / 2] * 1e6;
}

static void scattered(void)
{
	size_t stride = 2 * PAGE, length = SCATTERED * stride, tenth = SCATTERED / 10, i;
	static struct ibv_mr *mrs[SCATTERED];
	static double seconds[SCATTERED];
	char *start = new_buffer(length);
	struct child child;

	for (i = 0; i < SCATTERED; i++) {
		seconds[i] = -seconds_now();
		mrs[i] = ibv_reg_mr(rdma.pd, start + i * stride, PAGE, RDMA_ACCESS);
		seconds[i] += seconds_now();
		if (!mrs[i])
			printf("ibv_reg_mr: %s, after %zu regions\n", strerror(errno), i);
		expect(mrs[i], "registration stopped");
	}
	printf("median registration: %.0f us in the first tenth, %.0f us in the last\n",
	       median_us(seconds, tenth), median_us(seconds + SCATTERED - tenth, tenth));
	require(pinned_bytes() == length / 2);
	expect(!checks_marks() || marked_bytes(start, length) == length / 2, "a mark is missing");

	child = start_child(start, length, 1);
	for (i = 0; i < SCATTERED; i += 999)
		check_dma(&rdma, mrs[i], mrs[i]->addr, 2);
	finish_child(child);
	for (i = 0; i < SCATTERED; i++)
		release(mrs[i]);
	expect_marks(0);
}

static const struct {
	const char *name;
	void (*run)(void);
} jobs[] = {
	{ "reg_mr", reg_mr },
	{ "reg_mr_iova", reg_mr_iova },
	{ "reg_mr_iova2", reg_mr_iova2 },
	{ "rereg_mr", rereg_mr },
	{ "read_only", read_only },
	{ "on_demand", on_demand },
	{ "provider_queue", provider_queue },
	{ "freed", freed },
	{ "moved", moved },
	{ "mapped_anew", mapped_anew },
	{ "overlapping", overlapping },
	{ "device_closed", device_closed },
	{ "child_transfers", child_transfers },
	{ "scattered", scattered },
};

int main(int argc, char **argv)
{
	size_t i;

	setlinebuf(stdout);
	for (i = 0; argc > 1 && i < sizeof(jobs) / sizeof(*jobs); i++) {
		if (!strcmp(argv[1], jobs[i].name)) {
			require(rdma_open(&rdma));
			jobs[i].run();
			return 0;
		}
	}
	fputs("usage: region_job JOB; the source lists the jobs\n", stderr);
	return EXIT_SETUP;
}
