// SPDX-License-Identifier: MIT
/* A GPU's pointer, as the host sees it, reaches memcpy() in a library with a signal handler. */
#include "support/harness.h"
#include "support/mpirun.h"

static void expect_explained(struct __test_metadata *_metadata, const struct outcome *job)
{
	unsigned long address;
	const char *spoilt = strstr(job->out, "spoilt: ") ?: "", *json;
	int owner;

	ASSERT_EQ(2, sscanf(spoilt, "spoilt: pid %d at %lx", &owner, &address));
	EXPECT_EQ(1, occurrences(job->err, "forksafe:"))
		TH_LOG("%s", job->err);
	EXPECT_CONTAINS(job->err, ": no-access\n");

	json = shell("fsctl explain --json --pid %d", owner)->out;
	EXPECT_STREQ("crash", json_text(json, "/event"));
	EXPECT_STREQ("no-access", json_text(json, "/cause"));
	EXPECT_EQ(owner, json_number(json, "/pid"));
	EXPECT_STREQ(text("0x%lx", address), json_text(json, "/buffer/first_bad_address"));
}

static void expect_both_reports(struct __test_metadata *_metadata, const char *mpirun,
				const char *handler_says)
{
	struct outcome *job = shell("fsctl run %s mpi_job crash", mpirun);

	EXPECT_EXIT(128 + SIGSEGV, job);
	EXPECT_CONTAINS(job->err, handler_says);
	/* A frame of the handler's backtrace. */
	EXPECT_CONTAINS(job->err, "MPI_Send+0x");
	expect_explained(_metadata, job);
}

TEST(in_libfabrics_shm_provider)
{
	struct outcome *job = shell("fsctl run timeout 60 fabric_job crash");

	EXPECT_EXIT(1, job);
	expect_explained(_metadata, job);
}

TEST(under_open_mpis_handler)
{
	expect_both_reports(_metadata, MPIRUN_SM, "*** Process received signal ***");
}

TEST(under_ucxs_handler)
{
	/* Not every build of UCX installs it unasked. */
	setenv("UCX_HANDLE_ERRORS", "bt", 1);
	expect_both_reports(_metadata, MPIRUN_UCX, "==== backtrace (tid:");
}

TEST_HARNESS_MAIN
