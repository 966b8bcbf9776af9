// SPDX-License-Identifier: MIT
/*
 * An idle second child of "fsctl run", which notices two things that fsctl cannot.
 *
 * A signal to our process group has reached the command already, and mpirun takes a second
 * SIGINT as an order to abort. Nothing in a signal tells whom it was sent to, so the witness
 * is asked if it got one too.
 *
 * fsctl stops when the command does, for the shell to see. If the command alone is then
 * continued or killed, someone who is awake must continue fsctl.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ctl/job/witness.h"
#include "ctl/util/error.h"

#define WATCH_INTERVAL_MS 200
#define ANSWER_MS 1000

/* Any other request is the number of a signal. */
enum { WATCH_OFF = 0, WATCH_ON = 255 };

/* The letter in /proc/PID/stat, or zero. */
static char state_of(pid_t pid)
{
	char text[128], *end_of_name;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);
	file = fopen(text, "re");
	if (!file)
		return 0;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	end_of_name = strrchr(text, ')');
	return end_of_name && end_of_name[1] ? end_of_name[2] : 0;
}

static bool take_signal(int number, pid_t parent)
{
	const struct timespec now = {};
	siginfo_t info;
	sigset_t asked;

	sigemptyset(&asked);
	sigaddset(&asked, number);
	return sigtimedwait(&asked, &info, &now) > 0 && info.si_pid != parent;
}

static NORETURN void be_witness(int socket, pid_t parent, pid_t command)
{
	struct pollfd request = { .fd = socket, .events = POLLIN };
	unsigned char byte = WATCH_OFF;

	prctl(PR_SET_NAME, "signal-witness");
	close(STDERR_FILENO);
	for (;;) {
		if (!poll(&request, 1, byte == WATCH_ON ? WATCH_INTERVAL_MS : -1)) {
			/* The search also finds the zero of an unknown state. */
			if (!strchr("Tt", state_of(command)))
				kill(parent, SIGCONT);
			continue;
		}
		if (read(socket, &byte, 1) != 1)
			_exit(EXIT_OK);
		if (byte != WATCH_ON && byte != WATCH_OFF) {
			byte = take_signal(byte, parent);
			send(socket, &byte, 1, MSG_NOSIGNAL);
		}
	}
}

void witness_start(struct witness *witness, pid_t command)
{
	pid_t parent = getpid();
	int ends[2];

	*witness = (struct witness){ -1, -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	*witness = (struct witness){ fork(), ends[0] };
	if (!witness->pid) {
		/* One that is stopped would not see the socket close. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(ends[0]);
		be_witness(ends[1], parent, command);
	}
	close(ends[1]);
}

static bool ask(const struct witness *witness, unsigned char request)
{
	return send(witness->socket, &request, 1, MSG_NOSIGNAL) == 1;
}

bool witness_saw(const struct witness *witness, int number)
{
	struct pollfd answer = { .fd = witness->socket, .events = POLLIN };
	unsigned char saw;

	if (!ask(witness, number))
		return false;
	/* The whole group may have been stopped, and fsctl alone continued. */
	while (!poll(&answer, 1, ANSWER_MS))
		kill(witness->pid, SIGCONT);
	return read(witness->socket, &saw, 1) == 1 && saw;
}

void witness_watch_command(const struct witness *witness, bool on)
{
	ask(witness, on ? WATCH_ON : WATCH_OFF);
}

bool witness_can_watch(const struct witness *witness, pid_t command)
{
	return witness->pid > 0 && state_of(command) == 'T';
}
