// SPDX-License-Identifier: MIT
/* Keeps memory registered, and forks once for each line of input. It knows nothing of forksafe. */
#include <stdio.h>
#include <unistd.h>

#include "support/rdma.h"
#include "support/util.h"

int main(void)
{
	char *buffer = map_anonymous(4 * MIB), line[16];
	struct ibv_mr *mr;
	struct rdma rdma;
	uint64_t seed = 1;

	require(rdma_open(&rdma));
	fill(buffer, 4 * MIB, seed);
	mr = rdma_register(&rdma, buffer, 4 * MIB);
	require(mr);

	while (fgets(line, sizeof(line), stdin)) {
		pid_t child = fork();

		if (!child)
			_exit(!holds(buffer, 4 * MIB, seed));
		fill(buffer, 4 * MIB, ++seed);
		puts(!wait_code(child) && rdma_sees(&rdma, mr, seed) ? "right" : "wrong");
		fflush(stdout);
	}
	return 0;
}
