// SPDX-License-Identifier: MIT
/*
 * Random sequences of operations on two arenas, of which only one is ever
 * registered. In every process of the family the two must stay equal, byte for
 * byte. FORKSAFE_TEST_SEED and FORKSAFE_TEST_STEPS choose other and longer runs.
 */
#include <sys/prctl.h>

#include "support/harness.h"
#include "support/twin.h"

#define MAX_UNITS 1024
#define MAX_REGIONS 6
#define MAX_CHILDREN 3
#define MAX_DEPTH 2
#define UNMAPPED (-1)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Far from where mmap() would put anything into a hole. */
static char *const arena = (char *)(16UL << 30), *const twin = (char *)(17UL << 30);

struct range {
	size_t first;
	size_t end;
};

struct region {
	struct ibv_mr *mr;
	struct range units;
	/* Its pages are still the ones that are mapped, and writable. */
	bool current;
};

static struct {
	bool hugetlb;
	size_t unit;
	size_t nr_units;
	uint64_t random;
	int depth;
	struct rdma rdma;
	int protection[MAX_UNITS];
	struct region regions[MAX_REGIONS];
	struct {
		pid_t pid;
		struct gate gate;
	} children[MAX_CHILDREN];
} model;

static void run_steps(unsigned long steps);

static size_t below(size_t limit)
{
	return pick(&model.random, limit);
}

static size_t offset_of(struct range range)
{
	return range.first * model.unit;
}

static size_t length_of(struct range range)
{
	return (range.end - range.first) * model.unit;
}

static struct range any_range(void)
{
	size_t first = below(model.nr_units), most = model.nr_units - first;

	return (struct range){ first, first + 1 + below(below(4) || most < 4 ? most : 4) };
}

/* The start of a random range, as far as it allows @access. It may be empty. */
static struct range range_allowing(int access)
{
	struct range range = any_range();
	size_t end = range.first;

	while (end < range.end && model.protection[end] != UNMAPPED &&
	       (model.protection[end] & access) == access)
		end++;
	range.end = end;
	return range;
}

static void changed(struct range range, int protection)
{
	size_t i;

	for (i = range.first; i < range.end; i++)
		model.protection[i] = protection;
	for (i = 0; i < MAX_REGIONS; i++)
		if (model.regions[i].units.first < range.end &&
		    range.first < model.regions[i].units.end)
			model.regions[i].current = false;
}

static void map_range(struct range range)
{
	int flags = MAP_PRIVATE | MAP_NORESERVE | (model.hugetlb ? MAP_HUGETLB : 0);

	map_over(arena + offset_of(range), length_of(range), flags);
	map_over(twin + offset_of(range), length_of(range), MAP_PRIVATE);
	madvise(arena + offset_of(range), length_of(range),
		below(2) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	changed(range, READ_WRITE);
}

static void op_map(void)
{
	map_range(any_range());
}

static void op_unmap(void)
{
	struct range range = any_range();

	range.end = range.first + (range.end - range.first + 7) / 8;
	require(!munmap(arena + offset_of(range), length_of(range)));
	require(!munmap(twin + offset_of(range), length_of(range)));
	changed(range, UNMAPPED);
}

static void op_protect(void)
{
	static const int choices[] = { PROT_NONE, PROT_READ, READ_WRITE, READ_WRITE, READ_WRITE };
	int protection = choices[below(ARRAY_SIZE(choices))];
	struct range range = range_allowing(PROT_NONE);

	require(!mprotect(arena + offset_of(range), length_of(range), protection));
	require(!mprotect(twin + offset_of(range), length_of(range), protection));
	changed(range, protection);
}

/* A run of one value, zero included, or one byte: the least that a compare must see. */
static void op_write(void)
{
	struct range range = range_allowing(READ_WRITE);
	size_t offset, length;
	int value = (int)below(4);

	if (!length_of(range))
		return;
	offset = below(length_of(range));
	length = below(2) ? 1 : 1 + below(length_of(range) - offset);
	memset(arena + offset_of(range) + offset, value, length);
	memset(twin + offset_of(range) + offset, value, length);
}

static void release_region(struct region *region)
{
	require(!region->mr || !ibv_dereg_mr(region->mr));
	*region = (struct region){};
}

static void op_deregister(void)
{
	release_region(&model.regions[below(MAX_REGIONS)]);
}

static void op_register(void)
{
	struct region *region = &model.regions[below(MAX_REGIONS)];
	struct range range = range_allowing(READ_WRITE);
	size_t head = below(2) * 8 * below(PAGE / 32), tail = below(2) * 8 * below(PAGE / 32);

	if (!length_of(range))
		return;
	release_region(region);
	region->mr = rdma_register(&model.rdma, arena + offset_of(range) + head,
				   length_of(range) - head - tail);
	region->units = range;
	region->current = true;
}

static void op_dma(void)
{
	const struct region *region = &model.regions[below(MAX_REGIONS)];
	uint64_t seed = below(1000);
	struct ibv_mr piece;

	if (!region->current)
		return;
	piece = *region->mr;
	piece.length = 64;
	piece.addr = (char *)piece.addr + 8 * below((region->mr->length - piece.length) / 8);
	rdma_fill(&model.rdma, &piece, seed);
	fill_like(twin + ((char *)piece.addr - arena), piece.addr, piece.length, seed);
}

static void compare_arenas(void)
{
	size_t i, at;

	for (i = 0; i < model.nr_units; i++) {
		at = i * model.unit;
		if (model.protection[i] == UNMAPPED)
			require(msync(arena + at, model.unit, MS_ASYNC));
		else if (model.protection[i] != PROT_NONE)
			require(!memcmp(arena + at, twin + at, model.unit));
	}
}

static void finish_child(size_t slot)
{
	if (!model.children[slot].pid)
		return;
	gate_open(&model.children[slot].gate, 1);
	require(!wait_code(model.children[slot].pid));
	close(model.children[slot].gate.pipe[0]);
	close(model.children[slot].gate.pipe[1]);
	model.children[slot].pid = 0;
}

/* With no room in the pool, "share" takes a snapshot, and the kernel's own copy may fail. */
static pid_t fork_with_empty_pool(void)
{
	int pool = take_hugetlb_pool(0);
	pid_t pid = fork();

	/* Whichever of the two runs first, it may need the pool at once. */
	give_hugetlb_pool_back(pool);
	return pid < 0 ? fork() : pid;
}

/* The child looks only after its parent has moved on, and then goes its own way. */
static void op_fork(void)
{
	size_t slot = below(model.hugetlb ? 1 : MAX_CHILDREN);
	pid_t pid;

	finish_child(slot);
	if (model.depth == MAX_DEPTH)
		return;
	gate_init(&model.children[slot].gate);
	pid = model.hugetlb && below(4) ? fork_with_empty_pool() : fork();
	require(pid >= 0);
	model.children[slot].pid = pid;
	if (pid)
		return;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	gate_wait(&model.children[slot].gate);
	compare_arenas();
	memset(model.children, 0, sizeof(model.children));
	memset(model.regions, 0, sizeof(model.regions));
	model.depth++;
	model.random ^= 0x5555;
	run_steps(12);
	_exit(0);
}

static void run_steps(unsigned long steps)
{
	static void (*const operations[])(void) = {
		op_map,	  op_unmap,    op_protect,  op_write,	 op_write,	op_write,
		op_write, op_register, op_register, op_register, op_deregister, op_dma,
		op_dma,	  op_fork,     op_fork,
	};
	size_t slot;

	require(rdma_open(&model.rdma));
	while (steps--)
		operations[below(ARRAY_SIZE(operations))]();
	for (slot = 0; slot < MAX_CHILDREN; slot++)
		finish_child(slot);
	compare_arenas();
}

FIXTURE(model) {};

FIXTURE_VARIANT(model) {
	const char *policy;
	bool hugetlb;
	unsigned long steps;
};

FIXTURE_VARIANT_ADD(model, share) { "share", false, 300 };
FIXTURE_VARIANT_ADD(model, share_hugetlb) { "share", true, 100 };
FIXTURE_VARIANT_ADD(model, copy_hugetlb) { "copy", true, 100 };

FIXTURE_SETUP(model)
{
	if (!can_run_twins(variant->hugetlb ? HUGETLB : ANONYMOUS))
		SKIP(return, "no RDMA device, or too few huge pages");
	setenv("FORKSAFE_POLICY", variant->policy, 1);
}

FIXTURE_TEARDOWN(model)
{
}

TEST_F(model, matches_its_twin)
{
	long mapped = counter(FORKSAFE_COUNTER_PAGES_MAPPED);

	model.random = setting("FORKSAFE_TEST_SEED", 1);
	model.hugetlb = variant->hugetlb;
	model.unit = variant->hugetlb ? huge_page_size() : PAGE;
	model.nr_units = variant->hugetlb ? 3 : MAX_UNITS;
	map_range((struct range){ 0, model.nr_units });
	run_steps(setting("FORKSAFE_TEST_STEPS", variant->steps));
	if (!strcmp(variant->policy, "share") ||
	    !(node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY))
		EXPECT_LT(mapped, counter(FORKSAFE_COUNTER_PAGES_MAPPED));
}

TEST_HARNESS_MAIN
