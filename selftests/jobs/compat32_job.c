// SPDX-License-Identifier: MIT
/*
 * A 32-bit x86 program that makes each ioctl, forks with marks and fails at CMA.
 * It has no C library, so that it builds without one for i386.
 */
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>

#include "uapi/forksafe.h"

#define PAGE 4096UL
#define SIZE (256 * PAGE)
/* The top bit is set, which shows a wrong sign extension. */
#define BUFFER 0x90000000UL

#define QUOTE(line) #line
#define LINE(line) QUOTE(line)
#define FAILURE(what) "line " LINE(__LINE__) ": expected " what "\n"
#define expect(condition) \
	((condition) ? (void)0 : leave(1, FAILURE(#condition), sizeof(FAILURE(#condition))))
#define HEADER(name) .header.size = sizeof(name)
#define ARRAY(items) { (unsigned long)(items), sizeof(*(items)), sizeof(items) / sizeof(*(items)) }

struct iovec32 {
	__u32 base;
	__u32 length;
};

static long device, pid;

/* The sixth argument is always zero. */
static long sys(long number, long a, long b, long c, long d, long e)
{
	asm volatile("push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
		     : "+a"(number)
		     : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
		     : "memory", "cc");
	return number;
}

static void leave(int code, const char *words, long size)
{
	sys(__NR_write, 1, (long)words, size - 1, 0, 0);
	sys(__NR_exit, code, 0, 0, 0, 0);
}

static long call(long request, void *argument)
{
	return sys(__NR_ioctl, device, request, (long)argument, 0, 0);
}

static long range_call(long request, __u64 address, __u64 length)
{
	struct forksafe_range range = { HEADER(range), .address = address, .length = length };

	return call(request, &range);
}

static __u64 counter(enum forksafe_counter which)
{
	static __u64 values[64];
	struct forksafe_get_counters get = { HEADER(get), .values = ARRAY(values) };

	expect(!call(FORKSAFE_GET_COUNTERS, &get) && get.values.count > which);
	return values[which];
}

static void start(enum forksafe_policy policy)
{
	struct forksafe_node node = { { sizeof(node), FORKSAFE_SET_DIAGNOSE }, .diagnose = 2 };
	struct forksafe_start_job job = { HEADER(job), .policy = policy };
	struct forksafe_attach attach = { HEADER(attach) };
	struct forksafe_info info = { HEADER(info) };

	expect(!call(FORKSAFE_GET_INFO, &info) && (info.known_features & FORKSAFE_FEATURE_CMA));
	expect(call(FORKSAFE_SET_NODE, &node) == (sys(__NR_geteuid32, 0, 0, 0, 0, 0) ? -EPERM :
										       -EINVAL));
	expect(!call(FORKSAFE_START_JOB, &job) && job.policy == policy && job.id);
	expect(!call(FORKSAFE_ATTACH, &attach) && attach.policy == policy);
}

static void mark_and_list(enum forksafe_policy policy)
{
	static struct forksafe_mark_entry marks[2];
	static struct forksafe_span spans[2];
	struct forksafe_list_marks list = { HEADER(list), .pid = pid, .marks = ARRAY(marks) };
	struct forksafe_get_spans get = { HEADER(get), .spans = ARRAY(spans) };

	expect(range_call(FORKSAFE_MARK, BUFFER + (1ULL << 32), PAGE) == -ENXIO);
	expect(!range_call(FORKSAFE_MARK, BUFFER + PAGE, SIZE / 2));
	expect(!call(FORKSAFE_LIST_MARKS, &list) && list.marks.count == 1);
	expect(marks->address == BUFFER + PAGE && marks->pinned_bytes == SIZE / 2);
	expect(!call(FORKSAFE_GET_SPANS, &get));
	expect(get.spans.count == (policy != FORKSAFE_POLICY_COPY));
	if (get.spans.count)
		expect(spans->address == BUFFER + PAGE && spans->length == SIZE / 2);
	expect(!range_call(FORKSAFE_UNMARK, BUFFER + PAGE, SIZE / 2));
	expect(range_call(FORKSAFE_UNMARK, BUFFER + PAGE, SIZE / 2) == -ENOENT);
}

/* Whether each word holds its address plus @before. It then holds that plus @after. */
static int replace_words(__u32 before, __u32 after)
{
	__u32 *word, wrong = 0;

	for (word = (__u32 *)BUFFER; word < (__u32 *)(BUFFER + SIZE); word++) {
		wrong |= *word != (__u32)word + before;
		*word = (__u32)word + after;
	}
	return !wrong;
}

static void fork_with_mark(enum forksafe_policy policy)
{
	__u64 mapped = counter(FORKSAFE_COUNTER_PAGES_MAPPED);
	__u64 forks = counter(FORKSAFE_COUNTER_FORKS);
	int status = -1;
	long child;

	expect(!range_call(FORKSAFE_MARK, BUFFER, SIZE));
	child = sys(__NR_fork, 0, 0, 0, 0, 0);
	if (!child) {
		if (policy == FORKSAFE_POLICY_HIDE)
			expect(sys(__NR_msync, BUFFER, SIZE, 0, 0, 0) == -ENOMEM);
		else
			expect(replace_words(1, 2));
		leave(0, "", 1);
	}
	expect(replace_words(1, 3));
	expect(sys(__NR_waitpid, child, (long)&status, 0, 0, 0) == child && !status);
	expect(replace_words(3, 3));
	expect(counter(FORKSAFE_COUNTER_FORKS) > forks);
	if (policy == FORKSAFE_POLICY_SHARE)
		expect(counter(FORKSAFE_COUNTER_PAGES_MAPPED) >= mapped + SIZE / PAGE);
	expect(!range_call(FORKSAFE_UNMARK, BUFFER, SIZE));
}

/* The one record of a call with two iovecs on each side, or NULL. */
static const struct forksafe_record *record_of(long number, const struct iovec32 *local,
					       const struct iovec32 *remote, long result)
{
	static struct forksafe_record records[2];
	struct forksafe_read_records read = { HEADER(read), .after = records->serial,
					      .records = ARRAY(records) };

	expect(sys(number, pid, (long)local, 2, (long)remote, 2) == result);
	expect(!call(FORKSAFE_READ_RECORDS, &read) && read.records.count <= 1);
	return read.records.count ? records : 0;
}

static void fail_at_cma(void)
{
	const __u32 hole = BUFFER + SIZE - PAGE;
	const struct iovec32 good[] = { { BUFFER, 100 }, { BUFFER + PAGE, 2 * PAGE } };
	const struct iovec32 bad[] = { { BUFFER, 100 }, { hole - PAGE, 2 * PAGE } };
	const struct iovec32 negative[] = { { BUFFER, 100 }, { BUFFER, 1U << 31 } };
	const struct forksafe_record *record;

	expect(!record_of(__NR_process_vm_readv, good, bad, 100 + 2 * PAGE));
	expect(!sys(__NR_munmap, hole, PAGE, 0, 0, 0));

	record = record_of(__NR_process_vm_readv, good, bad, 100 + PAGE);
	expect(record && record->event == FORKSAFE_EVENT_CMA_READ && record->pid == pid);
	expect(record->cause == FORKSAFE_CAUSE_UNMAPPED && record->side == FORKSAFE_SIDE_REMOTE);
	expect(record->iov_index == 1 && record->iov_base == hole - PAGE);
	expect(record->address == hole && record->requested == 100 + 2 * PAGE);
	expect(record->change.action == FORKSAFE_ACTION_UNMAP && record->change.start == hole);

	record = record_of(__NR_process_vm_writev, bad, good, 100 + PAGE);
	expect(record && record->event == FORKSAFE_EVENT_CMA_WRITE);
	expect(record->side == FORKSAFE_SIDE_LOCAL && record->address == hole);

	record = record_of(__NR_process_vm_readv, negative, good, -EINVAL);
	expect(record && record->detail == FORKSAFE_DETAIL_TOO_LONG);
	expect(record->iov_index == 1 && record->address == (__u32)&negative[1]);
}

/* The one argument is the number of an &enum forksafe_policy. */
static __attribute__((used)) void run(long argc, const char *name, const char *argument)
{
	static const char done[] = "the 32-bit job ran correctly\n";

	expect(argc == 2);
	pid = sys(__NR_getpid, 0, 0, 0, 0, 0);
	device = sys(__NR_open, (long)FORKSAFE_DEVICE, O_RDONLY, 0, 0, 0);
	expect(device >= 0);
	expect(sys(__NR_mmap2, BUFFER, SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) == (long)BUFFER);
	start(*argument - '0');
	replace_words(0, 1);
	mark_and_list(*argument - '0');
	fork_with_mark(*argument - '0');
	fail_at_cma();
	leave(0, done, sizeof(done));
}

/* The kernel leaves argc and argv on the stack, just where a callee looks for arguments. */
asm(".text; .globl _start; _start: call run");
