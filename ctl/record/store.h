/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_STORE_H
#define FORKSAFE_CTL_RECORD_STORE_H

#include <stddef.h>
#include <sys/types.h>

#define STORE_DIRECTORY "/var/log/forksafe"

/*
 * Saves @text as @directory/@uid/@name.jsonl, for root and @uid alone to read, and then
 * removes that user's oldest files if they take too much room. Exits on failure.
 */
void store_save(const char *directory, uid_t uid, const char *name, const char *text,
		size_t length);

#endif /* FORKSAFE_CTL_RECORD_STORE_H */
