/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_MERGE_H
#define FORKSAFE_CTL_MERGE_H

#include "ctl/fsctl.h"
#include "ctl/record.h"

/* @paths ends with NULL, and "-" is standard input. */
enum exit_code merge_files(char **paths, const struct filter *filter, bool json);

#endif /* FORKSAFE_CTL_MERGE_H */
