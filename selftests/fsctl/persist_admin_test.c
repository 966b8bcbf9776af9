// SPDX-License-Identifier: MIT
/* The node's settings in modprobe.d, written by fsctl or by hand, across real reloads. */
#include "support/harness.h"

#define DIRECTORY "/etc/modprobe.d"
#define CONF DIRECTORY "/forksafe.conf"
#define OTHER_CONF DIRECTORY "/zz-forksafe-test.conf"
#define UNLOAD "for i in $(seq 100); do rmmod forksafe 2>/dev/null && break; sleep .2; done; " \
	       "[ ! -e /sys/module/forksafe ]"
#define SETTINGS "cd /sys/module/forksafe/parameters && echo $(<policy) $(<diagnose)"

FIXTURE(persist) {
	bool runs;
};

FIXTURE_SETUP(persist)
{
	if (!is_disposable())
		SKIP(return, NOT_DISPOSABLE);
	self->runs = true;
}

FIXTURE_TEARDOWN_PARENT(persist)
{
	if (self->runs)
		EXPECT_EXIT(0, shell("rm -f " CONF " " OTHER_CONF " && modprobe forksafe &&"
				     "fsctl policy set observe --diagnose=on"));
}

static void write_file(const char *path, const char *contents)
{
	FILE *file;

	shell("mkdir -p " DIRECTORY);
	file = fopen(path, "w");
	require(file && fputs(contents, file) >= 0 && !fclose(file));
}

static const char *after_reload(void)
{
	return shell(UNLOAD " && modprobe forksafe && " SETTINGS)->out;
}

TEST_F(persist, survives_a_reload)
{
	EXPECT_EXIT(0, shell("fsctl policy set hide"));
	EXPECT_STREQ("observe Y\n", after_reload());

	EXPECT_EXIT(0, shell("umask 077; fsctl policy set $' Share\\r' --persist"));
	EXPECT_STREQ("share Y\n", shell(SETTINGS)->out);
	EXPECT_EXIT(0, shell("fsctl policy set --persist --diagnose=$'\\tOFF \\r'"));
	EXPECT_STREQ("share N\n", after_reload());
	EXPECT_STREQ("644\n", shell("stat -c %%a " CONF)->out);

	EXPECT_EXIT(0, shell("fsctl policy set copy --diagnose=on && fsctl policy set --persist"));
	EXPECT_STREQ("copy Y\n", after_reload());
}

TEST_F(persist, needs_no_module)
{
	struct outcome *set = shell(UNLOAD " && fsctl policy set hide --persist");

	EXPECT_EXIT(0, set);
	EXPECT_CONTAINS(set->err, "next load");
	EXPECT_STREQ("hide Y\n", shell("modprobe forksafe && " SETTINGS)->out);
}

TEST_F(persist, keeps_all_else)
{
	static const char *const files[][2] = {
		{ "", "options forksafe policy=copy\n" },
		{ "# options forksafe policy=off\noptions other policy=off",
		  "# options forksafe policy=off\noptions other policy=off\n"
		  "options forksafe policy=copy\n" },
		{ "softdep forksafe pre: ib_core\r\n"
		  "options\tforksafe policy=\" Off \"  diagnose=1\r\n",
		  "softdep forksafe pre: ib_core\r\n"
		  "options\tforksafe policy=copy  diagnose=1\r\n" },
		{ "options forksafe policy=off \\\n\tpolicy=typo\n\noptions forksafe policy\n",
		  "options forksafe policy=copy \\\n\tpolicy=copy\n\n"
		  "options forksafe policy=copy\n" },
		{ "options forksafe diagnose \\\n",
		  "options forksafe diagnose \\\n\noptions forksafe policy=copy\n" },
		{ "options forksafe pol\\\nicy=sh\\\nare \"policy=off\"\n",
		  "options forksafe policy=copy policy=copy\n" },
		{ "options forksafe policy = hide diagnose=on\n",
		  "options forksafe policy=copy diagnose=on\n" },
		{ "# no line break \\", "# no line break \\\n\noptions forksafe policy=copy\n" },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(files); i++) {
		write_file(CONF, files[i][0]);
		EXPECT_EXIT(0, shell("fsctl policy set copy --persist"));
		EXPECT_STREQ(files[i][1], shell("cat " CONF)->out);
		EXPECT_STREQ("copy Y\n", after_reload());
	}
}

TEST_F(persist, replaces_the_file_behind_a_link)
{
	write_file("/tmp/site.conf", "options forksafe policy=off\n");
	EXPECT_STREQ("options forksafe policy=off\noptions forksafe policy=copy\n640 7\n",
		     shell("cd /tmp; chmod 640 site.conf; chgrp 7 site.conf; ln -s $PWD/site.conf "
			   CONF "; exec <site.conf; fsctl policy set copy --persist &&"
			   "cat - site.conf && stat -c '%%a %%g' site.conf; rm site.conf")->out);
}

TEST_F(persist, keeps_a_link_that_leads_nowhere)
{
	struct outcome *set = shell("ln -s /unmounted/site.conf " CONF
				    " && fsctl policy set copy --persist");

	EXPECT_EXIT(1, set);
	EXPECT_CONTAINS(set->err, "follow the link " CONF ": No such file");
	EXPECT_EXIT(0, shell("test -L " CONF));
}

TEST_F(persist, takes_over_the_file_that_it_hides)
{
	EXPECT_EXIT(0, shell("mkdir -p /run/modprobe.d && cd /run/modprobe.d &&"
			     "echo options forksafe diagnose=off >forksafe.conf &&"
			     "fsctl policy set copy --persist && rm forksafe.conf"));
	EXPECT_STREQ("copy N\n", after_reload());
}

TEST_F(persist, commands_at_once_lose_nothing)
{
	EXPECT_EXIT(0, shell("for round in 1 2 3 4 5; do rm -f " CONF ";"
			     "fsctl policy set copy --persist & fsctl policy set --diagnose=off --persist;"
			     "wait; [ $(wc -l <" CONF ") = 2 ] || exit; done"));
}

TEST_F(persist, a_failure_changes_nothing)
{
	static const struct {
		const char *command, *message;
		int code;
	} failures[] = {
		{ "fsctl policy set shared", "\"shared\": choose off, observe, copy,", 2 },
		{ "fsctl policy set copy --diagnose=no!", "on or off, not \"no!\"", 2 },
		{ "fsctl policy get", "goes with \"set\"", 2 },
		{ "setpriv --reuid=1001 fsctl policy set copy", "run this as root", 4 },
		{ "setpriv --bounding-set=-sys_admin fsctl policy set copy", "CAP_SYS_ADMIN", 4 },
		{ "set -o pipefail; trap '' XFSZ; full() { (ulimit -f 0; \"$@\") 2>&1 | cat >&2; };"
		  "full fsctl policy set copy", "File too large", 1 },
	};
	const char *state = "ls " DIRECTORY "; cat " CONF ";" SETTINGS, *before;
	size_t i;

	write_file(CONF, "options forksafe policy=hide\n");
	before = shell("%s", state)->out;
	for (i = 0; i < ARRAY_SIZE(failures); i++) {
		struct outcome *set = shell("%s --persist", failures[i].command);

		EXPECT_EXIT(failures[i].code, set);
		EXPECT_CONTAINS(set->err, failures[i].message);
		EXPECT_STREQ(before, shell("%s", state)->out);
	}
}

TEST_F(persist, leaves_a_masked_or_binary_file_alone)
{
	EXPECT_CONTAINS(shell("printf 'o\\0p\\0' >" CONF "; fsctl policy set copy --persist")->err,
			"NUL bytes");
	write_file(CONF, "options forksafe diagnose=\"on\n");
	EXPECT_CONTAINS(shell("fsctl policy set copy --persist")->err, "leave a quote open");
	EXPECT_CONTAINS(shell("ln -sf /dev/null " CONF "; fsctl policy set copy --persist")->err,
			"not a regular file");
	EXPECT_STREQ("observe Y\n", shell(SETTINGS)->out);
}

TEST_F(persist, names_an_override)
{
	struct outcome *set;

	write_file(OTHER_CONF, "options forksafe policy=hide\n");
	set = shell("fsctl policy set copy --persist");
	EXPECT_EXIT(1, set);
	EXPECT_CONTAINS(set->err, "will get \"policy=hide\"");
	EXPECT_STREQ("hide Y\n", after_reload());
}

TEST_F(persist, values_written_by_hand)
{
	write_file(CONF, "options forksafe policy=SHARE diagnose=Off\r\n");
	EXPECT_STREQ("share N\n", after_reload());
	write_file(CONF, "options  forksafe\tpolicy=\" Copy\t\"  diagnose=\" FALSE \"\t\n");
	EXPECT_STREQ("copy N\n", after_reload());

	write_file(CONF, "options forksafe policy=shared\n");
	EXPECT_STREQ("", after_reload());
	EXPECT_CONTAINS(shell("dmesg | tail")->out,
			"unknown policy \"shared\": choose off, observe, copy, share or hide");
	write_file(CONF, "options forksafe diagnose=normal\n");
	EXPECT_CONTAINS(shell("modprobe forksafe || dmesg | tail")->out,
			"diagnose \"normal\": choose on or off");
	write_file(CONF, "options forksafe policy=\033[2J\x9b\n");
	EXPECT_CONTAINS(shell("modprobe forksafe || dmesg | tail")->out,
			"unknown policy \"\\e[2J\\233\"");
}

TEST_HARNESS_MAIN
