/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_MODULE_DEVICE_H
#define FORKSAFE_CTL_MODULE_DEVICE_H

#include <stdbool.h>
#include <stddef.h>

#include "uapi/forksafe.h"

/* A function that returns no error prints it and exits. */

int device_try_open(void);
const char *device_open_problem(int error);
int device_open(void);

struct forksafe_info device_info(int fd);
void device_set_node(int fd, struct forksafe_node *node);
enum forksafe_policy device_start_job(int fd, enum forksafe_policy wish);
size_t device_counters(int fd, unsigned int flags, __u64 *values, size_t capacity);

struct mark_listing {
	int pid;
	enum forksafe_policy policy;
	size_t count;
	struct forksafe_mark_entry *marks; /* the caller frees it */
};

int device_list_marks(int fd, int pid, struct mark_listing *listing);

struct record_stream {
	int fd;
	__u32 flags; /* FORKSAFE_READ_* */
	__u64 dropped;
	__u64 missed;
	__u64 after;
	size_t next;
	size_t count;
	struct forksafe_record batch[64];
};

const struct forksafe_record *device_next_record(struct record_stream *stream, size_t *budget);

#endif /* FORKSAFE_CTL_MODULE_DEVICE_H */
