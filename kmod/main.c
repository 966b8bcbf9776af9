// SPDX-License-Identifier: GPL-2.0-only
/*
 * forksafe: exact, cheap forks of pinned memory, and records of failed Cross
 * Memory Attach calls.
 *
 * Descriptors, anchors and queued task work each pin the module. At unload only
 * the probes and the watched address spaces are left, and the probes go first.
 */
#include <linux/module.h>

#include "base/parallel.h"
#include "base/policy.h"
#include "base/taskwork.h"
#include "device.h"
#include "mm/mm.h"
#include "probes.h"
#include "record/records.h"

static int __init forksafe_init(void)
{
	int err;

	err = compat_page_init();
	if (err)
		return err;
	err = forksafe_records_init();
	if (err)
		goto exit_page;
	err = forksafe_parallel_init();
	if (err)
		goto exit_records;
	err = forksafe_process_init();
	if (err)
		goto exit_parallel;
	err = forksafe_probes_init();
	if (err)
		goto exit_process;
	err = forksafe_policy_init();
	if (err)
		goto exit_probes;
	err = forksafe_device_init();
	if (err)
		goto exit_policy;
	/* Last, so that no probe can queue work while the load may still fail. */
	forksafe_taskwork_init();
	return 0;

exit_policy:
	forksafe_policy_exit();
exit_probes:
	forksafe_probes_exit();
exit_process:
	forksafe_process_exit();
exit_parallel:
	forksafe_parallel_exit();
	forksafe_taskwork_exit();
exit_records:
	forksafe_records_exit();
exit_page:
	compat_page_exit();
	return err;
}

static void __exit forksafe_exit(void)
{
	forksafe_device_exit();
	forksafe_policy_exit();
	forksafe_probes_exit();
	forksafe_process_exit();
	forksafe_parallel_exit();
	forksafe_taskwork_exit();
	forksafe_records_exit();
	compat_page_exit();
}

module_init(forksafe_init);
module_exit(forksafe_exit);

MODULE_DESCRIPTION("Safe fork() for RDMA-registered memory, and explained CMA faults");
MODULE_LICENSE("GPL");
MODULE_VERSION(FORKSAFE_VERSION);
