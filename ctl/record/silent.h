/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_SILENT_H
#define FORKSAFE_CTL_RECORD_SILENT_H

#include "ctl/util/index.h"
#include "ctl/util/span.h"

/* The nodes that gave an error message in place of their records. Start from all zeroes. */
struct silent_nodes {
	struct silent_node **items;
	size_t count;
	struct index by_name;
};

/*
 * Returns whether @line is a message that accounts for a lack of records, which it
 * also is if the node just has none. @origin names the node if the line does not.
 */
bool silent_nodes_add(struct silent_nodes *nodes, struct span line, const char *origin);
/* Names them on standard error, and frees them. Returns whether there were any. */
bool silent_nodes_report(struct silent_nodes *nodes);

#endif /* FORKSAFE_CTL_RECORD_SILENT_H */
