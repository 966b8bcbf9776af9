// SPDX-License-Identifier: MIT
/* What the kernel's own fork does, and what a process's fork would do now. */
#include "ctl/doctor/checks.h"
#include "ctl/doctor/forecast.h"

static enum verdict kernel_verdict(const struct subject *subject)
{
	const struct node *node = &subject->node;

	if (node->copies_hugetlb)
		return VERDICT_OK;
	if (subject->process || !node->has_adapter || (node->copies_pinned && !node->pool.total))
		return VERDICT_NOTE;
	return curable_verdict(node, true);
}

static void report_kernel(struct findings *all, const struct subject *subject)
{
	const struct node *node = &subject->node;
	enum verdict verdict = kernel_verdict(subject);
	const char *behaviour = "copies pinned pages for the child of a fork";

	if (!node->copies_pinned)
		behaviour = "does not copy pinned pages at a fork, which corrupts the parent's DMA";
	else if (!node->copies_hugetlb)
		behaviour =
			"copies pinned pages at a fork, but corrupts DMA to private hugetlb memory";
	finding(all, "kernel", verdict, "Linux %s %s", printable(node->system.release).text,
		behaviour);
	fact_truth(all, "copies_pinned", node->copies_pinned);
	fact_truth(all, "copies_hugetlb", node->copies_hugetlb);
	evidence(all, "%s", node->copies_evidence);
	if (node->copies_pinned && !node->copies_hugetlb)
		evidence(all, "the hugetlb pool has %s%s", size_phrase(node->pool.total).text,
			 node_protects(node) ? ", and the node's policy closes the gap" : "");
	if (verdict < VERDICT_WARNING)
		return;
	if (node->copies_pinned)
		remedy_by_forksafe(all, node, true);
	remedy(all, "%suse Linux 5.12 or later", node->copies_pinned ? "or " : "");
}

static void report_stock(struct findings *all, const struct subject *subject)
{
	const struct library *fabric = &subject->libraries.of[LIBRARY_FABRIC];

	if (!subject->node.copies_hugetlb || verbs_can_hide(subject) ||
	    (fabric->traits & TRAIT_ABORTS_ANYWHERE) || all->worst_of[TOPIC_FORK] > VERDICT_NOTE)
		return;
	finding(all, "stock", VERDICT_OK, "stock Linux suffices for a correct fork here");
	evidence(all, "the kernel copies pinned pages, and no library above gets in its way");
	evidence(all,
		 "each child costs a copy of the registered memory, which \"fsctl run\" would save");
}

static bool report_failure(struct findings *all, const struct subject *subject,
			   const struct forecast *fork)
{
	const struct node *node = &subject->node;

	if (fork->exposed && fork->outside) {
		finding(all, "fork", VERDICT_PROBLEM,
			"a fork now may fail its child, or corrupt DMA to %s of hugetlb memory",
			size_phrase(fork->exposed).text);
		evidence(all, "this kernel does not copy that, and the module takes no snapshot of it");
		remedy(all, "see \"anchors\" above");
	} else if (fork->exposed) {
		finding(all, "fork", VERDICT_PROBLEM,
			"a fork now %s silently corrupt DMA to %s of this process's memory",
			fork->unmarked ? "may" : "would", size_phrase(fork->exposed).text);
		evidence(all, "that much is private %smemory, which this kernel does not copy",
			 node->copies_pinned ? "hugetlb " : "");
		remedy_by_forksafe(all, node, true);
	} else if (fork->needs_child_setup && node->info.known_features &&
		   !(node->info.features & FORKSAFE_FEATURE_BIRTH)) {
		finding(all, "fork", VERDICT_PROBLEM, "the child of a fork would be killed");
		evidence(all, "neither the kernel nor the module can give it %s of hugetlb memory",
			 size_phrase(fork->needs_child_setup).text);
		remedy(all, "see \"feature-birth\" above, or register no private hugetlb memory");
	} else if (fork->copied_hugetlb > node->pool.available) {
		finding(all, "fork", VERDICT_PROBLEM, "a fork now would fail with ENOMEM");
		evidence(all, "the kernel must copy %s of hugetlb memory, and the pool has %s left",
			 size_phrase(fork->copied_hugetlb).text,
			 size_phrase(node->pool.available).text);
		remedy_by_forksafe(all, node, true);
		remedy(all, "or raise vm.nr_hugepages");
	} else {
		return false;
	}
	return true;
}

static void report_holes(struct findings *all, const struct subject *subject,
			 const struct forecast *fork)
{
	bool by_policy = subject->process->policy == FORKSAFE_POLICY_HIDE;
	bool is_sure = !fork->unmarked || fork_init_is_called(subject);

	finding(all, "fork", is_sure && !by_policy ? VERDICT_PROBLEM : VERDICT_WARNING,
		"a child would lack %s, and get SIGSEGV or EFAULT if it touched any",
		size_phrase(fork->hidden).text);
	if (by_policy) {
		evidence(all, "the hide policy leaves registered pages out");
		remedy(all, "if children read those buffers, use the share policy");
		return;
	}
	evidence(all, "%s",
		 is_sure ? "libibverbs has set MADV_DONTFORK on registered pages" :
			   "libibverbs or the program itself has set MADV_DONTFORK");
	if (fork->hides_heap)
		evidence(all, "some of that is in the heap, so even malloc() can crash the child");
	if (fork->hides_stack)
		evidence(all, "some of that is in the stack, so the child can crash at once");
	remedy_by_forksafe(all, &subject->node, true);
}

static void report_cost(struct findings *all, const struct subject *subject,
			const struct forecast *fork)
{
	bool is_costly = fork->copied > fork->shared;

	if (fork->shared)
		finding(all, "fork", is_costly ? VERDICT_NOTE : VERDICT_OK,
			"a child would get exact memory: %s from one shared snapshot, and %s copied for each",
			size_phrase(fork->shared).text, size_phrase(fork->copied).text);
	else if (fork->copied)
		finding(all, "fork", VERDICT_NOTE,
			"a child would get exact memory, with %s%s copied for each",
			fork->unmarked ? "up to " : "", size_phrase(fork->copied).text);
	else
		finding(all, "fork", VERDICT_OK, "a fork now has no pinned memory to hide or copy");
	if (fork->left_to_pool)
		evidence(all, "%s of that is copied into the hugetlb pool, while that has room",
			 size_phrase(fork->left_to_pool).text);
	if (fork->copied - fork->left_to_pool > fork->shared && !subject->process->is_wrapped)
		remedy(all, "under \"fsctl run\", all children share one copy of large buffers");
}

static void report_anchors(struct findings *all, const struct process *process, __u64 outside)
{
	finding(all, "anchors", VERDICT_WARNING,
		"the policy does not reach %s of the registered memory", size_phrase(outside).text);
	fact_number(all, "outside_bytes", outside);
	if (process->low_anchor && process->high_anchor)
		evidence(all, "that lies outside the [forksafe] mappings, at 0x%llx and 0x%llx",
			 process->low_anchor, process->high_anchor);
	else
		evidence(all, "the process lacks a [forksafe] mapping, of which it needs two");
	remedy(all, "have the program leave those mappings alone, and keep its buffers between them");
}

static void report_forecast(struct findings *all, const struct subject *subject)
{
	const struct process *process = subject->process;
	struct forecast fork =
		forecast_fork(process, &subject->node, &subject->limits, verbs_can_hide(subject));

	if (fork.outside)
		report_anchors(all, process, fork.outside);
	if (!report_failure(all, subject, &fork)) {
		if (fork.hidden)
			report_holes(all, subject, &fork);
		else
			report_cost(all, subject, &fork);
	}

	evidence(all, "pinned: %s; with MADV_DONTFORK: %s", size_phrase(fork.pinned).text,
		 size_phrase(fork.dontfork).text);
	if (fork.unmarked)
		evidence(all,
			 "the module has not seen where %s of the pinned memory is, so the worst is assumed",
			 size_phrase(fork.unmarked).text);
	if (fork.dontfork && process->is_protected)
		evidence(all, "%s",
			 process->is_wrapped ?
			 "the program set that flag itself, and a child will lack those pages" :
			 "the policy overrides that flag on registered pages, and only there");
	fact_number(all, "pinned_bytes", fork.pinned);
	fact_number(all, "unplaced_bytes", fork.unmarked);
	fact_number(all, "dontfork_bytes", fork.dontfork);
	fact_number(all, "hidden_bytes", fork.hidden);
	fact_number(all, "copied_bytes", fork.copied);
	fact_number(all, "shared_bytes", fork.shared);
	fact_number(all, "exposed_bytes", fork.exposed);
}

void check_fork(struct findings *all, const struct subject *subject)
{
	report_kernel(all, subject);
	if (subject->process)
		report_forecast(all, subject);
	report_stock(all, subject);
}
