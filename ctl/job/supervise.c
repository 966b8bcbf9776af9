// SPDX-License-Identifier: MIT
/*
 * Running a command as a child, so that whoever started us sees little of the
 * difference: signals reach it once, and its stops and its end become ours.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/job/inherit.h"
#include "ctl/job/supervise.h"
#include "ctl/util/error.h"

/* The parent returns once the child has called @prepare. */
static int fork_and_prepare(void (*prepare)(void *), void *argument)
{
	pid_t parent = getpid();
	int ends[2], child;
	char byte;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	child = fork();
	if (child < 0)
		child = -errno;
	if (!child) {
		/* SIGKILL cannot be passed on, so the kernel does it. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		/* A child that is the init of a new pid namespace sees no parent. */
		if (getppid() && getppid() != parent)
			_exit(EXIT_RUN_FAILED);
		prepare(argument);
	}
	close(ends[1]);
	while (child > 0 && read(ends[0], &byte, 1) > 0)
		;
	close(ends[0]);
	return child;
}

int supervise_fork(struct supervisor *supervisor, void (*prepare)(void *), void *argument)
{
	struct inheritance inheritance;
	sigset_t all;

	sigfillset(&all);
	*supervisor = (struct supervisor){ .signals = signalfd(-1, &all, SFD_CLOEXEC) };
	if (supervisor->signals < 0)
		return -errno;

	inheritance_take(&inheritance);
	supervisor->child = fork_and_prepare(prepare, argument);
	if (supervisor->child <= 0) {
		close(supervisor->signals);
		inheritance_restore(&inheritance);
		return supervisor->child;
	}

	close_inherited_files();
	/* It comes after the command, which must have got whatever the witness sees. */
	witness_start(&supervisor->witness, supervisor->child);
	return 1;
}

/* Has the signal's default effect on fsctl. raise() would refuse those that libc reserves. */
static void suffer(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	signal(number, SIG_DFL);
	kill(getpid(), number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static void stop_with_child(const struct supervisor *supervisor, int number)
{
	sigset_t pending;

	/* Stopping would discard a SIGCONT that the child has yet to get. */
	sigpending(&pending);
	if (sigismember(&pending, SIGCONT))
		return;
	/* Whoever sent SIGSTOP to the command alone will not continue us. */
	if (number == SIGSTOP && !witness_can_watch(&supervisor->witness, supervisor->child))
		return;
	witness_watch_command(&supervisor->witness, true);
	suffer(number);
	witness_watch_command(&supervisor->witness, false);
}

/* As a container's init, fsctl also gets the orphans. */
static void reap_children(struct supervisor *supervisor)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (pid != supervisor->child)
			continue;
		if (WIFSTOPPED(status)) {
			stop_with_child(supervisor, WSTOPSIG(status));
		} else {
			supervisor->status = status;
			supervisor->child = 0;
		}
	}
}

static void pass_on(const struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
	pid_t sender = (pid_t)info->ssi_pid, target = supervisor->child;
	int number = (int)info->ssi_signo;
	bool to_group;

	/* Our own report to a closed pipe raises a SIGPIPE. */
	if (sender == getpid() || sender == supervisor->witness.pid)
		return;
	to_group = witness_saw(&supervisor->witness, number);
	if (to_group && getpgid(supervisor->child) == getpgrp())
		return;
	/* The command means its parent, as when a server tells that it is ready. */
	if (!to_group && sender == supervisor->child)
		target = getppid();

	if (target && info->ssi_code == SI_QUEUE)
		sigqueue(target, number, (union sigval){ .sival_ptr = (void *)info->ssi_ptr });
	else if (target)
		kill(target, number);
}

void supervise_step(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;

	if (read(supervisor->signals, &info, sizeof(info)) != sizeof(info))
		return;
	supervisor->last_signal = (int)info.ssi_signo;
	/* The kernel's own SIGCHLD has a positive code, and may have merged with a sent one. */
	if (info.ssi_signo != SIGCHLD || info.ssi_code <= 0)
		pass_on(supervisor, &info);
	if (info.ssi_signo == SIGCHLD)
		reap_children(supervisor);
}

/* It skips exit(), in which a preloaded leak checker could change the code. */
void supervise_to_the_end(struct supervisor *supervisor)
{
	while (supervisor->child)
		supervise_step(supervisor);
	if (WIFEXITED(supervisor->status))
		_exit(WEXITSTATUS(supervisor->status));

	/* Our core would overwrite the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	suffer(WTERMSIG(supervisor->status));
	/* The init of a pid namespace survives its own signals. */
	_exit(128 + WTERMSIG(supervisor->status));
}
