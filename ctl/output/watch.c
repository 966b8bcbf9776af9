// SPDX-License-Identifier: MIT
/* The counters as vmstat would show them: a line a second. */
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "ctl/output/render.h"
#include "ctl/util/error.h"

struct sample {
	double seconds;
	struct stats stats;
};

/* Only some counters fit across a terminal. The others are named when they change. */
static bool has_column(size_t counter)
{
	return counter < NR_GAUGES || counter == FORKSAFE_COUNTER_FORKS ||
	       counter == FORKSAFE_COUNTER_CMA_FAULTS;
}

static struct phrase heading(size_t counter)
{
	return phrase("%s%s", counter_words[counter].name, counter < NR_GAUGES ? "" : "/s");
}

static int column_width(size_t counter)
{
	int width = (int)strlen(heading(counter).text);

	return width > 7 ? width : 7;
}

static void print_headings(void)
{
	size_t i;

	printf("%-8s", "time");
	for (i = 0; i < NR_COUNTERS; i++)
		if (has_column(i))
			printf(" %*s", column_width(i), heading(i).text);
	puts("  others/s");
}

/* An open descriptor would keep the module from being unloaded. */
static struct sample take_sample(void)
{
	int fd = device_open();
	struct sample sample = { .stats = device_stats(fd) };
	struct timespec now;

	close(fd);
	clock_gettime(CLOCK_MONOTONIC, &now);
	sample.seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
	return sample;
}

/* A counter that has fallen began again at a reload. */
static double rate(__u64 before, __u64 after, double seconds)
{
	return (double)(after >= before ? after - before : after) / seconds;
}

/* A rare event must not be rounded to nothing. */
static struct phrase rate_phrase(double value)
{
	return phrase(value > 0 && value < 0.95 ? "%.1g" : "%.0f", value);
}

static void print_line(const struct sample *before, const struct sample *after)
{
	double seconds = after->seconds - before->seconds, rates[NR_COUNTERS];
	const char *gap = "  ";
	time_t now = time(NULL);
	struct tm local = {};
	size_t i;

	localtime_r(&now, &local);
	printf("%02d:%02d:%02d", local.tm_hour, local.tm_min, local.tm_sec);
	for (i = 0; i < NR_COUNTERS; i++) {
		rates[i] = rate(before->stats.counters[i], after->stats.counters[i], seconds);
		if (i < NR_GAUGES)
			printf(" %*llu", column_width(i), after->stats.counters[i]);
		else if (has_column(i))
			printf(" %*s", column_width(i), rate_phrase(rates[i]).text);
	}
	for (i = 0; i < NR_COUNTERS; i++) {
		if (has_column(i) || rates[i] == 0)
			continue;
		printf("%s%s=%s", gap, counter_words[i].name, rate_phrase(rates[i]).text);
		gap = " ";
	}
	putchar('\n');
}

static bool fills_the_terminal(unsigned long lines)
{
	struct winsize size;

	return !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row > 2 &&
	       lines % (size.ws_row - 2) == 0;
}

/* Returns only if the output fails. */
void watch_stats(void)
{
	struct sample before = take_sample(), after;
	unsigned long lines = 0;

	print_headings();
	while (!fflush(stdout) && !ferror(stdout)) {
		sleep(1);
		after = take_sample();
		print_line(&before, &after);
		before = after;
		if (fills_the_terminal(++lines))
			print_headings();
	}
}
