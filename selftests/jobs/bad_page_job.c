// SPDX-License-Identifier: MIT
/*
 * bad_page_job CASE [PAGE]: has vm/bad-memory.py spoil one page of registered memory, or
 * of its snapshot, and prints who survives. Needs root, to learn physical addresses.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/rdma.h"
#include "support/util.h"

#define LENGTH (8 * MIB)
/* The script watches this address, and x86-64 has all memory at the next with "nokaslr". */
#define MAILBOX ((void *)0x2a0000000000)
#define DIRECT_MAP 0xffff888000000000
#define PAGEMAP_PFN ((1ULL << 55) - 1)
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

static struct {
	uint64_t doorbell, address, physical;
} *mailbox;

static char *buffer, *victim;

static uint64_t pagemap_entry(pid_t pid)
{
	uint64_t entry;
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/pagemap", pid);
	fd = open(path, O_RDONLY);
	require(pread(fd, &entry, sizeof(entry), (uintptr_t)victim / PAGE * sizeof(entry)) > 0);
	close(fd);
	return entry;
}

/* From now on, a load through @address fails, and no other. Zero ends that. */
static void spoil_at(uint64_t address, uint64_t physical)
{
	mailbox->address = address;
	mailbox->physical = physical;
	__atomic_store_n(&mailbox->doorbell, 1, __ATOMIC_RELEASE);
}

static uint64_t spoil_for_kernel(pid_t pid)
{
	uint64_t physical = (pagemap_entry(pid) & PAGEMAP_PFN) * PAGE;

	require(physical);
	printf("page %p, frame %#zx\n", victim, physical / PAGE);
	spoil_at(DIRECT_MAP + physical, physical);
	return physical;
}

static void print_end(const char *who, pid_t pid)
{
	int code = wait_code(pid);

	printf("%s: %s\n", who, code > 128 ? strsignal(code - 128) : code ? "wrong" : "exact");
}

static void fork_and_check(const char *who, const char *start, size_t length)
{
	pid_t child = fork();

	if (!child)
		_exit(!holds(start, length, 1));
	print_end(who, child);
}

/* It keeps the first snapshot alive, and reads it once @gate opens. */
static pid_t start_first_child(struct gate *gate)
{
	pid_t child;

	gate_init(gate);
	child = fork();
	if (child)
		return child;
	close(gate->pipe[1]);
	gate_wait(gate);
	_exit(!holds(buffer, LENGTH, 1));
}

/* The kernel deals with a reported page in a worker. */
static void wait_until_unmapped(void)
{
	int tries;

	for (tries = 0; tries < 300 && (pagemap_entry(getpid()) & PAGEMAP_PRESENT); tries++)
		usleep(100000);
}

static void in_copy(void)
{
	spoil_for_kernel(getpid());
	fork_and_check("child", buffer, LENGTH);
	wait_until_unmapped();
}

static void in_compare(void)
{
	struct gate gate;
	pid_t first = start_first_child(&gate);

	in_copy();
	gate_open(&gate, 1);
	print_end("first child", first);
}

static void in_snapshot(void)
{
	struct gate gate;
	pid_t first = start_first_child(&gate);

	spoil_for_kernel(first);
	fork_and_check("child", buffer, LENGTH);
	fork_and_check("next child", buffer, LENGTH);
	kill(first, SIGKILL);
	wait_code(first);
}

static void in_mapped_snapshot(void)
{
	struct gate gate;
	pid_t first = start_first_child(&gate);
	uint64_t physical = spoil_for_kernel(first);

	fork_and_check("child", buffer, LENGTH);
	spoil_at((uintptr_t)victim, physical);
	gate_open(&gate, 1);
	print_end("first child", first);
}

static void afterwards(void)
{
	in_copy();
	fork_and_check("child that avoids the page", buffer, victim - buffer);
	fork_and_check("child that reads the page", victim, PAGE);
}

/* The kernel serves this file by a plain memcpy(). */
static void in_plain_load(void)
{
	int fd = open("/proc/self/mem", O_RDONLY);

	spoil_for_kernel(getpid());
	require(pread(fd, buffer, PAGE, (off_t)victim) > 0);
	close(fd);
}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "copy", in_copy },
	{ "compare", in_compare },
	{ "snapshot", in_snapshot },
	{ "mapped", in_mapped_snapshot },
	{ "afterwards", afterwards },
	{ "plain", in_plain_load },
};

int main(int argc, char **argv)
{
	size_t count = sizeof(cases) / sizeof(*cases), i = 0;
	struct rdma rdma;

	while (argc > 1 && i < count && strcmp(argv[1], cases[i].name))
		i++;
	require(argc > 1 && i < count);
	setlinebuf(stdout);
	mailbox = map_over(MAILBOX, PAGE, MAP_PRIVATE);
	buffer = map_anonymous(LENGTH);
	victim = buffer + (argc > 2 ? strtoul(argv[2], NULL, 0) : 100) * PAGE;
	require(victim < buffer + LENGTH);
	/* The kernel cannot split a pinned huge page, and would leave the bad part mapped. */
	require(!madvise(buffer, LENGTH, MADV_NOHUGEPAGE));
	fill(buffer, LENGTH, 1);
	require(rdma_open(&rdma) && rdma_register(&rdma, buffer, LENGTH));

	cases[i].run();
	spoil_at(0, 0);
	puts("parent: alive");
	return 0;
}
