/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_LIB_VERBS_H
#define FORKSAFE_LIB_VERBS_H

/* The program has asked for libibverbs' fork support, which a protected process goes without. */
void verbs_fork_support_withheld(void);
/* libibverbs would have used MADV_DONTFORK from now on, unless it is too late for that. */
void verbs_dontfork_withheld(void);

#endif /* FORKSAFE_LIB_VERBS_H */
