// SPDX-License-Identifier: MIT
/* fsctl stats --prometheus and --watch. selftests/long/packages has the real exporter. */
#include <sys/uio.h>

#include "lib/forksafe.h"
#include "support/harness.h"

static long metric(const char *metrics, const char *name)
{
	const char *start = text("\nforksafe_%s ", name), *line = strstr(metrics, start);

	return line ? atol(line + strlen(start)) : -1;
}

static void read_a_hole(void)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { QUIET_ADDRESS, 1 };

	require(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) < 0);
}

static void mark_pages(size_t count)
{
	setenv("FORKSAFE_POLICY", "share", 1);
	require(!forksafe_mark(map_anonymous(count * PAGE), count * PAGE));
}

TEST(metrics_follow_the_module)
{
	const char *const unmapped = "records_total{cause=\"unmapped\"}";
	const char *before = shell("fsctl stats --prometheus")->out, *after;

	read_a_hole();
	read_a_hole();
	mark_pages(3);
	after = shell("fsctl stats --prometheus")->out;

	EXPECT_EQ(1, metric(after, "up"));
	EXPECT_EQ(1, metric(after, "diagnose"));
	EXPECT_CONTAINS(after, text("forksafe_info{version=\"%s\",", node_info().version));
	EXPECT_EQ(metric(before, "cma_faults_total") + 2, metric(after, "cma_faults_total"));
	EXPECT_EQ(metric(before, unmapped) + 2, metric(after, unmapped));
	EXPECT_LE((long)(3 * PAGE), metric(after, "marked_bytes"));
	EXPECT_CONTAINS(after, "# TYPE forksafe_snapshot_bytes gauge\n");
	EXPECT_CONTAINS(after, "# TYPE forksafe_marks_made_total counter\n");
}

TEST(watch_shows_gauges_and_rates)
{
	FILE *watch = popen(text("PATH=$PATH:%s/../bin exec fsctl stats --watch", test_directory()),
			    "r");
	long marked = 0;
	bool named = false;
	double faults = 0;
	char line[1024];
	int i;

	ASSERT_TRUE(watch && fgets(line, sizeof(line), watch));
	EXPECT_CONTAINS(line, "marked_bytes snapshot_bytes forks/s cma_faults/s");
	mark_pages(5);
	read_a_hole();

	for (i = 0; i < 30 && faults == 0; i++) {
		ASSERT_TRUE(fgets(line, sizeof(line), watch));
		ASSERT_EQ(2, sscanf(line, "%*s %*d %*d %ld %*d %*f %lf", &marked, &faults));
		named |= !!strstr(line, " marks_made=");
	}
	EXPECT_TRUE(faults > 0 && faults <= 1 && named);
	EXPECT_LE((long)(5 * PAGE), marked);

	ASSERT_TRUE(fgets(line, sizeof(line), watch));
	ASSERT_EQ(1, sscanf(line, "%*s %*d %*d %*d %*d %*f %lf", &faults));
	EXPECT_TRUE(faults == 0);
	EXPECT_LACKS(line, "marks_made");
	pclose(watch);
}

TEST(bad_uses_fail)
{
	EXPECT_EXIT(2, shell("fsctl stats --json --prometheus"));
	EXPECT_EXIT(2, shell("fsctl stats --watch 5"));
	EXPECT_EXIT(1, shell("fsctl stats --watch >/dev/full"));
	EXPECT_EXIT(1, shell("timeout 60 stdbuf -oL fsctl stats --watch >/dev/full"));
	EXPECT_EXIT(1, shell("fsctl stats --prometheus >/dev/full"));
}

TEST_HARNESS_MAIN
