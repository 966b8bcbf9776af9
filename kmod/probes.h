/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_PROBES_H
#define FORKSAFE_PROBES_H

enum forksafe_probe_set {
	FORKSAFE_FORK_PROBES, /* held by the node's policy unless it is off, and by every anchor */
	FORKSAFE_FAULT_PROBES, /* held by the node's policy, if it diagnoses too */
};

int forksafe_probes_get(enum forksafe_probe_set set);
void forksafe_probes_put(enum forksafe_probe_set set);
int forksafe_probes_init(void);
void forksafe_probes_exit(void);

#endif /* FORKSAFE_PROBES_H */
