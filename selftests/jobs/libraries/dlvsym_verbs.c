// SPDX-License-Identifier: MIT
/*
 * Linked in place of libibverbs, this takes verbs as NCCL does: by dlopen() and
 * dlvsym(), which no preloaded library can catch, and with ibv_fork_init() first.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "support/util.h"

static void *find(const char *name, const char *version)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW), *function;

	require(library);
	function = dlvsym(library, name, version);
	require(function);
	return function;
}

#define REAL_AT(name, version) ((typeof(name) *)find(#name, version))
#define REAL(name) REAL_AT(name, "IBVERBS_1.1")

#undef ibv_query_port
#undef ibv_reg_mr

int ibv_fork_init(void)
{
	return REAL(ibv_fork_init)();
}

struct ibv_device **ibv_get_device_list(int *count)
{
	require(!ibv_fork_init());
	return REAL(ibv_get_device_list)(count);
}

void ibv_free_device_list(struct ibv_device **list)
{
	REAL(ibv_free_device_list)(list);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return REAL(ibv_open_device)(device);
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return REAL(ibv_query_port)(context, port, attr);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	return REAL(ibv_query_gid)(context, port, index, gid);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return REAL(ibv_alloc_pd)(context);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
	return REAL(ibv_reg_mr)(pd, start, length, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova,
				unsigned int access)
{
	return REAL_AT(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, start, length, iova, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return REAL(ibv_dereg_mr)(mr);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cookie,
			     struct ibv_comp_channel *channel, int vector)
{
	return REAL(ibv_create_cq)(context, entries, cookie, channel, vector);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return REAL(ibv_create_qp)(pd, attr);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return REAL(ibv_modify_qp)(qp, attr, mask);
}
