/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_HOLES_H
#define FORKSAFE_HOLES_H

struct forksafe_holes;
struct forksafe_plan;

struct forksafe_holes *forksafe_holes_list(const struct forksafe_plan *plan);
struct forksafe_holes *forksafe_holes_list_nowait(void);

#endif /* FORKSAFE_HOLES_H */
