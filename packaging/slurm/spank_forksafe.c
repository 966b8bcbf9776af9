// SPDX-License-Identifier: MIT
/*
 * A SPANK plugin that has Slurm start each task as "fsctl run --policy NAME -- TASK".
 * It is built on its own, against the site's Slurm, and only the task runs its code.
 */
#include <fcntl.h>
#include <linux/forksafe.h>
#include <slurm/spank.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define POLICY_VARIABLE "FORKSAFE_POLICY"
#define POLICY_ARGUMENT "policy="
#define CHOICES "off, observe, copy, share or hide"

SPANK_PLUGIN(forksafe, 1);

static bool is_first_on_node(spank_t spank)
{
	int index;

	return spank_get_item(spank, S_TASK_ID, &index) != ESPANK_SUCCESS || !index;
}

/* Into the job's output, once for each node. */
static __attribute__((format(printf, 2, 3))) void tell(spank_t spank, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (is_first_on_node(spank))
		vdprintf(STDERR_FILENO, format, arguments);
	va_end(arguments);
}

/* A slip in a policy's name must not fail a job that has waited for hours. */
static bool parse_policy(const char *text, const char **policy)
{
	static const char *const names[] = { "off", "observe", "copy", "share", "hide", NULL };
	const char *const *name;
	char word[16], more;

	if (sscanf(text, "%15s %c", word, &more) != 1)
		return false;
	for (name = names; *name && strcasecmp(word, *name); name++)
		;
	if (*name)
		*policy = *name;
	return *name;
}

static const char *choose_policy(spank_t spank, int argc, char **argv)
{
	const size_t prefix = strlen(POLICY_ARGUMENT);
	const char *policy = "share";
	char wish[64];
	int i, err;

	for (i = 0; i < argc; i++)
		if (strncasecmp(argv[i], POLICY_ARGUMENT, prefix) ||
		    !parse_policy(argv[i] + prefix, &policy))
			tell(spank, "forksafe: ignoring \"%s\" in plugstack.conf: write %s and %s\n",
			     argv[i], POLICY_ARGUMENT, CHOICES);

	err = spank_getenv(spank, POLICY_VARIABLE, wish, sizeof(wish));
	if (err != ESPANK_ENV_NOEXIST && (err || (*wish && !parse_policy(wish, &policy))))
		tell(spank, "forksafe: ignoring %s, which must be %s\n", POLICY_VARIABLE, CHOICES);
	return policy;
}

static bool node_is_ready(void)
{
	struct forksafe_info info = { .header.size = sizeof(info) };
	int device = open(FORKSAFE_DEVICE, O_RDONLY | O_CLOEXEC);
	bool ready;

	if (device < 0)
		return false;
	ready = !ioctl(device, FORKSAFE_GET_INFO, &info) && info.policy != FORKSAFE_POLICY_OFF;
	close(device);
	return ready;
}

/* As the job's user, just before execve(). */
int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	const char *policy = choose_policy(spank, argc, argv);
	const char *wrapper[5] = { FSCTL, "run", "--policy", policy, "--" };

	if (access(FSCTL, X_OK)) {
		tell(spank, "forksafe: cannot run %s: %m; running the command unchanged\n", FSCTL);
		return ESPANK_SUCCESS;
	}
	/* fsctl would only say what is wrong, and one task is enough for that. */
	if (!node_is_ready() && !is_first_on_node(spank))
		return ESPANK_SUCCESS;
	return spank_prepend_task_argv(spank, sizeof(wrapper) / sizeof(*wrapper), wrapper) ? -1 : 0;
}
