/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_VERBS_H
#define FORKSAFE_LIB_VERBS_H

/* RDMAV_FORK_SAFE has @value, which libibverbs is not told in a protected process. */
void verbs_fork_safe_withheld(const char *value);
/* libibverbs would have used MADV_DONTFORK from now on, unless it is too late for that. */
void verbs_dontfork_withheld(void);

#endif /* FORKSAFE_LIB_VERBS_H */
