// SPDX-License-Identifier: MIT
/*
 * Running a command as a child, so that whoever started us sees little of the
 * difference: signals reach it once, and its stops and its end become ours.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/job/supervise.h"
#include "ctl/module/words.h"
#include "ctl/util/error.h"

void exec_command(char **command)
{
	int error;

	execvp(command[0], command);
	error = errno;
	say("cannot run \"%s\": %s", printable(command[0]).text, strerror(error));
	_exit(error == ENOENT ? EXIT_RUN_NOT_FOUND : EXIT_RUN_CANNOT_EXECUTE);
}

static sigset_t only(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

/* SIGKILL cannot be passed on, so the kernel does it. */
static pid_t fork_dependant(void)
{
	pid_t parent = getpid(), pid = fork();

	if (pid < 0)
		die(EXIT_ERROR, "cannot fork: %s", strerror(errno));
	if (!pid && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(EXIT_RUN_FAILED);
	return pid;
}

/*
 * A signal to our process group has reached the command already, and mpirun
 * takes a second SIGINT as an order to abort. Nothing in a signal tells whom it
 * was sent to, so an idle member of the group is asked if it got one too.
 */
static NORETURN void be_witness(int socket)
{
	const struct timespec now = {};
	unsigned char byte;

	prctl(PR_SET_NAME, "signal-witness");
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	while (read(socket, &byte, 1) == 1) {
		sigset_t asked = only(byte);

		byte = sigtimedwait(&asked, NULL, &now) > 0;
		if (write(socket, &byte, 1) != 1)
			break;
	}
	_exit(EXIT_OK);
}

static int start_witness(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		die(EXIT_ERROR, "cannot make a socket pair: %s", strerror(errno));
	if (!fork_dependant()) {
		close(ends[0]);
		be_witness(ends[1]);
	}
	close(ends[1]);
	return ends[0];
}

static bool reached_child_already(const struct supervisor *supervisor, int number)
{
	unsigned char byte = number;

	return send(supervisor->witness, &byte, 1, MSG_NOSIGNAL) == 1 &&
	       read(supervisor->witness, &byte, 1) == 1 && byte &&
	       getpgid(supervisor->child) == getpgrp();
}

void supervise_start(struct supervisor *supervisor, char **command)
{
	/* An ignored SIGCHLD would lose the exit status. */
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	supervisor->signals = signalfd(-1, &all, SFD_CLOEXEC);
	if (supervisor->signals < 0)
		die(EXIT_ERROR, "cannot watch signals: %s", strerror(errno));

	/* The command first: what the witness sees, the command must have got. */
	supervisor->child = fork_dependant();
	if (!supervisor->child) {
		signal(SIGCHLD, on_child);
		sigprocmask(SIG_SETMASK, &before, NULL);
		exec_command(command);
	}
	supervisor->witness = start_witness();

	/* The other end of a pipe must see the command close it. */
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
}

static void suffer(int number)
{
	sigset_t set = only(number);

	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Deals with one signal. Returns 1 once the command has ended. */
int supervise_step(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;
	int number, status;

	if (read(supervisor->signals, &info, sizeof(info)) != sizeof(info))
		return 0;
	number = (int)info.ssi_signo;
	supervisor->last_signal = number;
	if (number != SIGCHLD) {
		/* Our own report to a closed pipe raises a SIGPIPE. */
		if (!reached_child_already(supervisor, number) && (pid_t)info.ssi_pid != getpid())
			kill(supervisor->child, number);
		return 0;
	}

	if (waitpid(supervisor->child, &status, WNOHANG | WUNTRACED) <= 0)
		return 0;
	if (!WIFSTOPPED(status)) {
		supervisor->status = status;
		return 1;
	}
	/* Whoever sent SIGSTOP to the command alone will not continue us. */
	if (WSTOPSIG(status) != SIGSTOP)
		suffer(WSTOPSIG(status));
	return 0;
}

/* Does not return if a signal ended the command. */
int supervise_exit_code(const struct supervisor *supervisor)
{
	if (WIFEXITED(supervisor->status))
		return WEXITSTATUS(supervisor->status);

	/* Our core would overwrite the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	suffer(WTERMSIG(supervisor->status));
	/* The init of a pid namespace survives its own signals. */
	return 128 + WTERMSIG(supervisor->status);
}
