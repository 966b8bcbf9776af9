// SPDX-License-Identifier: MIT
/* Trials of the ways in which the kernel or a device takes hold of a child's pages. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "support/rdma.h"
#include "trial.h"

/* The last RAM disk. Swap takes the first. */
#define DISK "/dev/ram15"
#define CORE_DIRECTORY "/tmp"

static void pin_and_store(struct subject *subject, int access)
{
	char *page = subject->at[2];
	struct ibv_mr *mr;
	struct rdma rdma;

	require(rdma_open(&rdma));
	mr = ibv_reg_mr(rdma.pd, page, PAGE, access);
	if (!works(subject, mr ? 0 : -1))
		return;
	fill(page, PAGE, WRITTEN);
	see(subject, "the adapter sees %s", rdma_sees(&rdma, mr, WRITTEN) ? "a store" : "no store");
	if (access & IBV_ACCESS_REMOTE_WRITE) {
		rdma_fill(&rdma, mr, WRITTEN + 1);
		require(holds(page, PAGE, WRITTEN + 1));
	}
	fill(page, PAGE, INHERITED);
}

TRIAL(ibv_reg_mr)
{
	pin_and_store(subject, RDMA_ACCESS);
}

TRIAL(ibv_reg_mr_read_only)
{
	pin_and_store(subject, IBV_ACCESS_REMOTE_READ);
}

TRIAL(vmsplice)
{
	struct iovec page = { subject->at[2], PAGE };
	uint64_t before = *(uint64_t *)page.iov_base, piped;
	int ends[2];

	require(!pipe(ends));
	if (!works(subject, vmsplice(ends[1], &page, 1, 0)))
		return;
	write_parts(subject, 2, 1, WRITTEN);
	require(read(ends[0], &piped, sizeof(piped)) == sizeof(piped));
	see(subject, "the pipe has the %s word", piped == before ? "old" : "new");
}

/* Each of these copies the second part over the third, which the child has not written. */
static void check_copy(struct subject *subject)
{
	require(!memcmp(subject->at[2], subject->at[1], subject->part));
	write_parts(subject, 2, 1, WRITTEN);
}

TRIAL(o_direct)
{
	int disk = open(DISK, O_RDWR | O_DIRECT | O_CLOEXEC);

	require(disk >= 0);
	if (works(subject, pwrite(disk, subject->at[1], subject->part, 0)) &&
	    works(subject, pread(disk, subject->at[2], subject->part, 0)))
		check_copy(subject);
}

TRIAL(process_vm_writev)
{
	struct iovec from = { subject->at[1], subject->part };
	struct iovec to = { subject->at[2], subject->part };

	if (works(subject, process_vm_writev(getpid(), &from, 1, &to, 1, 0)))
		check_copy(subject);
}

/* As a debugger sets a breakpoint: the kernel forces the write. */
TRIAL(proc_mem)
{
	int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
	uint64_t *word = (uint64_t *)subject->at[2], old = *word, new = ~old;

	require(memory >= 0 && !mprotect(subject->start, subject->length, PROT_READ));
	if (works(subject, pwrite(memory, &new, sizeof(new), (off_t)word)))
		require(*word == new);
	see_access(subject);
	require(!mprotect(subject->start, subject->length, READ_WRITE));
	*word = old;
	close(memory);
}

/* The file has the pages at offsets that are multiples of the page size. */
static void count_pages_in_core(struct subject *subject)
{
	int fd = open(CORE_DIRECTORY "/core", O_RDONLY | O_CLOEXEC);
	size_t size = lseek(fd, 0, SEEK_END), page = PAGE, found = 0, offset;
	char *core = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	uint64_t first = *(uint64_t *)subject->start;

	require(core != MAP_FAILED);
	for (offset = 0; offset + page <= size; offset += page)
		found += *(uint64_t *)(core + offset) - first < subject->length;
	see(subject, "%zu pages in the core", found);
	require(!munmap(core, size) && !close(fd) && !unlink(CORE_DIRECTORY "/core"));
}

TRIAL(core_dump, .read_core = count_pages_in_core)
{
	const struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	require(!setrlimit(RLIMIT_CORE, &unlimited) && !chdir(CORE_DIRECTORY));
	signal(SIGQUIT, SIG_DFL);
	raise(SIGQUIT);
}
