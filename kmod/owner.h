/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORKSAFE_OWNER_H
#define FORKSAFE_OWNER_H

#include <linux/capability.h>
#include <linux/uidgid.h>

struct cred;
struct mm_struct;
struct task_struct;

/**
 * struct forksafe_owner - who may learn a process's addresses
 * @uid: its user, or invalid if it is setuid, setgid or not dumpable
 * @caps: its capabilities, in its own user namespace
 * @user_ns: the inode number of that
 * @creator: who made the outermost namespace around it, or invalid
 */
struct forksafe_owner {
	kuid_t uid;
	kernel_cap_t caps;
	unsigned int user_ns;
	kuid_t creator;
};

void forksafe_owner_of(struct task_struct *task, struct mm_struct *mm,
		       struct forksafe_owner *owner);
bool forksafe_owner_is_current(const struct forksafe_owner *owner);
bool forksafe_current_sees_all(void);
kuid_t forksafe_current_account(void);

#endif /* FORKSAFE_OWNER_H */
