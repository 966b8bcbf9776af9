// SPDX-License-Identifier: MIT
/* The choice between the renderers. */
#include "ctl/output/render.h"
#include "ctl/util/error.h"

const struct renderer *parse_renderer_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	const struct renderer *renderer = &text_renderer;

	while (next_option(argc, argv, options) == 'j')
		renderer = &json_renderer;
	return renderer;
}
