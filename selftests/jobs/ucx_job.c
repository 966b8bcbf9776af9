// SPDX-License-Identifier: MIT
/*
 * An ordinary UCX program that forks. Without an argument, another library has
 * registered memory first, so that UCX's ibv_fork_init() comes too late.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "support/pinned.h"
#include "support/rdma.h"
#include "support/util.h"

static int unmaps_seen;

static void count_unmap(ucm_event_type_t type, ucm_event_t *event, void *buffer)
{
	unmaps_seen += event->vm_unmapped.address == buffer;
}

int main(int argc, char **argv)
{
	ucp_params_t wanted = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_RMA };
	ucp_mem_map_params_t range = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = map_anonymous(MIB),
		.length = MIB,
	};
	ucp_context_h context;
	ucp_mem_h memory;
	struct rdma rdma;
	pid_t child;
	int code;

	if (argc < 2) {
		require(rdma_open(&rdma));
		rdma_register(&rdma, map_anonymous(PAGE), PAGE);
	}

	fill(range.address, MIB, 1);
	require(ucp_init(&wanted, NULL, &context) == UCS_OK);
	require(!ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, count_unmap, range.address));
	require(ucp_mem_map(context, &range, &memory) == UCS_OK);
	require_pinned(range.address, MIB);

	child = fork();
	if (!child)
		_exit(!holds(range.address, MIB, 1));
	code = wait_code(child);
	if (code > 128)
		printf("the child died: %s\n", strsignal(code - 128));
	if (code)
		return 1;

	/* UCX's memory hooks must take no fork for an unmap, and must see a real one. */
	require(!unmaps_seen && ucp_mem_unmap(context, memory) == UCS_OK);
	require(!munmap(range.address, MIB) && unmaps_seen);
	puts("the child ran correctly");
	return 0;
}
