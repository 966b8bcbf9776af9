// SPDX-License-Identifier: MIT
/*
 * Random jobs, each run on the stock stack to learn what it needs, and then under
 * "share" with that limit plus 2% and 2 MiB. FORKSAFE_TEST_SEED gives the first
 * job and FORKSAFE_TEST_JOBS their number.
 */
#include "support/backing.h"
#include "support/cgroup.h"
#include "support/harness.h"
#include "support/rdma.h"
#include "support/worker.h"

#define STEPS 30
#define BUFFERS 3
#define CHILDREN 4
/* Buffers are written, registered and discarded in eighths. */
#define PIECES 8

struct buffer {
	char *start;
	size_t piece;
	enum backing backing;
	/* What each piece holds in this process; 0 if it was discarded. */
	uint64_t seeds[PIECES];
	struct ibv_mr *mr;
};

struct pieces {
	size_t first;
	size_t count;
};

/* Shared with the test, which reads it after each run. */
struct log {
	int step;
	const char *actions[STEPS];
	/* On the stock stack: the most that was charged during each step, and after it. */
	long peak[STEPS];
	long after[STEPS];
};

static struct log *job_log;
static uint64_t state;
/* NO_LIMIT in the run on the stock stack. */
static long limit;
static struct rdma rdma;
static struct buffer buffers[BUFFERS];
static struct worker children[CHILDREN];

static void measure(void)
{
	long charged = charged_bytes();

	if (limit == NO_LIMIT && charged > job_log->peak[job_log->step])
		job_log->peak[job_log->step] = charged;
}

static struct pieces any_pieces(void)
{
	size_t first = pick(&state, PIECES);

	if (pick(&state, 2))
		return (struct pieces){ 0, PIECES };
	return (struct pieces){ first, 1 + pick(&state, PIECES - first) };
}

static void write_pieces(struct buffer *buffer, struct pieces pieces)
{
	uint64_t seed = 1 + pick(&state, 1000);
	size_t i;

	for (i = pieces.first; i < pieces.first + pieces.count; i++) {
		stamp(buffer->start + i * buffer->piece, buffer->piece, seed);
		buffer->seeds[i] = seed;
	}
}

static bool all_is_exact(void)
{
	const struct buffer *buffer;
	size_t i;

	for (buffer = buffers; buffer < buffers + BUFFERS; buffer++)
		for (i = 0; buffer->start && i < PIECES; i++)
			if (buffer->seeds[i] && !is_stamped(buffer->start + i * buffer->piece,
							    buffer->piece, buffer->seeds[i]))
				return false;
	return true;
}

/* Where the kernel's copy corrupts hugetlb memory, no such job passes on the stock stack. */
static bool may_use_hugetlb(const struct buffer *buffer)
{
	return buffer == buffers && (node_info().features & FORKSAFE_FEATURE_HUGETLB_COPY);
}

/* One buffer at most is hugetlb, and small, so that the pool has a copy for each child. */
static void allocate(struct buffer *buffer, bool hugetlb)
{
	size_t length = huge_page_size() * (1 + pick(&state, hugetlb ? 3 : 6));

	buffer->backing = hugetlb ? HUGETLB : pick(&state, 2) ? THP : ANONYMOUS;
	buffer->start = map_backing(buffer->backing, length);
	require(buffer->start);
	buffer->piece = length / PIECES;
	write_pieces(buffer, (struct pieces){ 0, PIECES });
}

static void deregister(struct buffer *buffer)
{
	require(!buffer->mr || !ibv_dereg_mr(buffer->mr));
	buffer->mr = NULL;
}

static void register_pieces(struct buffer *buffer, struct pieces pieces)
{
	buffer->mr = rdma_register(&rdma, buffer->start + pieces.first * buffer->piece,
				   pieces.count * buffer->piece);
}

static void unmap(struct buffer *buffer)
{
	require(!munmap(buffer->start, PIECES * buffer->piece));
	buffer->start = NULL;
}

static void discard(struct buffer *buffer, struct pieces pieces)
{
	require(!madvise(buffer->start + pieces.first * buffer->piece, pieces.count * buffer->piece,
			 MADV_DONTNEED));
	memset(buffer->seeds + pieces.first, 0, pieces.count * sizeof(*buffer->seeds));
}

static const char *act_in_child(struct buffer *buffer)
{
	uint64_t choice = pick(&state, 5);

	if (!buffer->start) {
		allocate(buffer, false);
		return "a child allocates";
	}
	if (choice == 0) {
		unmap(buffer);
		return "a child unmaps";
	}
	if (choice == 1 && buffer->backing != HUGETLB) {
		discard(buffer, any_pieces());
		return "a child discards";
	}
	write_pieces(buffer, any_pieces());
	return "a child writes";
}

static bool child_step(void)
{
	state += job_log->step;
	job_log->actions[job_log->step] = act_in_child(&buffers[pick(&state, BUFFERS)]);
	return all_is_exact();
}

static void fork_and_exec(void)
{
	pid_t child = fork();

	if (!child) {
		measure();
		execl("/bin/true", "true", NULL);
		_exit(EXIT_SETUP);
	}
	require(child > 0 && !wait_code(child));
}

static const char *act_on_buffer(struct buffer *buffer)
{
	if (!buffer->start) {
		deregister(buffer);
		allocate(buffer, !pick(&state, 2) && may_use_hugetlb(buffer));
		if (!pick(&state, 4))
			return "the parent allocates";
		register_pieces(buffer, any_pieces());
		return "the parent allocates and registers";
	}
	switch (pick(&state, 6)) {
	case 0:
		unmap(buffer);
		return "the parent unmaps, and keeps any registration";
	case 1:
		deregister(buffer);
		unmap(buffer);
		return "the parent frees";
	case 2:
	case 3:
		if (buffer->mr) {
			deregister(buffer);
			return "the parent deregisters";
		}
		register_pieces(buffer, any_pieces());
		return "the parent registers";
	default:
		write_pieces(buffer, any_pieces());
		return "the parent writes";
	}
}

static void take_step(const char **action)
{
	struct worker *child = &children[pick(&state, CHILDREN)];
	uint64_t choice = pick(&state, 12);

	if (choice < 5 || job_log->step < BUFFERS) {
		*action = "the parent acts on a buffer";
		*action = act_on_buffer(&buffers[pick(&state, BUFFERS)]);
	} else if (choice == 5) {
		*action = "the parent forks a child that execs";
		fork_and_exec();
	} else if (!child->pid) {
		*action = "the parent forks";
		*child = start_worker(child_step);
		require(child->pid > 0);
	} else if (choice == 6) {
		*action = "a child exits";
		require(stop_worker(child));
	} else {
		*action = "a child acts";
		require(ask_worker(child));
	}
}

/*
 * The job might allocate up to its limit after any step, and free that again. Lowering
 * the limit for a moment has the same effect, and takes no time.
 */
static void fill_up(void)
{
	set_memory_limit(with_allowance(job_log->after[job_log->step]));
	set_memory_limit(limit);
}

static int job(void)
{
	struct worker *child;

	require(rdma_open(&rdma));
	for (job_log->step = 0; job_log->step < STEPS; job_log->step++) {
		take_step(&job_log->actions[job_log->step]);
		measure();
		if (limit == NO_LIMIT)
			job_log->after[job_log->step] = charged_bytes();
		else
			fill_up();
	}
	for (child = children; child < children + CHILDREN; child++)
		require(!child->pid || stop_worker(child));
	return !all_is_exact();
}

static long highest_peak(void)
{
	long highest = 0;
	int step;

	for (step = 0; step < STEPS; step++)
		if (job_log->peak[step] > highest)
			highest = job_log->peak[step];
	return highest;
}

static void print_steps(void)
{
	int step;

	for (step = 0; step <= job_log->step && step < STEPS; step++)
		printf("#   %s: %ld KiB on the stock stack\n", job_log->actions[step],
		       job_log->after[step] / (long)KIB);
}

TEST(need_no_more_under_share)
{
	long seed = setting("FORKSAFE_TEST_SEED", 1), end = seed + setting("FORKSAFE_TEST_JOBS", 6);
	struct ending share;
	long snapshots = 0;

	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	job_log = (struct log *)map_backing(SHARED, sizeof(*job_log));
	for (; seed < end; seed++) {
		*job_log = (struct log){};
		state = seed;
		limit = NO_LIMIT;
		ASSERT_EQ(0, run_in_cgroup("off", limit, job).code)
			TH_LOG("seed %ld, on the stock stack", seed);
		limit = with_allowance(highest_peak());
		share = run_in_cgroup("share", limit, job);
		snapshots += share.snapshots;
		EXPECT_FALSE(share.code || share.ooms) {
			TH_LOG("seed %ld ended with %d and %ld OOMs, under a limit of %ld KiB",
			       seed, share.code, share.ooms, limit / (long)KIB);
			print_steps();
		}
	}
	EXPECT_LT(0, snapshots);
}

TEST_HARNESS_MAIN
