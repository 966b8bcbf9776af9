// SPDX-License-Identifier: MIT
/*
 * named_job NAME FILE COMMAND: takes NAME, marks a page, fails a CMA call on a mapping
 * of FILE and another beside it, runs a shell command, and crashes on the mapping.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "support/module.h"
#include "support/util.h"

static void fail_to_read(char *address)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { address, 1 };

	require(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) < 0);
}

int main(int argc, char **argv)
{
	int device = device_open();
	char *mapping;

	require(argc == 4 && !prctl(PR_SET_NAME, argv[1]));
	require(attach(device, FORKSAFE_POLICY_DEFAULT) > 0);
	require(!range_call(device, FORKSAFE_MARK, map_anonymous(PAGE), PAGE));
	mapping = mmap(QUIET_ADDRESS, PAGE, PROT_NONE, MAP_SHARED, open(argv[2], O_RDONLY), 0);
	require(mapping == QUIET_ADDRESS);

	fail_to_read(mapping);
	fail_to_read(mapping + PAGE);
	require(!system(argv[3]));
	return *mapping;
}
