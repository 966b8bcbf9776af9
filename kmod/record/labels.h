/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_LABELS_H
#define FORKSAFE_LABELS_H

struct mm_struct;

/* @labels has FORKSAFE_LABELS_SIZE bytes, which the caller has zeroed. */
void forksafe_labels_read(struct mm_struct *mm, char *labels);
void forksafe_labels_read_locked(struct mm_struct *mm, char *labels);

#endif /* FORKSAFE_LABELS_H */
