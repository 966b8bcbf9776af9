/* SPDX-License-Identifier: MIT */
#ifndef FORKSAFE_CTL_RECORD_REPORT_H
#define FORKSAFE_CTL_RECORD_REPORT_H

#include <stdio.h>

#include "ctl/record/problem.h"

void print_report(FILE *to, const struct problem *problem);
/* One line, for a problem that has spread since its report. */
void print_total(FILE *to, const struct problem *problem);
/* Every report, with its time and host, to standard output. */
void print_reports(struct problems *problems, enum order order);

#endif /* FORKSAFE_CTL_RECORD_REPORT_H */
