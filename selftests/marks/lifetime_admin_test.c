// SPDX-License-Identifier: MIT
/* Whatever ends first, and wherever a descriptor goes, the child is exact and nothing stays. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/forksafe.h"
#include "support/harness.h"

#define CLOSE_RANGE 436
#define SETUID_COPY "/tmp/forksafe-setuid"

FIXTURE(life) {
	bool runs;
};

FIXTURE_SETUP(life)
{
	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	self->runs = true;
}

FIXTURE_TEARDOWN_PARENT(life)
{
	if (self->runs)
		EXPECT_TRUE(gauges_return_to_zero());
}

enum step { CLOSE, UNMAP_BUFFER, UNMAP_ANCHORS, CHILD_ENDS, NR_STEPS };

static char *marked_buffer(int fd)
{
	char *buffer = map_over(QUIET_ADDRESS, MIB, MAP_PRIVATE);

	fill(buffer, MIB, 1);
	require(attach(fd, FORKSAFE_POLICY_DEFAULT) == FORKSAFE_POLICY_SHARE);
	require(!range_call(fd, FORKSAFE_MARK, buffer, MIB));
	return buffer;
}

static void end(bool by_exec)
{
	if (by_exec)
		execl("/bin/true", "true", NULL);
	_exit(by_exec);
}

/* The child looks at its memory at CHILD_ENDS, or else once its parent has gone. */
static void live(const enum step *steps, int count, bool by_exec, struct gate *verdict)
{
	int fd = device_open(), i;
	struct gate go;
	char *buffer;
	pid_t child;

	require(start_job(fd, FORKSAFE_POLICY_SHARE) == FORKSAFE_POLICY_SHARE);
	buffer = marked_buffer(fd);
	require(!pipe2(go.pipe, O_CLOEXEC));
	child = fork();
	if (!child) {
		close(go.pipe[1]);
		require(!read(go.pipe[0], &i, 1));
		if (holds(buffer, MIB, 1))
			gate_open(verdict, 1);
		end(by_exec);
	}
	fill(buffer, MIB, 2);
	for (i = 0; i < count; i++) {
		if (steps[i] == CLOSE)
			require(!close(fd));
		if (steps[i] == UNMAP_BUFFER)
			require(!munmap(buffer, MIB));
		if (steps[i] == UNMAP_ANCHORS)
			require(!munmap(mapping_named("[forksafe]"), PAGE) &&
				!munmap(mapping_named("[forksafe]"), PAGE));
		if (steps[i] == CHILD_ENDS)
			require(!close(go.pipe[1]) && !wait_code(child));
	}
	end(by_exec);
}

/* Returns how many lives began with @steps, all of which were right. */
static int try_all_from(enum step *steps, int count, unsigned int used)
{
	int lives, by_exec;
	struct gate verdict;
	pid_t parent;

	for (by_exec = 0; by_exec < 2; by_exec++) {
		gate_init(&verdict);
		parent = fork();
		if (!parent)
			live(steps, count, by_exec, &verdict);
		close(verdict.pipe[1]);
		require(!wait_code(parent));
		gate_wait(&verdict);
		close(verdict.pipe[0]);
	}
	require(gauges_return_to_zero());

	lives = 2;
	for (steps[count] = 0; steps[count] < NR_STEPS; steps[count]++)
		if (!(used & 1U << steps[count]))
			lives += try_all_from(steps, count + 1, used | 1U << steps[count]);
	return lives;
}

TEST_F(life, every_order)
{
	enum step steps[NR_STEPS + 1];

	EXPECT_EQ(2 * (1 + 4 + 12 + 24 + 24), try_all_from(steps, 0, 0));
}

static int pass(int socket, int fd)
{
	char room[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = {}, byte = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1,
				  .msg_control = room, .msg_controllen = sizeof(room) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	if (fd < 0) {
		require(recvmsg(socket, &message, 0) == 1);
		memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
		return fd;
	}
	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	require(sendmsg(socket, &message, 0) == 1);
	return fd;
}

/* Root opened it, and Alice leads a job with it. */
static void lend_descriptor(void *socket)
{
	int fd = device_open();
	char byte;

	become_user(ALICE);
	require(start_job(fd, FORKSAFE_POLICY_SHARE) == FORKSAFE_POLICY_SHARE);
	marked_buffer(fd);
	require(cma(getpid(), false, &byte, NULL, 1) == -EFAULT);
	pass(*(int *)socket, fd);
	close(fd);
}

TEST_F(life, a_passed_descriptor_carries_no_rights)
{
	struct forksafe_node node = { { sizeof(node), FORKSAFE_SET_POLICY }, FORKSAFE_POLICY_OFF };
	struct forksafe_mark_entry mark;
	struct watch watch = {};
	pid_t alice, bob;
	int sockets[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	alice = start_peer(lend_descriptor, &sockets[0]);
	watch.fd = pass(sockets[1], -1);
	bob = fork();
	if (!bob) {
		become_user(BOB);
		require(!new_records(&watch));
		require(list_marks(watch.fd, alice, &mark, 1) == -EPERM);
		require(call(watch.fd, FORKSAFE_SET_NODE, &node) == -EPERM);
		require(range_call(watch.fd, FORKSAFE_UNMARK, QUIET_ADDRESS, MIB) == -ENOTCONN);
		require(attach(watch.fd, FORKSAFE_POLICY_DEFAULT) == FORKSAFE_POLICY_OBSERVE);
		_exit(0);
	}
	EXPECT_EQ(0, wait_code(bob));
	EXPECT_EQ(1, new_records(&watch));
	EXPECT_EQ(1, list_marks(watch.fd, alice, &mark, 1));
}

TEST_F(life, close_range_leaves_the_library_working)
{
	char *buffer = map_anonymous(MIB);
	long snapshots = counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED);
	pid_t child;

	setenv("FORKSAFE_POLICY", "share", 1);
	fill(buffer, MIB, 1);
	ASSERT_EQ(0, forksafe_mark(buffer, MIB));
	ASSERT_EQ(0, syscall(CLOSE_RANGE, 3, ~0U, 0));
	child = fork();
	if (!child)
		_exit(!holds(buffer, MIB, 1));
	EXPECT_EQ(0, wait_code(child));
	EXPECT_EQ(snapshots + 1, counter(FORKSAFE_COUNTER_FORKS_SNAPSHOTTED));
	EXPECT_EQ(0, forksafe_unmark(buffer, MIB));
}

/* Alice's job asks for "hide", which would crash this program's child. */
TEST_F(life, a_setuid_program_takes_no_orders)
{
	const char *in_job = AS_ALICE "fsctl run --policy hide";
	struct outcome *setuid;

	EXPECT_EXIT(0, shell("install -o %d -m 4755 $(command -v verbs_job) " SETUID_COPY, BOB));
	EXPECT_CONTAINS(shell("%s verbs_job read", in_job)->err, "fork-hole");
	EXPECT_EXIT(0, shell("%s " SETUID_COPY " read", in_job));

	/* Its own crash is recorded, for root's eyes only. */
	setuid = shell("%s " SETUID_COPY " own-dontfork", in_job);
	EXPECT_CONTAINS(setuid->out, "Segmentation fault");
	EXPECT_LACKS(setuid->err, "forksafe:");
	EXPECT_LACKS(shell(AS_ALICE "fsctl explain")->out, "forksafe-setuid");
	EXPECT_LACKS(shell(AS_BOB "fsctl explain")->out, "forksafe-setuid");
	EXPECT_CONTAINS(shell("fsctl explain")->out, "forksafe-setuid");
	unlink(SETUID_COPY);
}

TEST_HARNESS_MAIN
