// SPDX-License-Identifier: MIT
/*
 * A SPANK plugin that stands in for pyxis. With --container-image=DIRECTORY it moves the task
 * under that root, in the callback in which pyxis enters its container.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <unistd.h>

SPANK_PLUGIN(image, 1);

static struct spank_option option = { "container-image", "DIRECTORY", "the task's root", 1 };

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	return spank_option_register(spank, &option);
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	char *image;

	if (spank_option_getopt(spank, &option, &image))
		return 0;
	return unshare(CLONE_NEWUSER) ?: chroot(image) ?: chdir("/");
}
