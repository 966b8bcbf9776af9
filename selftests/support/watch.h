/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_WATCH_H
#define SELFTESTS_WATCH_H

#include "module.h"

/* The caller leads a job, so that it reads the records of its own descendants only. */
struct watch {
	int fd;
	__u64 after;
	struct forksafe_record record;
};

void watch_start(struct watch *watch, unsigned int policy);
/* How many there are since the last call. The first is kept in @watch. */
int new_records(struct watch *watch);
/* The same, with the records that FORKSAFE_READ_* @flags add. */
int new_records_with(struct watch *watch, unsigned int flags);

/* A child named "the-peer" that has run @prepare, if any, and sleeps until its parent ends. */
pid_t start_peer(void (*prepare)(void *data), void *data);
/* For @prepare. The second leaves a peer that is not dumpable. */
void as_alice(void *unused);
void as_secretive_alice(void *unused);
/* One Cross Memory Attach call. Returns its count, or a negative errno value. */
ssize_t cma(pid_t peer, bool write, void *local, void *remote, size_t length);
/* Gives the caller a seccomp filter that answers process_vm_readv() with @verdict. */
void filter_reads(unsigned int verdict);

#endif /* SELFTESTS_WATCH_H */
