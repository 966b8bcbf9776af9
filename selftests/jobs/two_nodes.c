// SPDX-License-Identifier: MIT
/*
 * two_nodes HOST: two ranks of a Slurm step. Rank 1, on HOST, registers a buffer and
 * forks. Rank 0 then writes into it by RDMA, which the parent must see and the child
 * must not. It knows nothing of forksafe.
 */
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/util.h"

#define LENGTH MIB
#define PIECE (64 * KIB)
#define CONNECT_SECONDS 120

static struct rdma_cm_id *endpoint(const char *host, int flags)
{
	struct rdma_addrinfo *address, hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr queues = { .cap = { 1, 1, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	require(!rdma_getaddrinfo(host, "7471", &hints, &address));
	require(!rdma_create_ep(&id, address, NULL, &queues));
	return id;
}

static int be_target(const char *host, char *buffer)
{
	struct rdma_cm_id *listener = endpoint(host, RAI_PASSIVE), *id;
	struct rdma_conn_param reply = { .private_data_len = sizeof(uint32_t) };
	struct ibv_wc completion;
	struct gate written;
	bool parent, child;
	struct ibv_mr *mr;
	pid_t pid;

	require(!rdma_listen(listener, 1) && !rdma_get_request(listener, &id));
	fill(buffer, LENGTH, 1);
	mr = rdma_reg_write(id, buffer, LENGTH);
	require(mr && !rdma_post_recv(id, NULL, buffer, 0, mr));

	gate_init(&written);
	pid = fork();
	if (!pid) {
		gate_wait(&written);
		_exit(!holds(buffer, LENGTH, 1));
	}
	/* Had the fork left these pages to be copied on write, this would lose them. */
	fill(buffer, LENGTH, 2);

	reply.private_data = &mr->rkey;
	require(!rdma_accept(id, &reply));
	require(rdma_get_recv_comp(id, &completion) == 1 && !completion.status);
	gate_open(&written, 1);
	parent = holds(buffer, LENGTH, 3);
	child = !wait_code(pid);
	printf("parent: %s bytes; child: %s bytes\n", parent ? "right" : "wrong",
	       child ? "right" : "wrong");
	return !parent || !child;
}

static int be_writer(const char *host, char *buffer)
{
	double deadline = seconds_now() + CONNECT_SECONDS;
	struct ibv_wc completion;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	uint32_t key;
	char *at;

	while (rdma_connect(id = endpoint(host, 0), NULL)) {
		require(seconds_now() < deadline);
		rdma_destroy_ep(id);
		sleep(1);
	}
	memcpy(&key, id->event->param.conn.private_data, sizeof(key));
	fill(buffer, LENGTH, 3);
	mr = rdma_reg_msgs(id, buffer, LENGTH);
	require(mr);

	for (at = buffer; at < buffer + LENGTH; at += PIECE) {
		require(!rdma_post_write(id, NULL, at, PIECE, mr, 0, (uintptr_t)at, key));
		require(rdma_get_send_comp(id, &completion) == 1 && !completion.status);
	}
	require(!rdma_post_send(id, NULL, buffer, 0, mr, 0));
	require(rdma_get_send_comp(id, &completion) == 1 && !completion.status);
	return 0;
}

int main(int argc, char **argv)
{
	char *buffer = map_over(QUIET_ADDRESS, LENGTH, MAP_PRIVATE);
	const char *rank = getenv("SLURM_PROCID");

	require(argc == 2 && rank);
	return strcmp(rank, "0") ? be_target(argv[1], buffer) : be_writer(argv[1], buffer);
}
