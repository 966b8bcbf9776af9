/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_UTIL_LINES_H
#define FORKSAFE_CTL_UTIL_LINES_H

#include <stdio.h>

#include "ctl/util/span.h"

#define MAX_LINE (256UL << 20)

typedef void line_handler(void *context, struct span line);

/* Returns NULL, or what stopped it before the end of @file. The lines lack their "\n". */
const char *read_lines(FILE *file, line_handler *handle, void *context);

#endif /* FORKSAFE_CTL_UTIL_LINES_H */
