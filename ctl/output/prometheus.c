// SPDX-License-Identifier: MIT
/* The counters in Prometheus's text format. docs/monitoring.md lists the metrics. */
#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "ctl/output/render.h"
#include "ctl/util/error.h"
#include "lib/policy.h"

#define PREFIX "forksafe_"

static void describe(const char *name, const char *type, const char *help)
{
	printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void print_gauge(const char *name, const char *help, __u64 value)
{
	describe(name, "gauge", help);
	printf(PREFIX "%s %llu\n", name, value);
}

static void print_counter(const char *name, const char *help, __u64 value)
{
	describe(phrase("%s_total", name).text, "counter", help);
	printf(PREFIX "%s_total %llu\n", name, value);
}

/* Even a vendor's own version string must not end the label. */
static const char *as_label(char *version)
{
	char *letter;

	for (letter = version; *letter; letter++)
		if (!isprint((unsigned char)*letter) || *letter == '"' || *letter == '\\')
			*letter = '_';
	return version;
}

static void print_up(bool up)
{
	print_gauge("up", "1 if the module is loaded", up);
}

void print_metrics(void)
{
	int fd = device_try_open();
	struct forksafe_info info;
	struct stats stats;
	size_t i;

	/* Otherwise the collector would go on serving the last values of an unloaded module. */
	if (fd == -ENOENT || fd == -ENODEV || fd == -ENXIO) {
		print_up(false);
		die(EXIT_NO_MODULE, "%s", device_open_problem(-fd));
	}
	if (fd < 0)
		fd = device_open();
	info = device_info(fd);
	stats = device_stats(fd);
	close(fd);

	print_up(true);
	describe("info", "gauge", "the versions of the loaded module and of fsctl, and the policy");
	printf(PREFIX "info{version=\"%s\",tool_version=\"%s\",policy=\"%s\"} 1\n",
	       as_label(info.version), FORKSAFE_VERSION, policy_name(info.policy));
	print_gauge("diagnose", "1 if faults and crashes are recorded", info.diagnose);

	for (i = 0; i < stats.nr_counters; i++) {
		const struct counter_words *words = &counter_words[i];

		if (i < NR_GAUGES)
			print_gauge(words->name, words->meaning, stats.counters[i]);
		else
			print_counter(words->name, words->meaning, stats.counters[i]);
	}
	describe("records_total", "counter", "records made, by cause");
	for (i = 0; i < stats.nr_causes; i++)
		printf(PREFIX "records_total{cause=\"%s\"} %llu\n", cause_words(i)->name,
		       stats.causes[i]);
}
