// SPDX-License-Identifier: MIT
/* fsctl stats */
#include "ctl/cmd/commands.h"
#include "ctl/output/render.h"

static int stats_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		{ "watch", no_argument, NULL, 'w' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	int option, format = 0;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (format && option != format)
			usage_error("choose one of --json, --prometheus and --watch");
		format = option;
	}
	expect_no_more_arguments(argc, argv);

	if (format == 'p') {
		print_metrics();
	} else if (format == 'w') {
		watch_stats();
	} else {
		struct stats stats = device_stats(device_open());

		(format == 'j' ? &json_renderer : &text_renderer)->stats(&stats);
	}
	return EXIT_OK;
}

const struct command stats_command = {
	.name = "stats",
	.summary = "show the node's counters",
	.help = "usage: fsctl stats [--json | --prometheus | --watch]\n\n"
		"Shows the node's counters, for all users, since the module was loaded.\n\n"
		"  --json        as one JSON object\n"
		"  --prometheus  as metrics, for the node exporter's textfile collector\n"
		"  --watch       as rates, one line a second, until interrupted\n",
	.run = stats_main,
};
