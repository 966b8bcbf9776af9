// SPDX-License-Identifier: MIT
/* fsctl policy */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "ctl/cmd/commands.h"
#include "ctl/module/device.h"
#include "ctl/module/persist.h"
#include "ctl/module/words.h"
#include "lib/policy.h"

static const char *const effects[] = {
	[FORKSAFE_POLICY_OFF] = "stock behaviour, with no probe armed; overrides new jobs' policies",
	[FORKSAFE_POLICY_OBSERVE] = "stock behaviour, but forks are counted and faults explained",
	[FORKSAFE_POLICY_COPY] = "children get exact memory, at one copy each",
	[FORKSAFE_POLICY_SHARE] = "children get exact memory, from one snapshot that they share",
	[FORKSAFE_POLICY_HIDE] = "children lack the pages that are wholly registered",
};

static void policy_list(void)
{
	enum forksafe_policy policy;

	for (policy = POLICY_FIRST; policy <= POLICY_LAST; policy++)
		printf("%-8s %s\n", policy_name(policy), effects[policy]);
}

/* The name alone is on standard output, for scripts. */
static void policy_get(void)
{
	struct forksafe_info info = device_info(device_open());

	puts(policy_name(info.policy));
	if (!info.diagnose)
		say("CMA faults are not recorded: --diagnose is off");
}

static bool parse_switch(const char *text)
{
	if (!value_is(text, "on") && !value_is(text, "off"))
		usage_error("--diagnose must be on or off, not \"%s\"", printable(text).text);
	return value_is(text, "on");
}

static struct forksafe_node present_settings(void)
{
	struct forksafe_info info = device_info(device_open());

	return (struct forksafe_node){
		.header.flags = FORKSAFE_SET_POLICY | FORKSAFE_SET_DIAGNOSE,
		.policy = info.policy,
		.diagnose = info.diagnose,
	};
}

/* Works without the module too, as in an image that has yet to boot. */
static void set_and_persist(struct forksafe_node *node)
{
	bool has_device = device_try_open() != -ENOENT;

	if (!node->header.flags)
		*node = present_settings();
	persist_prepare(node);
	if (has_device)
		device_set_node(device_open(), node);
	persist_commit(node);
	if (!has_device)
		say("there is no %s: the setting is saved for the module's next load",
		    FORKSAFE_DEVICE);
}

static int policy_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "diagnose", required_argument, NULL, 'd' },
		{ "persist", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	struct forksafe_node node = {};
	const char *action;
	bool set, persist = false;
	int option;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'p') {
			persist = true;
		} else {
			node.header.flags |= FORKSAFE_SET_DIAGNOSE;
			node.diagnose = parse_switch(optarg);
		}
	}
	action = optind < argc ? argv[optind++] : "get";
	set = !strcmp(action, "set");
	if (!set && strcmp(action, "get") && strcmp(action, "list"))
		usage_error("unknown action \"%s\": choose get, list or set",
			    printable(action).text);
	if (set && optind < argc) {
		node.header.flags |= FORKSAFE_SET_POLICY;
		node.policy = parse_policy(argv[optind++]);
	}
	expect_no_more_arguments(argc, argv);
	if (set && !node.header.flags && !persist)
		usage_error("nothing to set: name a policy (%s), or give --diagnose",
			    POLICY_CHOICES);
	if (!set && (node.header.flags || persist))
		usage_error("%s goes with \"set\"", persist ? "--persist" : "--diagnose");

	if (persist)
		set_and_persist(&node);
	else if (set)
		device_set_node(device_open(), &node);
	else if (!strcmp(action, "get"))
		policy_get();
	else
		policy_list();
	return EXIT_OK;
}

const struct command policy_command = {
	.name = "policy",
	.summary = "show or set the node's policy",
	.help = "usage: fsctl policy get | list\n"
		"       fsctl policy set [NAME] [--diagnose=on|off] [--persist]\n\n"
		"  get   print the node's policy\n"
		"  list  describe the policies\n"
		"  set   change the policy, or whether CMA faults are recorded; needs CAP_SYS_ADMIN.\n"
		"        Running jobs keep the policy that they have.\n\n"
		"  --persist  also save the change in " PERSIST_FILE ", for later\n"
		"             boots. By itself, it saves the present settings.\n",
	.run = policy_main,
};
