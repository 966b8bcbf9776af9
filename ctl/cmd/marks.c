// SPDX-License-Identifier: MIT
/* fsctl marks */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/cmd/commands.h"
#include "ctl/output/render.h"
#include "ctl/util/array.h"

struct marked_processes {
	struct marked_process *items;
	size_t count;
};

/* A name can hold newlines of its own, so only the last one is cut. */
static void read_comm(int pid, char *comm, size_t size)
{
	FILE *file = fopen(phrase("/proc/%d/comm", pid).text, "re");
	size_t length = 0;

	if (file) {
		length = fread(comm, 1, size, file);
		fclose(file);
	}
	comm[length ? length - 1 : 0] = '\0';
}

static int collect(int fd, int pid, struct marked_processes *all)
{
	struct marked_process process;
	int err = device_list_marks(fd, pid, &process.listing);

	if (err || !process.listing.count) {
		free(process.listing.marks);
		return err;
	}
	/* The module marks a process that it has not attached only to observe it. */
	if (process.listing.policy == FORKSAFE_POLICY_DEFAULT)
		process.listing.policy = FORKSAFE_POLICY_OBSERVE;
	read_comm(pid, process.comm, sizeof(process.comm));
	*APPEND(all->items, all->count) = process;
	return 0;
}

static void collect_one(int fd, int pid, struct marked_processes *all)
{
	int err = collect(fd, pid, all);

	if (err == -EPERM)
		die(EXIT_DENIED,
		    "pid %d is another user's or is privileged: only root can see its marks", pid);
	if (err)
		die(EXIT_ERROR, "there is no process with pid %d", pid);
}

static void collect_visible(int fd, struct marked_processes *all)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;

	if (!proc)
		die(EXIT_ERROR, "cannot list /proc: %s", strerror(errno));
	while ((entry = readdir(proc))) {
		int pid = (int)strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			collect(fd, pid, all);
	}
	closedir(proc);
}

static const struct renderer *parse_renderer_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	const struct renderer *renderer = &text_renderer;

	while (next_option(argc, argv, options) == 'j')
		renderer = &json_renderer;
	return renderer;
}

static int marks_main(int argc, char **argv)
{
	const struct renderer *renderer = parse_renderer_options(argc, argv);
	int pid = optind < argc ? parse_pid(argv[optind++]) : 0;
	struct marked_processes all = {};

	expect_no_more_arguments(argc, argv);
	if (pid)
		collect_one(device_open(), pid, &all);
	else
		collect_visible(device_open(), &all);

	renderer->marks(all.items, all.count);
	while (all.count)
		free(all.items[--all.count].listing.marks);
	free(all.items);
	return EXIT_OK;
}

const struct command marks_command = {
	.name = "marks",
	.summary = "list the memory that is fork-pinned",
	.help = "usage: fsctl marks [PID] [--json]\n\n"
		"Lists the fork-pinned ranges of one process, or of all yours. Root sees everyone's.\n"
		"PINNED is the size of a range's pages that are still mapped.\n",
	.run = marks_main,
};
