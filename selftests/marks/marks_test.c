// SPDX-License-Identifier: MIT
/* The life of marks, made through the library's functions and through its hooks. */
#include <dlfcn.h>
#include <fcntl.h>

#include "lib/forksafe.h"
#include "support/harness.h"
#include "support/rdma.h"

FIXTURE(marks) {
	int fd;
	char *pages;
	struct forksafe_mark_entry seen[8];
};

FIXTURE_SETUP(marks)
{
	setenv("FORKSAFE_POLICY", "share", 1);
	unsetenv("RDMAV_FORK_SAFE");
	self->fd = device_open();
	self->pages = map_anonymous(8 * PAGE);
}

FIXTURE_TEARDOWN(marks)
{
}

#define LIST() list_marks(self->fd, getpid(), self->seen, ARRAY_SIZE(self->seen))

TEST_F(marks, overlap_and_repeat)
{
	ASSERT_EQ(1, forksafe_is_protected());
	ASSERT_EQ(0, forksafe_mark(self->pages + 1, PAGE));
	ASSERT_EQ(0, forksafe_mark(self->pages + 1, PAGE));
	ASSERT_EQ(0, forksafe_mark(self->pages, 4 * PAGE));
	ASSERT_EQ(3, LIST());
	EXPECT_EQ((uintptr_t)self->pages, self->seen[0].address);
	EXPECT_EQ(PAGE, self->seen[1].length);
	EXPECT_EQ(2 * PAGE, self->seen[1].pinned_bytes);

	EXPECT_EQ(-ENOENT, forksafe_unmark(self->pages, PAGE));
	EXPECT_EQ(0, forksafe_unmark(self->pages + 1, PAGE));
	EXPECT_EQ(0, forksafe_unmark(self->pages, 4 * PAGE));
	EXPECT_EQ(1, LIST());
	EXPECT_EQ(0, forksafe_unmark(self->pages + 1, PAGE));
	EXPECT_EQ(-ENOENT, forksafe_unmark(self->pages + 1, PAGE));
	EXPECT_EQ(0, LIST());
}

TEST_F(marks, errors_leave_errno)
{
	errno = EDOM;
	EXPECT_EQ(-EINVAL, forksafe_mark(self->pages, 0));
	EXPECT_EQ(-EOVERFLOW, forksafe_mark(self->pages, SIZE_MAX));
	EXPECT_EQ(-ENXIO, forksafe_mark(NULL, 1));
	EXPECT_EQ(EDOM, errno);
}

TEST_F(marks, unmapping_takes_pages_away)
{
	ASSERT_EQ(0, forksafe_mark(self->pages, 8 * PAGE));
	ASSERT_EQ(0, madvise(self->pages, 8 * PAGE, MADV_DONTNEED));
	ASSERT_EQ(0, munmap(self->pages + 3 * PAGE, 2 * PAGE));
	ASSERT_EQ(1, LIST());
	EXPECT_EQ(6 * PAGE, self->seen[0].pinned_bytes);

	ASSERT_EQ(0, munmap(self->pages, PAGE));
	ASSERT_EQ(0, munmap(self->pages + 7 * PAGE, PAGE));
	ASSERT_EQ(1, LIST());
	EXPECT_EQ(4 * PAGE, self->seen[0].pinned_bytes);

	ASSERT_NE(MAP_FAILED, mremap(self->pages + PAGE, 2 * PAGE, 2 * PAGE,
				     MREMAP_MAYMOVE | MREMAP_FIXED, self->pages + 5 * PAGE));
	EXPECT_EQ(0, LIST());
	EXPECT_EQ(0, forksafe_unmark(self->pages, 8 * PAGE));
}

/* As a registration cache does. */
TEST_F(marks, late_unmark_spares_the_new_mark)
{
	ASSERT_EQ(0, forksafe_mark(self->pages, PAGE));
	map_over(self->pages, PAGE, MAP_PRIVATE);
	ASSERT_EQ(0, LIST());
	ASSERT_EQ(0, forksafe_mark(self->pages, PAGE));
	ASSERT_EQ(0, forksafe_unmark(self->pages, PAGE));
	EXPECT_EQ(1, LIST());
}

TEST_F(marks, outlive_the_descriptor)
{
	int fd;

	ASSERT_EQ(0, forksafe_mark(self->pages, PAGE));
	for (fd = STDERR_FILENO + 1; fd < 64; fd++)
		close(fd);
	for (fd = STDERR_FILENO + 1; fd < 16; fd++)
		ASSERT_EQ(fd, open("/dev/null", O_RDONLY));
	EXPECT_EQ(1, own_mark_count());
	EXPECT_EQ(0, forksafe_mark(self->pages, 2 * PAGE));
	EXPECT_EQ(2, own_mark_count());
}

static unsigned int listed_policy(int fd)
{
	struct forksafe_list_marks arg = {
		HEADER(arg),
		.pid = getpid(),
		.marks.entry_size = sizeof(struct forksafe_mark_entry),
	};

	require(!call(fd, FORKSAFE_LIST_MARKS, &arg));
	return arg.policy;
}

TEST_F(marks, child_has_the_policy_but_no_marks)
{
	pid_t child;

	ASSERT_EQ(0, forksafe_mark(self->pages, PAGE));
	child = fork();
	if (!child)
		_exit(listed_policy(self->fd) != FORKSAFE_POLICY_SHARE || own_mark_count() != 0 ||
		      forksafe_unmark(self->pages, PAGE) != -ENOENT ||
		      attach(self->fd, FORKSAFE_POLICY_OFF) != FORKSAFE_POLICY_SHARE ||
		      forksafe_mark(self->pages, 1) || own_mark_count() != 1);
	EXPECT_EQ(0, wait_code(child));
	EXPECT_EQ(1, LIST());
}

static char *anchor_address(int index)
{
	const char *start =
		shell("grep -F '[forksafe]' /proc/%d/maps | sed -n %dp", getpid(), index)->out;

	return (char *)strtoul(start, NULL, 16);
}

TEST_F(marks, lost_anchors_come_back)
{
	int index;

	ASSERT_EQ(0, forksafe_mark(self->pages, 1));
	for (index = 1; index <= 2; index++) {
		ASSERT_NE(NULL, anchor_address(index));
		EXPECT_NE(0, mprotect(anchor_address(index), PAGE, PROT_READ));
		ASSERT_EQ(0, munmap(anchor_address(index), PAGE));
		EXPECT_NE(NULL, anchor_address(2));
		EXPECT_EQ(NULL, anchor_address(3));
	}
}

static int fork_reader(const char *buffer)
{
	pid_t child = fork();

	if (!child)
		_exit(!holds(buffer, MIB, 1));
	return wait_code(child);
}

static void move_page(char *from, char *to)
{
	require(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
}

/* The protection may lapse, but the child must be exact and the kernel unharmed. */
TEST_F(marks, anchors_moved_or_withheld)
{
	char *buffer = map_over(QUIET_ADDRESS, MIB, MAP_PRIVATE), *anchors[2];
	char *const places[] = { buffer - 2 * PAGE, buffer - PAGE, buffer + MIB, buffer + 2 * MIB };
	size_t low, high, i;

	fill(buffer, MIB, 1);
	ASSERT_EQ(0, forksafe_mark(buffer, MIB));
	anchors[0] = anchor_address(1);
	anchors[1] = anchor_address(2);
	for (low = 0; low < ARRAY_SIZE(places); low++) {
		for (high = 0; high < ARRAY_SIZE(places); high++) {
			if (low == high)
				continue;
			move_page(anchors[0], places[low]);
			move_page(anchors[1], places[high]);
			EXPECT_EQ(0, fork_reader(buffer));
			move_page(places[low], anchors[0]);
			move_page(places[high], anchors[1]);
		}
	}
	for (i = 2; i--;) {
		ASSERT_EQ(0, madvise(anchors[i], PAGE, MADV_DONTFORK));
		EXPECT_EQ(0, fork_reader(buffer));
	}
}

TEST_F(marks, every_way_to_register)
{
	struct ibv_mr *mrs[3];
	struct rdma rdma;
	int i;

	if (!rdma_open(&rdma))
		SKIP(return, "no RDMA device");
	mrs[0] = (ibv_reg_mr)(rdma.pd, self->pages, 100, RDMA_ACCESS);
	mrs[1] = (ibv_reg_mr_iova)(rdma.pd, self->pages + PAGE, 200, 0, RDMA_ACCESS);
	mrs[2] = ibv_reg_mr_iova2(rdma.pd, self->pages + 2 * PAGE, 300, 0, 0);
	/* Remote write without local write: the driver refuses. */
	EXPECT_EQ(NULL, ibv_reg_mr(rdma.pd, self->pages, PAGE, IBV_ACCESS_REMOTE_WRITE));

	ASSERT_EQ(3, LIST());
	for (i = 0; i < 3; i++) {
		EXPECT_EQ((uintptr_t)self->pages + i * PAGE, self->seen[i].address);
		EXPECT_EQ(100 * (i + 1), self->seen[i].length);
		ASSERT_NE(NULL, mrs[i]);
		EXPECT_EQ(0, ibv_dereg_mr(mrs[i]));
	}
	EXPECT_EQ(0, LIST());
}

static bool libfabric_sees_fork_safe(uint32_t minor)
{
	void *library = dlopen(text("%s/libfabric_1_11_double.so", test_directory()), RTLD_NOW);
	int (*sees_fork_safe)(void);
	bool seen;

	require(library);
	*(uint32_t *)dlsym(library, "minor_version") = minor;
	sees_fork_safe = dlsym(library, "sees_fork_safe");
	seen = sees_fork_safe();
	dlclose(library);
	return seen;
}

TEST_F(marks, observe_marks_but_promises_nothing)
{
	struct rdma rdma;

	setenv("FORKSAFE_POLICY", "observe", 1);
	if (!rdma_open(&rdma))
		SKIP(return, "no RDMA device");
	EXPECT_EQ(0, forksafe_is_protected());
	EXPECT_EQ(-EOPNOTSUPP, forksafe_mark(self->pages, PAGE));
	EXPECT_FALSE(libfabric_sees_fork_safe(11));
	rdma_register(&rdma, self->pages, PAGE);
	EXPECT_EQ(1, LIST());
	EXPECT_EQ(NULL, anchor_address(1));
}

TEST_F(marks, only_old_libfabric_sees_the_fork_safe_variable)
{
	char **variable;
	uint32_t minor;

	for (minor = 10; minor <= 19; minor++)
		EXPECT_EQ(minor == 11 || minor == 12, libfabric_sees_fork_safe(minor));
	EXPECT_EQ(NULL, getenv("RDMAV_FORK_SAFE"));
	for (variable = environ; *variable; variable++)
		EXPECT_LACKS(*variable, "RDMAV_FORK_SAFE=");

	setenv("RDMAV_FORK_SAFE", "mine", 1);
	EXPECT_STREQ("mine", getenv("RDMAV_FORK_SAFE"));
	EXPECT_TRUE(libfabric_sees_fork_safe(19));
}

TEST_F(marks, libfabric_1_11_is_told_that_nothing_is_hidden)
{
	void *library = dlopen(text("%s/libfabric_1_11_double.so", test_directory()), RTLD_NOW);
	int (*fork_support_is_on)(void);
	uint32_t *minor;

	ASSERT_NE(NULL, library);
	fork_support_is_on = dlsym(library, "fork_support_is_on");
	minor = dlsym(library, "minor_version");
	for (*minor = 10; *minor <= 13; ++*minor)
		EXPECT_EQ(*minor == 10 || *minor == 13, fork_support_is_on());
	EXPECT_EQ(0, ibv_fork_init());
}

TEST_HARNESS_MAIN
