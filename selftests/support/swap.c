// SPDX-License-Identifier: MIT
/* Swap space for a node that has no disk. */
#include <stdio.h>
#include <sys/swap.h>

#include "command.h"
#include "swap.h"
#include "util.h"

/* As many as the brd module makes by default. */
#define RAM_DISKS 16

void swap_on(size_t bytes)
{
	int disk;

	for (disk = 0; proc_number("/proc/meminfo", "SwapFree:") * KIB < bytes; disk++) {
		require(disk < RAM_DISKS);
		require(!shell("modprobe -q brd; busybox mkswap /dev/ram%d", disk)->code);
		require(!swapon(text("/dev/ram%d", disk), 0));
	}
}

void swap_off(void)
{
	int disk = 0;

	while (!swapoff(text("/dev/ram%d", disk)))
		disk++;
}
