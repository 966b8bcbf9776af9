// SPDX-License-Identifier: GPL-2.0-only
/*
 * An anchor is an inaccessible one-page VMA whose ->open() runs inside dup_mmap(). That
 * is how the module takes part in a fork.
 *
 * dup_mmap() copies VMAs in order of address and calls ->open() on each copy. It may
 * sleep there, and holds the mmap write locks of both parent and child throughout. A
 * protected process has one anchor below its memory and one above. The low one runs
 * before that memory is copied and the high one after it, and neither another thread nor
 * the child can see the state in between.
 *
 * A process can move or unmap its anchors. That must cost the kernel nothing, so neither
 * anchor relies on the other.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "fork/anchor.h"
#include "fork/child.h"
#include "fork/fork.h"

/* This is above the usual mmap_min_addr, and below any executable. */
#define LOW_ANCHOR_ADDRESS SZ_1M

static const struct vm_operations_struct anchor_ops[FORKSAFE_NR_ANCHORS];

/* The private data of an anchor's file is the policy, and this bit. */
#define AUTO_ATTACHED BIT(8)

static void *pack_policy(struct forksafe_mm_policy mm_policy)
{
	return (void *)(mm_policy.policy | (mm_policy.auto_attached ? AUTO_ATTACHED : 0));
}

static struct forksafe_mm_policy anchor_policy(const struct vm_area_struct *anchor)
{
	unsigned long packed = (unsigned long)anchor->vm_file->private_data;

	return (struct forksafe_mm_policy){ packed & ~AUTO_ATTACHED, packed & AUTO_ATTACHED };
}

static struct vm_area_struct *find_anchor(struct mm_struct *mm, enum forksafe_anchor which)
{
	struct vm_area_struct *vma;

	for_each_vma_in(vma, mm, 0, ULONG_MAX)
		if (vma->vm_ops == &anchor_ops[which])
			return vma;
	return NULL;
}

static struct vm_area_struct *anchor_at(struct mm_struct *mm, unsigned long address,
					enum forksafe_anchor which)
{
	struct vm_area_struct *vma = find_vma(mm, address);

	return vma && vma->vm_start == address && vma->vm_ops == &anchor_ops[which] ? vma : NULL;
}

/* copy_vma() calls ->open() too, for an mremap(). */
static bool copied_by_fork(const struct vm_area_struct *anchor)
{
	return anchor->vm_mm != current->mm;
}

/* A low anchor's private data is the parent's mm, from its copy to the high one's. */
static void low_anchor_open(struct vm_area_struct *anchor)
{
	struct vm_area_struct *high;

	anchor->vm_private_data = NULL;
	if (!copied_by_fork(anchor) || !forksafe_fork_has_work())
		return;

	high = find_anchor(current->mm, FORKSAFE_ANCHOR_HIGH);
	if (!high || (high->vm_flags & VM_DONTCOPY))
		high = anchor;
	if (forksafe_fork_begin(anchor->vm_end, high->vm_start, anchor_policy(anchor)))
		anchor->vm_private_data = current->mm;
}

static void low_anchor_close(struct vm_area_struct *anchor)
{
	/* The fork failed between the anchors, and this is its clean-up. */
	if (anchor->vm_private_data && anchor->vm_private_data == current->mm)
		forksafe_fork_aborted();
}

/* A high anchor's private data is the parent whose snapshot this child maps. */
static void high_anchor_open(struct vm_area_struct *anchor)
{
	struct forksafe_mm *parent = anchor->vm_private_data;
	struct vm_area_struct *low;

	if (!copied_by_fork(anchor)) {
		if (parent)
			forksafe_fork_child_get(parent);
		return;
	}

	anchor->vm_private_data = NULL;
	if (!forksafe_fork_has_work())
		return;
	anchor->vm_private_data =
		forksafe_fork_complete(anchor->vm_mm, anchor->vm_start, anchor_policy(anchor));

	/* Search the parent: beyond this anchor the child's VMAs are not valid yet. */
	low = find_anchor(current->mm, FORKSAFE_ANCHOR_LOW);
	if (low && low->vm_start < anchor->vm_start && !(low->vm_flags & VM_DONTCOPY)) {
		low = anchor_at(anchor->vm_mm, low->vm_start, FORKSAFE_ANCHOR_LOW);
		if (low)
			low->vm_private_data = NULL;
	}
}

static void high_anchor_close(struct vm_area_struct *anchor)
{
	forksafe_child_abandon(anchor->vm_mm);
	if (anchor->vm_private_data)
		forksafe_fork_child_put(anchor->vm_private_data);
}

/* Without ->fault, an access would be a SIGBUS; the protection never allows one. */
static const struct vm_operations_struct anchor_ops[FORKSAFE_NR_ANCHORS] = {
	[FORKSAFE_ANCHOR_LOW] = { .open = low_anchor_open, .close = low_anchor_close },
	[FORKSAFE_ANCHOR_HIGH] = { .open = high_anchor_open, .close = high_anchor_close },
};

static int anchor_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff >= FORKSAFE_NR_ANCHORS || vma_pages(vma) != 1)
		return -EINVAL;

	vm_flags_clear(vma, VM_MAYREAD | VM_MAYWRITE | VM_MAYEXEC);
	vm_flags_set(vma, VM_IO | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &anchor_ops[vma->vm_pgoff];
	return 0;
}

static int anchor_release(struct inode *inode, struct file *file)
{
	forksafe_hooks_put(FORKSAFE_FORK_HOOKS);
	return 0;
}

/* The file keeps the module loaded and the hooks armed for every descendant. */
static const struct file_operations anchor_fops = {
	.owner = THIS_MODULE,
	.mmap = anchor_mmap,
	.release = anchor_release,
};

/* Returns an address above all that mmap() and brk() will hand out, and clear of the stack. */
static unsigned long high_anchor_address(struct mm_struct *mm)
{
	unsigned long stack = mm->start_stack & PAGE_MASK, top = 0;
	struct vm_area_struct *vma;

	for_each_vma_in(vma, mm, 0, stack)
		if (vma->vm_end <= stack)
			top = vma->vm_end;

	/* With no stack limit, or a legacy layout, the top VMA grows upwards. */
	if (stack - top > stack / 8)
		return PAGE_ALIGN(top + (stack - top) / 2);
	return top;
}

static long map_anchor(enum forksafe_anchor which, unsigned long hint,
		       struct forksafe_mm_policy mm_policy)
{
	struct file *file;
	long address;
	int err;

	err = forksafe_hooks_get(FORKSAFE_FORK_HOOKS);
	if (err)
		return err;
	file = anon_inode_getfile("[forksafe]", &anchor_fops, pack_policy(mm_policy), O_RDONLY);
	if (IS_ERR(file)) {
		forksafe_hooks_put(FORKSAFE_FORK_HOOKS);
		return PTR_ERR(file);
	}
	address = vm_mmap(file, hint, PAGE_SIZE, PROT_NONE, MAP_PRIVATE, which << PAGE_SHIFT);
	fput(file);
	return address;
}

/* Returns 1 if it has mapped a new anchor, 0 if there was one, or an error. */
static int place_anchor(struct forksafe_mm *fmm, enum forksafe_anchor which,
			struct forksafe_mm_policy mm_policy)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *existing;
	long address;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	existing = find_anchor(mm, which);
	if (existing)
		address = existing->vm_start;
	else if (which == FORKSAFE_ANCHOR_LOW)
		address = LOW_ANCHOR_ADDRESS;
	else
		address = high_anchor_address(mm);
	mmap_read_unlock(mm);

	if (!existing)
		address = map_anchor(which, address, mm_policy);
	if (IS_ERR_VALUE(address))
		return address;
	WRITE_ONCE(fmm->anchors[which], address);
	return !existing;
}

/* Finds the caller's anchors, and maps any that it lacks. A failure leaves no new one. */
int forksafe_anchors_place(struct forksafe_mm *fmm, struct forksafe_mm_policy mm_policy)
{
	int high, low;

	lockdep_assert_held(&fmm->attach_lock);
	high = place_anchor(fmm, FORKSAFE_ANCHOR_HIGH, mm_policy);
	if (high < 0)
		return high;
	low = place_anchor(fmm, FORKSAFE_ANCHOR_LOW, mm_policy);
	if (low < 0 && high)
		vm_munmap(READ_ONCE(fmm->anchors[FORKSAFE_ANCHOR_HIGH]), PAGE_SIZE);
	return min(low, 0);
}

/* Returns the policy that @mm has from its parent, which is DEFAULT if it has no anchors. */
struct forksafe_mm_policy forksafe_anchors_inherited(struct mm_struct *mm)
{
	struct vm_area_struct *anchor = find_anchor(mm, FORKSAFE_ANCHOR_LOW);

	return anchor ? anchor_policy(anchor) : (struct forksafe_mm_policy){};
}

bool forksafe_anchors_present(const struct forksafe_mm *fmm)
{
	enum forksafe_anchor which;

	for (which = 0; which < FORKSAFE_NR_ANCHORS; which++)
		if (!anchor_at(fmm->mm, READ_ONCE(fmm->anchors[which]), which))
			return false;
	return true;
}

bool forksafe_anchors_enclose(const struct forksafe_mm *fmm, const struct vm_area_struct *vma)
{
	return READ_ONCE(fmm->anchors[FORKSAFE_ANCHOR_LOW]) < vma->vm_start &&
	       READ_ONCE(fmm->anchors[FORKSAFE_ANCHOR_HIGH]) > vma->vm_start;
}
