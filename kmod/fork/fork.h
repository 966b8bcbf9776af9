/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_FORK_H
#define FORKSAFE_FORK_H

#include "fork/anchor.h"

struct forksafe_plan;
struct forksafe_process;
struct mm_struct;

bool forksafe_vma_is_hidden(struct vm_area_struct *vma);
enum forksafe_action forksafe_fork_why_absent(const struct forksafe_plan *plan,
					      struct vm_area_struct *vma);
bool forksafe_fork_has_work(void);
bool forksafe_fork_hide(unsigned long start, unsigned long end, struct forksafe_terms terms);
struct forksafe_process *forksafe_fork_complete(struct mm_struct *child, unsigned long end,
						struct forksafe_terms terms);
void forksafe_fork_aborted(void);
void forksafe_fork_child_get(struct forksafe_process *parent);
void forksafe_fork_child_put(struct forksafe_process *parent);

#endif /* FORKSAFE_FORK_H */
