/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_HOOK_H
#define FORKSAFE_HOOK_H

#include <linux/kprobes.h>

#include "forksafe.h"

struct forksafe_trace {
	const char *name;
	void *handler;
	struct tracepoint *tracepoint;
	bool registered;
};

/**
 * struct forksafe_hook - the probes of one feature, which come and go together
 * @name: for the "without" parameter and the log
 * @feature: its FORKSAFE_FEATURE_* bit
 * @kprobes: armed first and disarmed last
 * @kretprobes: a call in flight still reaches its handler after the disarming
 * @traces: tracepoints of the kernel proper
 * @disarmed: optional; frees what only the probes would have freed
 * @users: how many want it armed, whether or not it is registered
 * @registered: the kernel has all that it needs
 * @armed: it is registered and has users
 */
struct forksafe_hook {
	const char *name;
	u64 feature;
	struct kprobe kprobes[2];
	struct kretprobe kretprobes[2];
	struct forksafe_trace traces[3];
	void (*disarmed)(void);
	unsigned int users;
	bool registered;
	bool armed;
};

static inline bool forksafe_hook_armed(const struct forksafe_hook *hook)
{
	return READ_ONCE(hook->armed);
}

int forksafe_hook_register(struct forksafe_hook *hook);
void forksafe_hook_unregister(struct forksafe_hook *hook);
int forksafe_hook_get(struct forksafe_hook *hook);
void forksafe_hook_put(struct forksafe_hook *hook);
u64 forksafe_hook_features(void);

#endif /* FORKSAFE_HOOK_H */
