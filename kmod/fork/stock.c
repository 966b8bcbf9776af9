// SPDX-License-Identifier: GPL-2.0-only
/* What an unprotected fork did with registered memory, to show who would gain. */
#include <linux/sizes.h>

#include "base/counters.h"
#include "base/taskwork.h"
#include "base/vma.h"
#include "fork/plan.h"
#include "fork/stock.h"
#include "mm/mm.h"
#include "record/labels.h"
#include "record/records.h"

/* Sharing would not save less. */
#define MIN_WASTED_BYTES SZ_256K

static void add_mapping(struct forksafe_process *process, struct vm_area_struct *vma,
			struct forksafe_record *facts)
{
	unsigned long bytes;

	if (forksafe_vma_is_drivers(vma))
		return;
	bytes = forksafe_marks_bytes(&process->marks, forksafe_vma_page_size(vma), vma->vm_start,
				     vma->vm_end);
	if (vma->vm_flags & VM_DONTCOPY)
		facts->hidden_bytes += bytes;
	else if (forksafe_stock_fork_corrupts(vma))
		facts->exposed_bytes += bytes;
	else if (vma->anon_vma && !(vma->vm_flags & (VM_MAYSHARE | VM_WIPEONFORK)))
		facts->copied_bytes += bytes;
}

static enum forksafe_cause worst_effect(const struct forksafe_record *facts)
{
	if (facts->exposed_bytes)
		return FORKSAFE_CAUSE_FORK_CORRUPTS;
	if (facts->hidden_bytes)
		return FORKSAFE_CAUSE_FORK_HIDES;
	return facts->copied_bytes >= MIN_WASTED_BYTES ? FORKSAFE_CAUSE_FORK_COPIES :
							 FORKSAFE_CAUSE_UNEXPLAINED;
}

static void assess(struct forksafe_work *work)
{
	struct forksafe_process *process = current->mm ? forksafe_process_of(current->mm) : NULL;
	struct forksafe_report *report;
	struct forksafe_record *facts;
	struct vm_area_struct *vma;

	report = process ? forksafe_report_new(FORKSAFE_EVENT_STOCK_FORK) : NULL;
	if (!report || mmap_read_lock_killable(current->mm)) {
		forksafe_report_free(report);
		return;
	}
	facts = &report->facts;
	for_each_mapping(vma, current->mm, 0, ULONG_MAX)
		add_mapping(process, vma, facts);
	mmap_read_unlock(current->mm);

	forksafe_count(FORKSAFE_COUNTER_STOCK_HIDDEN_BYTES, facts->hidden_bytes);
	forksafe_count(FORKSAFE_COUNTER_STOCK_COPIED_BYTES, facts->copied_bytes);
	facts->cause = worst_effect(facts);
	if (!facts->cause) {
		forksafe_report_free(report);
		return;
	}
	forksafe_count(facts->cause == FORKSAFE_CAUSE_FORK_COPIES ?
			       FORKSAFE_COUNTER_FORKS_WASTEFUL : FORKSAFE_COUNTER_FORKS_UNSAFE, 1);
	forksafe_labels_read(current->mm, facts->labels);
	forksafe_records_add(report);
}

/* From a probe, in the parent. */
void forksafe_stock_fork_assess_soon(void)
{
	static struct forksafe_work work = { .run = assess };

	forksafe_work_queue_from_reserve(&work);
}
