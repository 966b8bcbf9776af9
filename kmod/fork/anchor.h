/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_ANCHOR_H
#define FORKSAFE_ANCHOR_H

#include <linux/mutex.h>

#include "forksafe.h"

struct mm_struct;
struct vm_area_struct;

enum forksafe_anchor {
	FORKSAFE_ANCHOR_LOW,
	FORKSAFE_ANCHOR_HIGH,
	FORKSAFE_NR_ANCHORS,
};

/* What anchors pass on to a child. See &struct forksafe_process. */
struct forksafe_terms {
	enum forksafe_policy policy;
	bool adopted;
};

/* Where the anchors of an address space were last seen; zero after an unmap. */
struct forksafe_anchors {
	struct mutex lock; /* one thread places them; taken before the mmap lock */
	unsigned long address[FORKSAFE_NR_ANCHORS];
};

void forksafe_anchors_init(struct forksafe_anchors *anchors);
int forksafe_anchors_place(struct forksafe_anchors *anchors, struct forksafe_terms terms);
bool forksafe_anchors_known(const struct forksafe_anchors *anchors);
void forksafe_anchors_unmapped(struct forksafe_anchors *anchors, unsigned long start,
			       unsigned long end);

/* These need the mmap lock. */
bool forksafe_is_anchor(const struct vm_area_struct *vma);
struct forksafe_terms forksafe_anchors_inherited(struct mm_struct *mm);
bool forksafe_anchors_present(const struct forksafe_anchors *anchors, struct mm_struct *mm);
bool forksafe_anchors_enclose(const struct forksafe_anchors *anchors,
			      const struct vm_area_struct *vma);

#endif /* FORKSAFE_ANCHOR_H */
