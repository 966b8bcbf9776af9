// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies the few environment variables that tell a process's rank and job. They are read
 * at the failure, because the process is usually dead before anyone asks. What they mean
 * is for user space to say.
 */
#include <linux/sizes.h>

#include "forksafe.h"
#include "record/labels.h"

#define MAX_ENVIRONMENT SZ_1M
#define MAX_LABEL 128

static const char *const names[] = {
	"OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "FLUX_TASK_RANK=", "SLURM_PROCID=",
	"RANK=", "SLURM_JOB_ID=", "SLURM_STEP_ID=", "FLUX_JOB_ID=", "PMIX_NAMESPACE=",
	"PMI_JOBID=", "OMPI_MCA_ess_base_jobid=", "TORCHELASTIC_RUN_ID=", "PBS_JOBID=",
	"LSB_JOBID=", "LSB_JOBINDEX=", "PALS_RANKID=",
};

struct scan {
	char *labels;
	size_t used;
	char variable[MAX_LABEL];
	size_t length; /* of the current variable, which may not all be in @variable */
};

static void end_variable(struct scan *scan)
{
	unsigned int i;

	if (scan->length >= MAX_LABEL || scan->used + scan->length + 1 >= FORKSAFE_LABELS_SIZE)
		return;
	scan->variable[scan->length] = '\0';
	for (i = 0; i < ARRAY_SIZE(names); i++) {
		if (*scan->variable != *names[i] || !str_has_prefix(scan->variable, names[i]))
			continue;
		memcpy(scan->labels + scan->used, scan->variable, scan->length);
		scan->used += scan->length + 1;
		return;
	}
}

static void scan_bytes(struct scan *scan, const char *bytes, size_t count)
{
	char byte;

	while (count--) {
		byte = READ_ONCE(*bytes++);
		if (!byte) {
			end_variable(scan);
			scan->length = 0;
		} else if (scan->length++ < MAX_LABEL) {
			scan->variable[scan->length - 1] = byte;
		}
	}
}

void forksafe_labels_read_locked(struct mm_struct *mm, char *labels)
{
	struct scan scan = { .labels = labels };
	unsigned long address, end, count;
	struct page *page;

	spin_lock(&mm->arg_lock);
	address = mm->env_start;
	end = min(mm->env_end, address + MAX_ENVIRONMENT);
	spin_unlock(&mm->arg_lock);

	for (; address < end; address += count) {
		/* environ_read() uses FOLL_ANON too, since a file there could keep us waiting. */
		if (compat_get_user_pages(mm, address & PAGE_MASK, 1, FOLL_ANON, &page) <= 0)
			return;
		count = min(end - address, PAGE_SIZE - offset_in_page(address));
		scan_bytes(&scan, page_address(page) + offset_in_page(address), count);
		put_page(page);
	}
}

void forksafe_labels_read(struct mm_struct *mm, char *labels)
{
	if (mmap_read_lock_killable(mm))
		return;
	forksafe_labels_read_locked(mm, labels);
	mmap_read_unlock(mm);
}
