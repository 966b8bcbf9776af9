// SPDX-License-Identifier: MIT
/*
 * Two ordinary libfabric ranks, a sender and a receiver. Exits 0 if every transfer
 * was right.
 *
 *   fork            over verbs, both fork between two transfers
 *   cache           the same, and then both replace a buffer that libfabric has cached
 *   trim            over verbs, libc gives back the pages of a cached buffer between two transfers
 *   healthy         over shm, one good transfer
 *   crash           over shm, the sender sends a short message from a PROT_NONE reservation
 *   FAULT [VICTIM]  over shm, one from or into a bad buffer: see support/spoil.h
 */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/discard.h"
#include "support/pinned.h"
#include "support/spoil.h"
#include "support/util.h"

#define LENGTH MIB
#define TRANSFER_SECONDS 60

struct rank {
	bool sends;
	int peer_socket;
	char *buffer;
	struct fid_domain *domain;
	struct fid_ep *endpoint;
	struct fid_cq *cq;
	struct fid_mr *mr;
	fi_addr_t peer;
};

static void meet_peer(struct rank *rank, struct fid_av *av)
{
	char name[256] = "";
	size_t length = sizeof(name);

	require(!fi_getname(&rank->endpoint->fid, name, &length));
	require(write(rank->peer_socket, name, sizeof(name)) == sizeof(name));
	require(read(rank->peer_socket, name, sizeof(name)) == sizeof(name));
	require(fi_av_insert(av, name, 1, &rank->peer, 0, NULL) == 1);
}

static void register_buffer(struct rank *rank)
{
	require(!fi_mr_reg(rank->domain, rank->buffer, LENGTH, FI_SEND | FI_RECV, 0, 0, 0,
			   &rank->mr, NULL));
}

static void open_endpoint(struct rank *rank, const char *provider)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG };
	struct fi_av_attr av_attr = { .type = FI_AV_MAP };
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_av *av;

	require(hints);
	hints->caps = FI_MSG;
	hints->mode = FI_CONTEXT;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(provider);
	require(!fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, &info));
	require(!fi_fabric(info->fabric_attr, &fabric, NULL));
	require(!fi_domain(fabric, info, &rank->domain, NULL));
	require(!fi_av_open(rank->domain, &av_attr, &av, NULL));
	require(!fi_cq_open(rank->domain, &cq_attr, &rank->cq, NULL));
	require(!fi_endpoint(rank->domain, info, &rank->endpoint, NULL));
	require(!fi_ep_bind(rank->endpoint, &av->fid, 0));
	require(!fi_ep_bind(rank->endpoint, &rank->cq->fid, FI_SEND | FI_RECV));
	require(!fi_enable(rank->endpoint));
	register_buffer(rank);
	meet_peer(rank, av);
}

/* Both keep the provider going until both are here. */
static void barrier(struct rank *rank)
{
	char token = 0;

	require(send(rank->peer_socket, &token, 1, MSG_NOSIGNAL) == 1);
	while (recv(rank->peer_socket, &token, 1, MSG_DONTWAIT) < 0) {
		fi_cq_read(rank->cq, NULL, 0);
		sched_yield();
	}
}

static ssize_t post(struct rank *rank, struct fi_context *context)
{
	void *descriptor = fi_mr_desc(rank->mr);

	if (rank->sends)
		return fi_send(rank->endpoint, rank->buffer, LENGTH, descriptor, rank->peer,
			       context);
	return fi_recv(rank->endpoint, rank->buffer, LENGTH, descriptor, FI_ADDR_UNSPEC, context);
}

static bool transfer(struct rank *rank, uint64_t seed)
{
	double deadline = seconds_now() + TRANSFER_SECONDS;
	struct fi_cq_err_entry failure = {};
	struct fi_cq_msg_entry completion;
	struct fi_context context;
	ssize_t result;

	while ((result = post(rank, &context)) == -FI_EAGAIN && seconds_now() < deadline)
		fi_cq_read(rank->cq, NULL, 0);
	require(!result);
	while ((result = fi_cq_read(rank->cq, &completion, 1)) == -FI_EAGAIN &&
	       seconds_now() < deadline)
		sched_yield();
	if (result == -FI_EAVAIL)
		require(fi_cq_readerr(rank->cq, &failure, 0) == 1);
	barrier(rank);

	if (result != 1 && !rank->sends)
		printf("receiver: %s\n", fi_strerror(abs(failure.err ?: (int)result)));
	if (result != 1)
		return false;
	if (rank->sends || holds(rank->buffer, LENGTH, seed))
		return true;
	puts("receiver: wrong bytes");
	return false;
}

static bool transfer_around_fork(struct rank *rank)
{
	struct gate finished;
	pid_t child;
	bool good;
	int code;

	if (!transfer(rank, 1))
		return false;
	require_pinned(rank->buffer, LENGTH);
	gate_init(&finished);
	child = fork();
	if (!child) {
		gate_wait(&finished);
		_exit(!holds(rank->buffer, LENGTH, 1));
	}
	fill(rank->buffer, LENGTH, rank->sends ? 2 : 0);
	good = transfer(rank, 2);
	gate_open(&finished, 1);
	code = wait_code(child);
	if (code > 128)
		printf("the child died: %s\n", strsignal(code - 128));
	return good && !code;
}

/* Unless libfabric's memory hooks see the munmap(), the adapter uses the old pages. */
static bool transfer_after_remap(struct rank *rank)
{
	size_t before = pinned_bytes();

	require(!fi_close(&rank->mr->fid) && pinned_bytes() == before);
	require(!munmap(rank->buffer, LENGTH));
	fill(map_over(rank->buffer, LENGTH, MAP_PRIVATE), LENGTH, rank->sends ? 3 : 0);
	register_buffer(rank);
	return transfer(rank, 3);
}

static bool transfer_around_trim(struct rank *rank)
{
	size_t before;

	require(transfer(rank, 1));
	before = pinned_bytes();
	require(!fi_close(&rank->mr->fid) && pinned_bytes() == before);
	discard_inside_libc(rank->buffer, LENGTH);
	fill(rank->buffer, LENGTH, rank->sends ? 2 : 0);
	register_buffer(rank);
	return transfer(rank, 2);
}

/* As a GPU's pointer looks to the host. The provider copies a short message itself. */
static bool crash(struct rank *rank)
{
	char token = 0;

	require(transfer(rank, 1));
	/* The sender dies holding the receiver's lock, so the receiver must keep out. */
	if (!rank->sends) {
		require(write(rank->peer_socket, &token, 1) == 1 && wait(NULL) > 0);
		_exit(1);
	}
	require(read(rank->peer_socket, &token, 1) == 1);
	require(!mprotect(rank->buffer, LENGTH, PROT_NONE));
	printf("spoilt: pid %d at %p\n", getpid(), rank->buffer);
	return !fi_inject(rank->endpoint, rank->buffer, 1, rank->peer);
}

static bool run_rank(struct rank *rank, const char *job, const char *victim)
{
	bool caches = !strcmp(job, "cache"), forks = caches || !strcmp(job, "fork"), good;
	bool trims = !strcmp(job, "trim");
	const char *bad;

	if (caches || trims)
		setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
	fill(rank->buffer, LENGTH, rank->sends);
	open_endpoint(rank, forks || trims ? "verbs;ofi_rxm" : "shm");
	barrier(rank);
	bad = spoil(rank->buffer, LENGTH, rank->sends, job, victim);
	if (bad && getenv("JOB_SHOWS_BUFFER"))
		printf("spoilt: pid %d at %p\n", getpid(), bad);
	if (!strcmp(job, "crash"))
		good = crash(rank);
	else if (trims)
		good = transfer_around_trim(rank);
	else
		good = forks ? transfer_around_fork(rank) : transfer(rank, 1);
	if (caches)
		good &= transfer_after_remap(rank);
	fi_close(&rank->endpoint->fid);
	return good;
}

int main(int argc, char **argv)
{
	struct rank rank = { .buffer = map_over(QUIET_ADDRESS, LENGTH, MAP_PRIVATE) };
	int sockets[2];
	pid_t sender;
	bool good;

	require(argc > 1);
	setlinebuf(stdout);
	/* The default asks for a larger completion queue than Soft-RoCE has. */
	setenv("FI_UNIVERSE_SIZE", "2", 0);
	require(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	sender = fork();
	rank.sends = !sender;
	rank.peer_socket = sockets[rank.sends];
	close(sockets[!rank.sends]);

	good = run_rank(&rank, argv[1], argv[2]);
	if (rank.sends)
		return !good;
	good &= !wait_code(sender);
	puts(good ? "all transfers were right" : "the job failed");
	return !good;
}
