/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_MERGE_H
#define FORKSAFE_CTL_RECORD_MERGE_H

#include "ctl/record/record.h"
#include "ctl/util/error.h"

/* @paths ends with NULL, and "-" is standard input. */
enum exit_code merge_files(char **paths, const struct filter *filter, bool json);

#endif /* FORKSAFE_CTL_RECORD_MERGE_H */
