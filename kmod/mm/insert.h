/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_INSERT_H
#define FORKSAFE_INSERT_H

struct page;
struct vm_area_struct;

int forksafe_insert_pages(struct vm_area_struct *vma, struct page **pages);

#endif /* FORKSAFE_INSERT_H */
