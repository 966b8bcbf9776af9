/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_MODULE_PERSIST_H
#define FORKSAFE_CTL_MODULE_PERSIST_H

#include "uapi/forksafe.h"

#define PERSIST_DIRECTORY	"/etc/modprobe.d"
#define PERSIST_FILE		PERSIST_DIRECTORY "/forksafe.conf"

/* In two steps, so that an exit between them leaves the file as it was. Both exit on failure. */
void persist_prepare(const struct forksafe_node *node);
void persist_commit(const struct forksafe_node *node);

#endif /* FORKSAFE_CTL_MODULE_PERSIST_H */
