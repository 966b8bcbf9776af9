/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_DOCTOR_H
#define SELFTESTS_DOCTOR_H

#include "command.h"

/* The JSON of one finding in what "fsctl doctor --json" printed, or "{}". */
const char *finding_of(const struct outcome *outcome, const char *name);
/* "(none)" if there is no such finding. */
const char *verdict_of(const struct outcome *outcome, const char *name);
/* A figure of the "fork" finding, such as "hidden" for hidden_bytes. */
int64_t forecast_of(const struct outcome *outcome, const char *figure);

#define EXPECT_VERDICT(expected, outcome, name)                   \
	EXPECT_STREQ(expected, verdict_of(outcome, name))         \
	TH_LOG("%s: %s", (outcome)->command, finding_of(outcome, name))

#endif /* SELFTESTS_DOCTOR_H */
