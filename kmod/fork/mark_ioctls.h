/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_MARK_IOCTLS_H
#define FORKSAFE_MARK_IOCTLS_H

#include "forksafe.h"

int forksafe_ioctl_mark(const struct forksafe_range *arg);
int forksafe_ioctl_unmark(const struct forksafe_range *arg);
int forksafe_ioctl_list_marks(struct forksafe_list_marks *arg);

#endif /* FORKSAFE_MARK_IOCTLS_H */
