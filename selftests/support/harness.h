/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_HARNESS_H
#define SELFTESTS_HARNESS_H

#include <kselftest_harness.h>

#include "command.h"
#include "module.h"
#include "util.h"
#include "watch.h"

/* The runner's timeout is the one that counts: this one cannot be raised for a long run. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 86400

/* Each evaluates its arguments once, so they can run commands. */
#define EXPECT_PART(wanted, whole, part)					\
	do {									\
		const char *in = (whole), *sought = (part);			\
										\
		EXPECT_EQ(wanted, !!strstr(in, sought))				\
			TH_LOG("looking for \"%s\" in: %s", sought, in);	\
	} while (0)

#define EXPECT_CONTAINS(whole, part) EXPECT_PART(true, whole, part)
#define EXPECT_LACKS(whole, part) EXPECT_PART(false, whole, part)

/* The watched job has left exactly one new record, which has this cause. */
#define ASSERT_CAUSE(watch, name)					\
	do {								\
		ASSERT_EQ(1, new_records(watch));			\
		ASSERT_EQ(FORKSAFE_CAUSE_##name, (watch)->record.cause);	\
		EXPECT_LT(0, cause_counter(FORKSAFE_CAUSE_##name));	\
	} while (0)

#define NOT_DISPOSABLE "needs root on a disposable node"

static inline bool is_disposable(void)
{
	return !geteuid() && node_is_disposable();
}

#define EXPECT_EXIT(expected, command_run)						\
	do {									\
		const struct outcome *ran = (command_run);			\
										\
		EXPECT_EQ(expected, ran->code)					\
			TH_LOG("%s: %s%s", ran->command, ran->out, ran->err);	\
	} while (0)

#endif /* SELFTESTS_HARNESS_H */
