// SPDX-License-Identifier: GPL-2.0-only
/* The part of its memory that a child must set up itself, before it starts. */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "fork/dontfork.h"
#include "fork/remap.h"
#include "mm/snapshot.h"

/* What a replacement keeps of a hugetlb mapping, beyond read and write access. */
#define INHERITED_FLAGS (VM_EXEC | VM_MAYEXEC | VM_DONTDUMP | VM_SEQ_READ | VM_RAND_READ)

/* For a huge page that the parent never touched, or that the child has discarded. */
static vm_fault_t replacement_fault(struct vm_fault *vmf)
{
	vmf->page = compat_alloc_charged_page(GFP_USER | __GFP_ZERO);
	return vmf->page ? 0 : VM_FAULT_OOM;
}

static const struct vm_operations_struct replacement_ops = {
	.fault = replacement_fault,
};

/*
 * A private mapping of a file of ours, so that the pages go in before anyone can
 * fault on it. It must not pass for anonymous: that would allow huge pages, which
 * the kernel never frees from a VM_MIXEDMAP mapping that has a file.
 */
static int replacement_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct forksafe_image *image = xchg(&file->private_data, NULL);

	if (!image || vma->vm_start != image->start)
		return -EINVAL;

	vma->vm_ops = &replacement_ops;
	vm_flags_set(vma, VM_DONTEXPAND | VM_MIXEDMAP | (image->vm_flags & INHERITED_FLAGS));
	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);
	return forksafe_image_map(image, vma);
}

static const struct file_operations replacement_fops = {
	.owner = THIS_MODULE,
	.mmap = replacement_mmap,
};

static int fill_hole(struct forksafe_image *image)
{
	unsigned long prot = (image->vm_flags & VM_READ ? PROT_READ : 0) |
			     (image->vm_flags & VM_WRITE ? PROT_WRITE : 0);
	unsigned long address;
	struct file *file;

	file = anon_inode_getfile("[forksafe-hugetlb]", &replacement_fops, image, O_RDONLY);
	if (IS_ERR(file))
		return PTR_ERR(file);
	address = vm_mmap(file, image->start, image->nr_pages << PAGE_SHIFT, prot,
			  MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_NORESERVE, 0);
	fput(file);
	return IS_ERR_VALUE(address) ? address : 0;
}

/* A core dump skips private memory that was never written, so write-fault one page. */
static void keep_in_core_dumps(const struct forksafe_image *image)
{
	struct mm_struct *mm = current->mm;
	struct page *page;

	if (!image->nr_held || mmap_read_lock_killable(mm))
		return;
	if (compat_get_user_pages(mm, image->start, 1, FOLL_WRITE | FOLL_FORCE, &page) > 0)
		put_page(page);
	mmap_read_unlock(mm);
}

bool forksafe_refill_has_holes(struct forksafe_snapshot *snapshot)
{
	struct forksafe_image *image;

	list_for_each_entry(image, &snapshot->images, node)
		if (forksafe_image_left_hole(image))
			return true;
	return false;
}

int forksafe_refill(struct forksafe_snapshot *snapshot)
{
	struct forksafe_image *image;
	int err;

	list_for_each_entry(image, &snapshot->images, node) {
		err = forksafe_image_left_hole(image) ? fill_hole(image) : 0;
		if (err)
			return err;
		keep_in_core_dumps(image);
	}

	/* schedule_tail() may have stored into a hole. Like it, ignore a bad pointer. */
	if (current->set_child_tid)
		put_user(task_pid_vnr(current), current->set_child_tid);
	return 0;
}

int forksafe_refill_trim(const struct list_head *trims)
{
	struct forksafe_trim *trim;
	int err = 0;

	list_for_each_entry(trim, trims, node)
		err = err ?: vm_munmap(trim->start, trim->end - trim->start);
	return err;
}
