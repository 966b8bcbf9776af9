// SPDX-License-Identifier: MIT
/* Works out what a fork would do with a process's pinned memory. See docs/fork.md. */
#include <limits.h>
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
	/* How large a snapshot "share" would take. */
	long long room;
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
	       (marked >= size / 64 * 63 && number_after(process->status.bytes, "Threads:") == 1);
}

/* Returns how many of @bytes "share" takes a snapshot of, rather than leave to the kernel. */
static __u64 snapshot_bytes(struct forecaster *work, const struct mapping *mapping, __u64 bytes)
{
	struct forecast *result = &work->result;

	if (mapping->is_hugetlb && !work->node->copies_hugetlb)
		return bytes;
	if (mapping->is_hugetlb && mapping->is_writable &&
	    result->copied_hugetlb + bytes <= work->node->pool.available) {
		result->left_to_pool += bytes;
		return 0;
	}
	return (long long)(result->shared + bytes) <= work->room ? bytes : 0;
}

static void add_protected(struct forecaster *work, const struct mapping *mapping, __u64 marked,
			  __u64 shareable)
{
	const struct process *process = work->process;
	struct forecast *result = &work->result;
	__u64 taken = module_takes(process, mapping, marked) ? shareable : 0;

	if (mapping->is_shared || (mapping->dontfork && process->is_wrapped))
		return;
	if (process->policy == FORKSAFE_POLICY_HIDE) {
		result->hidden += taken;
	} else {
		taken = snapshot_bytes(work, mapping, taken);
		result->shared += taken;
	}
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

static bool between_anchors(const struct process *process, const struct mapping *mapping)
{
	return process->low_anchor && process->low_anchor < mapping->start &&
	       mapping->start < process->high_anchor;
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
	if (!work->process->is_protected) {
		add_stock(work, mapping, marked);
	} else if (between_anchors(work->process, mapping)) {
		add_protected(work, mapping, marked, shareable);
	} else if (marked && !(mapping->dontfork && work->process->is_wrapped)) {
		work->result.outside += mapping->is_shared ? 0 : marked;
		add_stock(work, mapping, marked);
	}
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

long long most_unswappable(const struct node *node, const struct cgroup_limits *limits)
{
	if (!node->has_free_swap || !limits->swap)
		return -1;
	return (limits->memory < 0 ? node->memory : MIN(limits->memory, node->memory)) / 2;
}

static long long room_for_snapshot(const struct node *node, const struct cgroup_limits *limits,
				   __u64 pinned)
{
	long long most = most_unswappable(node, limits);

	if (node->has_nokmem && node_charges_snapshots(node) && limits->memory >= 0)
		return 0;
	return most < 0 ? LLONG_MAX : most - (long long)pinned;
}

struct forecast forecast_fork(const struct process *process, const struct node *node,
			      const struct cgroup_limits *limits, bool verbs_hides)
{
	struct forecaster work = { .process = process, .node = node, .verbs_hides = verbs_hides };
	__u64 marked = merge_marks(&work);
	size_t i;

	work.result.pinned = number_after(process->status.bytes, "VmPin:") * 1024;
	work.result.unmarked = work.result.pinned - MIN(marked, work.result.pinned);
	work.room = room_for_snapshot(node, limits, MAX(marked, work.result.pinned));
	for (i = 0; i < process->nr_mappings; i++)
		add_mapping(&work, &process->mappings[i]);
	add_unmarked(&work);
	free(work.ranges);
	return work.result;
}
