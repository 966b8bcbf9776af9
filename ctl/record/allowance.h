/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_ALLOWANCE_H
#define FORKSAFE_CTL_RECORD_ALLOWANCE_H

#include "ctl/util/index.h"
#include "uapi/forksafe.h"

/*
 * Returns whether the record's user may still add it to the log. The first refusal
 * after a record that passed is announced. Start @accounts from all zeroes.
 */
bool allowance_admits(struct index *accounts, const struct forksafe_record *facts);

#endif /* FORKSAFE_CTL_RECORD_ALLOWANCE_H */
