// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides what a fork does with each VMA. One that is left alone gets the kernel's own
 * copy, which is exact but for hugetlb memory on old kernels. So a VMA is taken only if
 * it is marked throughout and nothing about it is in doubt.
 */
#include <linux/mman.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "base/array.h"
#include "base/policy.h"
#include "base/vma.h"
#include "compat/limits.h"
#include "fork/plan.h"

/* Below this, a VMA of its own costs more than sharing saves. */
#define MIN_SHARED_BYTES SZ_256K

/* These flags are known to keep their meaning over snapshot pages. Any other rules a VMA out. */
#define SHAREABLE_FLAGS								\
	(VM_ACCESS_FLAGS | VM_MAYREAD | VM_MAYWRITE | VM_MAYEXEC | VM_ACCOUNT |	\
	 VM_NORESERVE | VM_LOCKED | VM_LOCKONFAULT | VM_SEQ_READ | VM_RAND_READ |	\
	 VM_DONTDUMP | VM_SOFTDIRTY | VM_HUGEPAGE | VM_NOHUGEPAGE | VM_MIXEDMAP |	\
	 VM_MTE_ALLOWED)
#define HUGETLB_FLAGS (VM_HUGETLB | VM_DONTEXPAND)

static bool is_plain_anonymous(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) && !vma->vm_file && !vma->vm_private_data;
}

static bool can_snapshot(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	bool share = plan->policy == FORKSAFE_POLICY_SHARE;

	/* Without an anon_vma nothing is pinned, and the kernel's copy is free. */
	if (!vma->anon_vma || vma_pages(vma) > FORKSAFE_MAX_SNAPSHOT_PAGES)
		return false;

	/* On Linux 6.12, hugetlb_install_folio() maps the copy writable, whatever the VMA says. */
	if (is_vm_hugetlb_page(vma))
		return (share || !(vma->vm_flags & VM_WRITE)) &&
		       !(vma->vm_flags & ~(SHAREABLE_FLAGS | HUGETLB_FLAGS)) &&
		       forksafe_child_can_run_work();

	/* /dev/zero is ruled out: with a file, VM_MIXEDMAP makes zap_huge_pmd() leak THPs. */
	return share && is_plain_anonymous(vma) && !(vma->vm_flags & ~SHAREABLE_FLAGS) &&
	       vma->vm_end - vma->vm_start >= MIN_SHARED_BYTES;
}

/* The program's own advice wins. */
static bool can_omit(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	return plan->policy == FORKSAFE_POLICY_HIDE && (vma->vm_file || is_plain_anonymous(vma)) &&
	       !forksafe_vma_is_drivers(vma) &&
	       !(vma->vm_flags & (VM_DONTCOPY | VM_WIPEONFORK | VM_GROWSDOWN));
}

static bool next_range(const struct forksafe_plan *plan, struct vm_area_struct *vma,
		       enum forksafe_rounding rounding, unsigned long from,
		       struct forksafe_page_range *range)
{
	*range = (struct forksafe_page_range){ from, vma->vm_end };
	return from < vma->vm_end &&
	       forksafe_marks_first_range(&plan->fmm->marks, forksafe_vma_page_size(vma),
					  rounding, range);
}

static bool is_whole(const struct forksafe_page_range *range, const struct vm_area_struct *vma)
{
	return range->start == vma->vm_start && range->end == vma->vm_end;
}

static bool marked_throughout(const struct forksafe_plan *plan, struct vm_area_struct *vma,
			      enum forksafe_rounding rounding)
{
	struct forksafe_page_range range;

	return next_range(plan, vma, rounding, vma->vm_start, &range) && is_whole(&range, vma);
}

/* Returns a reference, or NULL for an absent page, which a fault would take from the pool. */
static struct page *get_huge_page(struct vm_area_struct *vma, unsigned long address)
{
	struct page *page;

	return compat_get_user_pages(vma->vm_mm, address, 1, FOLL_FORCE | FOLL_NO_HOLES,
				     &page) > 0 ? page : NULL;
}

static bool huge_page_is_absent(struct vm_area_struct *vma, unsigned long address)
{
	struct page *page = get_huge_page(vma, address);

	if (page)
		put_page(page);
	return !page;
}

bool forksafe_huge_page_is_pinned(struct vm_area_struct *vma, unsigned long address)
{
	struct page *page = get_huge_page(vma, address);
	bool pinned = page && compat_page_maybe_pinned(page);

	if (page)
		put_page(page);
	return pinned;
}

static bool any_huge_page(struct vm_area_struct *vma,
			  bool (*matches)(struct vm_area_struct *vma, unsigned long address))
{
	unsigned long address;

	for (address = vma->vm_start; address < vma->vm_end && !fatal_signal_pending(current);
	     address += forksafe_vma_page_size(vma)) {
		if (matches(vma, address))
			return true;
		cond_resched();
	}
	return false;
}

/*
 * A snapshot cannot be swapped, so it may be as large as what the process could
 * pin. Nor is it worth walking marks that are far larger than the memory in use.
 */
static unsigned long snapshot_budget(struct mm_struct *mm)
{
	unsigned long in_use = get_mm_rss(mm) + atomic64_read(&mm->pinned_vm);
	unsigned long pages = 2 * in_use + (SZ_1G >> PAGE_SHIFT);
	unsigned long lockable = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (lockable < pages && !ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return lockable;
	return pages;
}

void forksafe_plan_init(struct forksafe_plan *plan, struct forksafe_mm *fmm,
			struct forksafe_mm_policy mm_policy)
{
	plan->fmm = fmm;
	plan->pool_pages = 0;
	plan->policy = mm_policy.policy;
	plan->alone = mm_policy.auto_attached && atomic_read(&current->mm->mm_users) == 1;
	plan->budget = snapshot_budget(current->mm);
}

/* This goes by the marks alone, so it can be asked of a VMA that is excluded. */
static bool omits_all_of(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	return plan->policy == FORKSAFE_POLICY_HIDE &&
	       marked_throughout(plan, vma, FORKSAFE_WHOLE_PAGES);
}

/* Tells whether the child maps a replacement for @vma, which was left out. */
bool forksafe_plan_replaces(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	return is_vm_hugetlb_page(vma) && !(vma->vm_flags & VM_MAYSHARE) &&
	       !omits_all_of(plan, vma);
}

/*
 * Unmarked pages keep the kernel's copy-on-write, which is atomic and free. But nobody
 * splits the VMAs of a process that has no library, so there a few may come along. They
 * cost memory that the stock fork does not, and so must stay below 2% of it.
 */
static bool marked_enough(const struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	if (!plan->alone)
		return marked_throughout(plan, vma, FORKSAFE_TOUCHED_PAGES);
	return forksafe_marks_bytes(&plan->fmm->marks, vma) >=
	       (vma->vm_end - vma->vm_start) / 64 * 63;
}

enum forksafe_treatment forksafe_plan_choose(struct forksafe_plan *plan, struct vm_area_struct *vma)
{
	struct forksafe_page_range range;

	if (can_omit(plan, vma) && omits_all_of(plan, vma))
		return FORKSAFE_OMIT;

	/* Look for pins too: a registration that nobody marked must not be corrupted. */
	if (forksafe_stock_fork_corrupts(vma)) {
		if (next_range(plan, vma, FORKSAFE_TOUCHED_PAGES, vma->vm_start, &range) ||
		    (compat_mm_has_pinned(vma->vm_mm) && vma->anon_vma &&
		     any_huge_page(vma, forksafe_huge_page_is_pinned)))
			return FORKSAFE_MUST_SNAPSHOT;
		return FORKSAFE_LEAVE;
	}

	if (!can_snapshot(plan, vma) || vma_pages(vma) > plan->budget || !marked_enough(plan, vma))
		return FORKSAFE_LEAVE;
	if (is_vm_hugetlb_page(vma) ? any_huge_page(vma, huge_page_is_absent) :
				      compat_has_unflagged_guards(vma))
		return FORKSAFE_LEAVE;

	/* A job's memory limit has no room set aside for what the kernel copies into the pool. */
	if (is_vm_hugetlb_page(vma) && (vma->vm_flags & VM_WRITE) &&
	    plan->pool_pages + vma_pages(vma) <= compat_hugetlb_room(vma)) {
		plan->pool_pages += vma_pages(vma);
		return FORKSAFE_LEAVE_TO_POOL;
	}
	plan->budget -= vma_pages(vma);
	return FORKSAFE_SNAPSHOT;
}

struct span_list {
	struct forksafe_span *spans;
	u32 count;
	u32 capacity;
};

static u32 advice_of(const struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_SEQ_READ)
		return MADV_SEQUENTIAL;
	return vma->vm_flags & VM_RAND_READ ? MADV_RANDOM : MADV_NORMAL;
}

static void add_spans(struct span_list *list, const struct forksafe_plan *plan,
		      struct vm_area_struct *vma, enum forksafe_rounding rounding,
		      unsigned long min_bytes)
{
	struct forksafe_page_range range = { .end = vma->vm_start };

	while (list->count < list->capacity && next_range(plan, vma, rounding, range.end, &range)) {
		if (!is_whole(&range, vma) && range.end - range.start >= min_bytes)
			list->spans[list->count++] = (struct forksafe_span){
				.address = range.start,
				.length = range.end - range.start,
				.advice = advice_of(vma),
			};
		cond_resched();
	}
}

static void find_spans(struct span_list *list, struct forksafe_mm *fmm)
{
	struct vm_area_struct *vma;
	struct forksafe_plan plan;

	mmap_read_lock(current->mm);
	forksafe_plan_init(&plan, fmm, (struct forksafe_mm_policy){ fmm->policy });
	for_each_vma_in(vma, current->mm, 0, ULONG_MAX) {
		if (can_omit(&plan, vma))
			add_spans(list, &plan, vma, FORKSAFE_WHOLE_PAGES, 0);
		/*
		 * Only hugetlb can pass both tests. Its VMAs never merge, so the first
		 * split stays.
		 */
		if (forksafe_stock_fork_corrupts(vma) || can_snapshot(&plan, vma))
			add_spans(list, &plan, vma, FORKSAFE_TOUCHED_PAGES, MIN_SHARED_BYTES);
	}
	mmap_read_unlock(current->mm);
}

int forksafe_plan_get_spans(struct forksafe_get_spans *arg)
{
	struct forksafe_mm *fmm = forksafe_mm_find(current->mm);
	struct span_list list = {};
	int err;

	err = forksafe_array_check(&arg->spans);
	if (err)
		return err;
	if (!fmm || !READ_ONCE(fmm->policy))
		return -ENOTCONN;

	if (forksafe_policy_protects(fmm->policy) && !forksafe_marks_empty(&fmm->marks)) {
		list.capacity = min_t(u32, arg->spans.count, FORKSAFE_MAX_SPANS);
		list.spans = kvmalloc_array(list.capacity, sizeof(*list.spans), GFP_KERNEL_ACCOUNT);
		if (!list.spans)
			return -ENOMEM;
		find_spans(&list, fmm);
	}
	err = forksafe_array_fill(&arg->spans, list.spans, sizeof(*list.spans), list.count);
	kvfree(list.spans);
	return err;
}
