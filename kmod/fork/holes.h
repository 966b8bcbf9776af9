/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_HOLES_H
#define FORKSAFE_HOLES_H

struct forksafe_plan;
struct mm_struct;

void forksafe_holes_note_planned(struct mm_struct *child, const struct forksafe_plan *plan);
void forksafe_holes_note(struct mm_struct *child);
void forksafe_holes_claim(void);
void forksafe_holes_abandon(struct mm_struct *child);
void forksafe_holes_abandon_all(void);

#endif /* FORKSAFE_HOLES_H */
