// SPDX-License-Identifier: GPL-2.0-only
/* Settling a process's policy: when it asks, or when the module sees it register memory. */
#include "base/counters.h"
#include "base/policy.h"
#include "fork/attach.h"
#include "mm/mm.h"

/* Returns the caller's process, NULL under "off", or an error. */
static struct forksafe_process *settle(enum forksafe_policy wish, bool unasked)
{
	struct forksafe_process *process = forksafe_process_of(current->mm);
	struct forksafe_terms terms;

	if (process && process->policy)
		return process;
	terms = forksafe_anchors_inherited(current->mm);
	if (!terms.policy)
		terms = (struct forksafe_terms){ forksafe_policy_resolve(wish), unasked };
	if (terms.policy == FORKSAFE_POLICY_OFF)
		return NULL;

	/* Merely being observed promises nothing, and leaves it free to ask for more. */
	process = forksafe_process_create();
	if (IS_ERR(process) || (unasked && !forksafe_policy_protects(terms.policy)))
		return process;
	WRITE_ONCE(process->adopted, terms.adopted);
	WRITE_ONCE(process->policy, terms.policy);
	forksafe_count(FORKSAFE_COUNTER_PROCESSES, 1);
	return process;
}

static struct forksafe_process *settle_and_anchor(enum forksafe_policy wish, bool unasked)
{
	struct forksafe_process *process;
	struct forksafe_terms terms = {};
	int err = 0;

	if (mmap_write_lock_killable(current->mm))
		return ERR_PTR(-EINTR);
	process = settle(wish, unasked);
	if (!IS_ERR_OR_NULL(process))
		terms = (struct forksafe_terms){ process->policy, process->adopted };
	mmap_write_unlock(current->mm);

	if (forksafe_policy_protects(terms.policy))
		err = forksafe_anchors_place(&process->anchors, terms);
	return err ? ERR_PTR(err) : process;
}

int forksafe_attach(struct forksafe_attach *arg)
{
	bool marks_itself = !(arg->header.flags & FORKSAFE_ATTACH_DISCOVER);
	struct forksafe_process *process;
	enum forksafe_policy wish = arg->policy;

	if (!forksafe_policy_known(arg->policy) || arg->reserved)
		return -EINVAL;

	process = settle_and_anchor(wish, false);
	if (IS_ERR(process))
		return PTR_ERR(process);
	arg->policy = process ? process->policy : FORKSAFE_POLICY_OFF;

	/* One that has asked for "off" must not be adopted either. */
	if (!process && wish == FORKSAFE_POLICY_OFF) {
		process = forksafe_process_watch();
		if (IS_ERR(process))
			return PTR_ERR(process);
		marks_itself = true;
	}
	if (process)
		WRITE_ONCE(process->marks_itself, marks_itself);
	return 0;
}

/* The caller has registered memory. Returns its process, NULL under "off", or an error. */
struct forksafe_process *forksafe_adopt(void)
{
	struct forksafe_process *process = settle_and_anchor(FORKSAFE_POLICY_DEFAULT, true);
	struct forksafe_process *seen = process ?: forksafe_process_watch();

	/* Under "off" too, so that its next registration costs no task work. */
	if (!IS_ERR(seen))
		WRITE_ONCE(seen->discovered, true);
	return process;
}

/* Whether forksafe_adopt() would change nothing for the caller's @process. Does not sleep. */
bool forksafe_is_ready(const struct forksafe_process *process)
{
	enum forksafe_policy policy = READ_ONCE(process->policy);

	if (policy)
		return !forksafe_policy_protects(policy) ||
		       forksafe_anchors_known(&process->anchors);
	return READ_ONCE(process->discovered) &&
	       forksafe_policy_resolve(FORKSAFE_POLICY_DEFAULT) == FORKSAFE_POLICY_OBSERVE;
}

/* Whether the registrations of the caller's @process are to be left alone. Does not sleep. */
bool forksafe_is_exempt(const struct forksafe_process *process)
{
	return READ_ONCE(process->marks_itself) ||
	       (!READ_ONCE(process->policy) && READ_ONCE(process->discovered) &&
		forksafe_policy_resolve(FORKSAFE_POLICY_DEFAULT) == FORKSAFE_POLICY_OFF);
}
