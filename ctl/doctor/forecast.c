// SPDX-License-Identifier: MIT
/* Works out what a fork would do with a process's pinned memory. See docs/fork.md. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "ctl/doctor/forecast.h"
#include "ctl/util/error.h"

#define MIN_SHARED_BYTES (256 << 10)

/* A range of marked pages. Ranges that touch are merged. */
struct range {
	__u64 start;
	__u64 end;
};

struct forecaster {
	const struct process *process;
	const struct node *node;
	bool verbs_hides;
	struct range *ranges;
	size_t nr_ranges;
	size_t next;
	/* The bytes without a mark in VMAs of these kinds, which may hold pinned pages too. */
	__u64 unmarked_dontfork;
	__u64 unmarked_hugetlb;
	struct forecast result;
};

/* The marks come in order of address. Returns their size as VmPin would count it. */
static __u64 merge_marks(struct forecaster *work)
{
	const struct mark_listing *listing = &work->process->listing;
	__u64 page = sysconf(_SC_PAGESIZE), total = 0;
	struct range *last = NULL;
	size_t i;

	work->ranges = must(calloc(listing->count + 1, sizeof(*work->ranges)));
	for (i = 0; i < listing->count; i++) {
		const struct forksafe_mark_entry *mark = &listing->marks[i];
		struct range range = { mark->address / page * page,
				       roundup(mark->address + mark->length, page) };

		total += range.end - range.start;
		if (!mark->pinned_bytes)
			continue;
		if (last && range.start <= last->end) {
			last->end = MAX(last->end, range.end);
		} else {
			last = &work->ranges[work->nr_ranges++];
			*last = range;
		}
	}
	return total;
}

/* Call this in order of address. @shareable gets the bytes in ranges long enough to share. */
static __u64 marked_bytes(struct forecaster *work, const struct mapping *mapping,
			  __u64 *shareable)
{
	__u64 total = 0;
	size_t i;

	while (work->next < work->nr_ranges && work->ranges[work->next].end <= mapping->start)
		work->next++;
	*shareable = 0;
	for (i = work->next; i < work->nr_ranges && work->ranges[i].start < mapping->end; i++) {
		__u64 length = MIN(work->ranges[i].end, mapping->end) -
			       MAX(work->ranges[i].start, mapping->start);

		total += length;
		if (length >= MIN_SHARED_BYTES)
			*shareable += length;
	}
	return total;
}

/* The module snapshots or hides whole VMAs, and only the library can split one for it. */
static bool module_takes(const struct process *process, const struct mapping *mapping, __u64 marked)
{
	__u64 size = mapping->end - mapping->start;

	if (process->policy != FORKSAFE_POLICY_SHARE && process->policy != FORKSAFE_POLICY_HIDE)
		return false;
	if (mapping->is_stack || !(mapping->is_anonymous || mapping->is_hugetlb))
		return false;
	return process->is_wrapped || marked == size ||
	       (marked >= size / 4 * 3 && number_after(process->status.bytes, "Threads:") == 1);
}

static void add_protected(struct forecaster *work, const struct mapping *mapping, __u64 marked,
			  __u64 shareable)
{
	const struct process *process = work->process;
	struct forecast *result = &work->result;
	__u64 taken = module_takes(process, mapping, marked) ? shareable : 0;

	if (mapping->is_shared || (mapping->dontfork && process->is_wrapped))
		return;
	if (process->policy == FORKSAFE_POLICY_HIDE)
		result->hidden += taken;
	else
		result->shared += taken;
	result->copied += marked - taken;
	if (mapping->is_hugetlb && !work->node->copies_hugetlb)
		result->needs_child_setup += marked;
	else if (mapping->is_hugetlb && !mapping->dontfork)
		result->copied_hugetlb += marked - taken;
}

static void add_stock(struct forecaster *work, const struct mapping *mapping, __u64 marked)
{
	struct forecast *result = &work->result;

	if (mapping->dontfork) {
		if (!work->verbs_hides || !(marked || result->unmarked))
			return;
		result->hidden += marked;
		result->hides_heap |= mapping->is_heap;
		result->hides_stack |= mapping->is_stack;
	} else if (mapping->is_shared) {
		return;
	} else if (mapping->is_hugetlb ? work->node->copies_hugetlb : work->node->copies_pinned) {
		result->copied += marked;
		result->copied_hugetlb += mapping->is_hugetlb ? marked : 0;
	} else {
		result->exposed += marked;
	}
}

static void add_mapping(struct forecaster *work, const struct mapping *mapping)
{
	__u64 shareable, marked = marked_bytes(work, mapping, &shareable);
	__u64 size = mapping->end - mapping->start;

	if (mapping->dontfork) {
		work->result.dontfork += size;
		work->unmarked_dontfork += size - marked;
	} else if (mapping->is_hugetlb && !mapping->is_shared) {
		work->unmarked_hugetlb += size - marked;
	}
	if (work->process->is_protected)
		add_protected(work, mapping, marked, shareable);
	else
		add_stock(work, mapping, marked);
}

/* Pinned pages without a mark could be anywhere, so assume the worst place for them. */
static void add_unmarked(struct forecaster *work)
{
	struct forecast *result = &work->result;
	__u64 left = result->unmarked, part;

	if (work->verbs_hides && !work->process->is_protected) {
		part = MIN(left, work->unmarked_dontfork);
		result->hidden += part;
		left -= part;
	}
	if (!work->node->copies_hugetlb && !work->process->is_protected) {
		part = MIN(left, work->unmarked_hugetlb);
		result->exposed += part;
		left -= part;
	}
	if (work->node->copies_pinned)
		result->copied += left;
	else
		result->exposed += left;
}

struct forecast forecast_fork(const struct process *process, const struct node *node,
			      bool verbs_hides)
{
	struct forecaster work = { .process = process, .node = node, .verbs_hides = verbs_hides };
	__u64 marked = merge_marks(&work);
	size_t i;

	work.result.pinned = number_after(process->status.bytes, "VmPin:") * 1024;
	work.result.unmarked = work.result.pinned - MIN(marked, work.result.pinned);
	for (i = 0; i < process->nr_mappings; i++)
		add_mapping(&work, &process->mappings[i]);
	add_unmarked(&work);
	free(work.ranges);
	return work.result;
}
