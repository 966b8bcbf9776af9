// SPDX-License-Identifier: MIT
/* A real CMA read and write between two siblings, as between two ranks. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/doctor/trial.h"
#include "ctl/util/error.h"
#include "ctl/util/rights.h"

/* The word that is read and written. After fork() it has one address in both children. */
static pid_t word;

/* A health check runs as root, and must get the answer that a user's job would. */
static pid_t start_child(void)
{
	const struct rlimit no_core = {};
	pid_t child = fork();

	if (child < 0)
		die(EXIT_ERROR, "cannot start a child: %m");
	if (!child) {
		drop_capabilities();
		setrlimit(RLIMIT_CORE, &no_core);
	}
	return child;
}

/* The target exits when the other end of the socket @life is closed. */
static NORETURN void be_target(int life)
{
	char byte = 0;

	/* Open MPI and UCX do this too. Without it, Yama would refuse every trial. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	word = getpid();
	_exit(write(life, &byte, 1) != 1 || read(life, &byte, 1));
}

static bool transfer(long call, pid_t pid, pid_t *value)
{
	struct iovec local = { value, sizeof(*value) }, remote = { &word, sizeof(word) };

	errno = 0;
	return syscall(call, pid, &local, 1UL, &remote, 1UL, 0UL) == sizeof(word);
}

/* The call is named before it is made, because a seccomp filter can kill the caller. */
static bool attempt(struct trial *trial, pid_t target)
{
	pid_t value = 0, written = ~target;

	trial->failed_call = "process_vm_readv";
	if (!transfer(SYS_process_vm_readv, target, &value) || value != target)
		return false;
	trial->failed_call = "process_vm_writev";
	if (!transfer(SYS_process_vm_writev, target, &written) ||
	    !transfer(SYS_process_vm_readv, target, &value) || value != written)
		return false;
	trial->failed_call = NULL;
	return true;
}

static NORETURN void be_caller(struct trial *trial, pid_t target)
{
	struct trial on_self;

	if (!attempt(trial, target)) {
		trial->error = errno;
		word = getpid();
		trial->fails_on_self = !attempt(&on_self, word);
	}
	_exit(0);
}

struct trial try_cma(void)
{
	struct trial result, *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int life[2], status = 0;
	pid_t target, caller;
	char byte;

	if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM, 0, life))
		die(EXIT_ERROR, "cannot prepare a CMA call: %m");
	shared->failed_call = "the trial";
	target = start_child();
	close(life[!!target]);
	if (!target)
		be_target(life[1]);
	if (read(life[0], &byte, 1) != 1)
		die(EXIT_ERROR, "cannot prepare a CMA call: a child has died");

	caller = start_child();
	if (!caller)
		be_caller(shared, target);
	waitpid(caller, &status, 0);
	close(life[0]);
	waitpid(target, NULL, 0);

	result = *shared;
	result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	munmap(shared, sizeof(*shared));
	return result;
}
