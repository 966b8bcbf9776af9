// SPDX-License-Identifier: MIT
/* "fsctl explain FILE...": merging many nodes' records, and the words for each fact. */
#include <sys/mman.h>

#include "support/harness.h"

/* As fsctl 0.1.0 wrote them. They must always open. */
static const char first_release[] =
	"{\"format\":1,\"host\":\"node1\",\"serial\":1,"
	"\"time\":\"2026-12-25T12:22:33.785992Z\",\"event\":\"cma-write\","
	"\"cause\":\"unexplained\",\"errno\":1,\"uid\":65534,\"pid\":187,"
	"\"command\":\"a\\\\x1b[2J\\\\x0a\\\"\\\\x5c\\\\xff\",\"requested_bytes\":8,"
	"\"transferred_bytes\":0}\n"
	"{\"format\":1,\"host\":\"node1\",\"serial\":2,"
	"\"time\":\"2026-12-25T12:22:38.487886Z\",\"event\":\"cma-read\","
	"\"cause\":\"unmapped\",\"errno\":0,\"uid\":65534,\"pid\":188,"
	"\"command\":\"fabric_job\",\"peer_pid\":189,\"peer_command\":\"fabric_job\","
	"\"requested_bytes\":1048576,\"transferred_bytes\":524288,"
	"\"buffer\":{\"side\":\"remote\",\"owner_pid\":189,\"iovec\":0,"
	"\"address\":\"0x40000000\",\"length\":1048576,\"first_bad_address\":\"0x40080000\"}}\n"
	"{\"format\":1,\"host\":\"node1\",\"serial\":3,"
	"\"time\":\"2026-12-25T12:22:38.493927Z\",\"event\":\"cma-read\","
	"\"cause\":\"unmapped\",\"errno\":14,\"uid\":65534,\"pid\":188,"
	"\"command\":\"fabric_job\",\"peer_pid\":189,\"peer_command\":\"fabric_job\","
	"\"requested_bytes\":524288,\"transferred_bytes\":0,\"buffer\":{\"side\":\"remote\","
	"\"owner_pid\":189,\"iovec\":0,\"address\":\"0x40080000\",\"length\":524288,"
	"\"first_bad_address\":\"0x40080000\"}}\n"
	"{\"format\":1,\"host\":\"node1\",\"serial\":4,"
	"\"time\":\"2026-12-25T12:22:42.838491Z\",\"event\":\"cma-read\","
	"\"cause\":\"read-only\",\"errno\":0,\"uid\":65534,\"pid\":190,"
	"\"command\":\"fabric_job\",\"peer_pid\":191,\"peer_command\":\"fabric_job\","
	"\"requested_bytes\":1048576,\"transferred_bytes\":524288,"
	"\"buffer\":{\"side\":\"local\",\"owner_pid\":190,\"iovec\":0,"
	"\"address\":\"0x40000000\",\"length\":1048576,\"first_bad_address\":\"0x40080000\","
	"\"mapping\":{\"start\":\"0x40080000\",\"end\":\"0x40100000\","
	"\"protection\":\"r--p\"}}}\n"
	"{\"format\":1,\"host\":\"node1\",\"serial\":5,"
	"\"time\":\"2026-12-25T12:22:42.845499Z\",\"event\":\"cma-read\","
	"\"cause\":\"read-only\",\"errno\":14,\"uid\":65534,\"pid\":190,"
	"\"command\":\"fabric_job\",\"peer_pid\":191,\"peer_command\":\"fabric_job\","
	"\"requested_bytes\":524288,\"transferred_bytes\":0,\"buffer\":{\"side\":\"local\","
	"\"owner_pid\":190,\"iovec\":0,\"address\":\"0x40080000\",\"length\":524288,"
	"\"first_bad_address\":\"0x40080000\",\"mapping\":{\"start\":\"0x40080000\","
	"\"end\":\"0x40100000\",\"protection\":\"r--p\"}}}\n";

/* A path that commands can read. */
static const char *file_of(const char *contents)
{
	int fd = memfd_create("records", 0);

	require(fd >= 0 && write(fd, contents, strlen(contents)) == (ssize_t)strlen(contents));
	return text("/proc/self/fd/%d", fd);
}

static struct outcome *merge(const char *options, const char *contents)
{
	return shell("fsctl explain %s %s", options, file_of(contents));
}

/* A line of JSON. @more has ' for ", and replaces the fields that it repeats. */
static char *record(const char *host, int second, const char *cause, const char *more)
{
	static int serial;
	char *line, *quote;

	line = text("{'format':1,'host':'%s','serial':%d,'time':'2026-01-02T03:04:%02d.000000Z',"
		    "'event':'cma-read','cause':'%s','errno':14,'uid':%d,'pid':70,'command':'app',"
		    "'requested_bytes':4096,'transferred_bytes':0%s%s}\n",
		    host, ++serial, second, cause, getuid(), *more ? "," : "", more);
	while ((quote = strchr(line, '\'')))
		*quote = '"';
	return line;
}

#define BUFFER(side, more)                                                        \
	"'buffer':{'side':'" side "','iovec':2,'address':'0x7000','length':8192," \
	"'first_bad_address':'0x8000'" more "}"
#define MAPPING(more) ",'mapping':{'start':'0x8000','end':'0x9000','protection':'rw-s'" more "}"
#define HISTORY(action)                                                   \
	",'history':{'action':'" action "','tid':5409,'age_ns':3210000," \
	"'start':'0x8000','end':'0x9000'}"
#define PEER "'peer_pid':30,'peer_command':'root',"

static bool comes_before(const char *whole, const char *first, const char *second)
{
	const char *a = strstr(whole, first), *b = strstr(whole, second);

	return a && b && a < b;
}

TEST(first_release_opens)
{
	struct outcome *merged = merge("", first_release);

	EXPECT_EXIT(0, merged);
	EXPECT_STREQ("", merged->err);
	EXPECT_EQ(3, occurrences(merged->out, "forksafe:"));
	EXPECT_CONTAINS(merged->out, "pid 188 (fabric_job) could not read 1 MiB from pid 189 "
				     "(fabric_job): unmapped\n"
				     "  when:  2026-12-25T12:22:38.487886Z on node1\n");
	EXPECT_CONTAINS(merged->out, "the first bad byte is 0x40080000, after 512 KiB");
	EXPECT_CONTAINS(merged->out, "0x40080000-0x40100000 r--p\n");
	EXPECT_CONTAINS(merged->out, "pid 187 (a\\x1b[2J\\x0a\"\\x5c\\xff) could not write");
	EXPECT_STREQ(shell("sort %s", file_of(first_release))->out,
		     shell("fsctl explain --json %s | sort", file_of(first_release))->out);
}

TEST(collecting_changes_nothing)
{
	static const char *const filters[] = {
		"cat",
		"sed 's/^/ 12: /'",
		"sed 's/^/P1 0: /'",
		"sed 's/^/node1.example: /'",
		"sed 's/$/\\r/'",
		"sed G",
		"sed '1s/^/\\xef\\xbb\\xbf/'",
		"sed p",
		"sed 's/T12\\(:[0-9:.]*\\)Z/ 17\\1000+05:00/'",
		"tac",
		"tr -d '\\n'",
		"sed 's/\":/\": /g; s/,\"/, \"/g; s/^{/{ /'",
		"sed 'a srun: error: node2: task 1: Exited with exit code 1'",
		"sed 'i {\"format\":1,\"host\":\"db\",\"cause\":\"a log of our own\"}'",
		"sed 'i {\"format\": \\x00 and a NUL }'",
		"sed 's/^/progress {50%}... /; s/$/ done/'",
	};
	const char *file = file_of(first_release), *expected = merge("", first_release)->out;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(filters); i++) {
		struct outcome *merged = shell("<%s %s | fsctl explain -", file, filters[i]);

		EXPECT_EXIT(0, merged);
		EXPECT_STREQ(expected, merged->out) TH_LOG("%s", filters[i]);
	}
	EXPECT_STREQ(expected, shell("fsctl explain <(head -2 %1$s) <(tail -4 %1$s)", file)->out);
}

/* "srun --label" breaks lines at 1,024 bytes, and other tasks' lines come between. */
TEST(pieces_from_srun_are_joined)
{
	const char *more = text("'later':'%01500d'," BUFFER("local", ""), 0);
	const char *a = record("a", 1, "unmapped", more), *b = record("b", 2, "read-only", more);
	struct outcome *merged = merge("", text(" 9: %1$.1024s\n10: %2$.1024s\r\n"
						"srun: other output\n10: %4$s 9: %3$s",
						a, b, a + 1024, b + 1024));

	EXPECT_EXIT(0, merged);
	EXPECT_STREQ(merge("", text("%s%s", a, b))->out, merged->out);
	EXPECT_EQ(2, occurrences(merged->out, "the first bad byte"));
	EXPECT_CONTAINS(merge("", text("\n9: %.1024s\n", a))->err, ":2: damaged record: its end");
}

TEST(damage_is_named_and_the_rest_merged)
{
	const char *good = record("good", 1, "unmapped", BUFFER("local", ""));
	const struct {
		const char *line, *reason;
	} cases[] = {
		{ text("%.12s\n", good), "its end is missing" },
		{ text("n1: %.90s\n", good), "its end is missing" },
		{ text("%.90s%s", good, good), "its end is missing" },
		{ text("%.*s%s", (int)strlen(good) - 1, good, good + 1), "a line has the end of" },
		{ good + 20, "" },
		{ strstr(good, "\"iovec\""), "its start is missing" },
		{ "{\"format\":1,\"serial\":1}\n", "it has no \"host\"" },
		{ record("a", 1, "yama", "'format':2"), "it has format 2" },
		{ record("a", 1, "yama", "'pid':'7'"), "its \"pid\" is not valid" },
		{ record("a", 1, "yama", "'pid':4294967296"), "its \"pid\"" },
		{ record("a", 1, "yama", "'uid':-1"), "its \"uid\"" },
		{ record("a", 1, "yama", "'command':'longer than any name'"), "its \"command\"" },
		{ record("a", 1, "yama", "'host':'a\\u0000b'"), "its \"host\"" },
		{ record("a", 1, "yama", "'time':'2026-02-30T00:00:00.000000Z'"), "its \"time\"" },
		{ record("a", 1, "yama", BUFFER("left", "")), "its \"side\"" },
		{ record("a", 1, "yama", BUFFER("local", ",'address':'7'")), "its \"address\"" },
		{ record("a", 1, "yama", text("'labels':{'RANK':'%0283d'}", 0)), "its \"labels\"" },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *file = file_of(text("\n\n%s%s", cases[i].line, good));
		struct outcome *merged = shell("fsctl explain %s", file);

		EXPECT_EXIT(1, merged);
		EXPECT_CONTAINS(merged->err,
				text("forksafe: %s:3: damaged record: %s", file, cases[i].reason));
		EXPECT_EQ(1, occurrences(merged->out, "forksafe:"));
		EXPECT_CONTAINS(merged->out, " on good\n");
	}
}

TEST(unusable_files)
{
	struct outcome *missing = shell("fsctl explain %s /no/such", file_of(first_release));

	EXPECT_EXIT(1, missing);
	EXPECT_CONTAINS(missing->err, "cannot read /no/such: No such file");
	EXPECT_STREQ("", missing->out);
	EXPECT_CONTAINS(shell("fsctl explain /")->err, "Is a directory");
	EXPECT_CONTAINS(merge("", "\xff\xfe{")->err, "UTF-16");
	EXPECT_CONTAINS(merge("", "only other output\n")->err, "no records");
}

/* The clock of the host with the first cause is ahead. */
TEST(first_cause_comes_first)
{
	const char *all = text("%s%s%s%s%s", record("a", 1, "ucx-probe", ""),
			       record("a", 2, "fork-copies", "'event':'stock-fork'"),
			       record("b", 3, "peer-exited", "'errno':3"),
			       record("c", 4, "yama", "'errno':1"),
			       record("d", 5, "no-access", "'event':'crash'"));
	static const char *const order[] = { "no-access", "yama", "peer-exited", "fork-copies",
					     "ucx-probe" };
	const char *const outputs[] = { merge("--all", all)->out, merge("--all --json", all)->out };
	size_t i;

	for (i = 2; i < 2 * ARRAY_SIZE(order); i++)
		EXPECT_TRUE(comes_before(outputs[i % 2], order[i / 2 - 1], order[i / 2]));
	EXPECT_LACKS(merge("", all)->out, "ucx-probe");
}

static const char *in_job(const char *job, int rank)
{
	return text("'pid':%d,'labels':{'SLURM_JOB_ID':'%s','SLURM_STEP_ID':'0',"
		    "'SLURM_PROCID':'%d'}," BUFFER("local", ""), 70 + rank, job, rank);
}

TEST(one_bug_on_many_hosts_is_one_report)
{
	const char *all = record("other", 1, "unmapped", in_job("43", 0)), *report;
	int i;

	for (i = 0; i < 1000; i++)
		all = text("%s%s", record(text("n%d", i), i == 500 ? 2 : 3, "unmapped",
					  in_job("42", i + (i > 1))), all);
	EXPECT_EQ(2, occurrences(merge("", all)->out, "forksafe:"));
	report = merge("--job 42", all)->out;
	EXPECT_EQ(1, occurrences(report, "forksafe:"));
	EXPECT_CONTAINS(report, "forksafe: rank 501 ");
	EXPECT_CONTAINS(report, "1000 ranks (0-1,3-1000) failed");
	EXPECT_CONTAINS(report, "on 1000 hosts: n0, n1, n2, n3, n4, n5, n6, n7, ...\n");
	EXPECT_STREQ(report, merge("--job 42.0", all)->out);
	EXPECT_STREQ("", merge("--job 42.1", all)->out);
	EXPECT_STREQ("", merge("--job 4", all)->out);

	/* With no job in common, an equal pid and address on two hosts is chance. */
	all = text("%s%s", record("a", 1, "unmapped", BUFFER("local", "")),
		   record("b", 1, "unmapped", BUFFER("local", "")));
	EXPECT_EQ(2, occurrences(merge("", all)->out, "forksafe:"));
}

TEST(stock_forks_are_summed_by_program)
{
	const char *small = "'event':'stock-fork','command':'small','hidden_bytes':4096";
	const char *large = "'event':'stock-fork','copied_bytes':1048576";
	const char *report = merge("", text("%s%s%s", record("a", 1, "fork-hides", small),
					    record("a", 2, "fork-copies", large),
					    record("b", 3, "fork-copies", large)))->out;

	EXPECT_EQ(2, occurrences(report, "forksafe:"));
	EXPECT_TRUE(comes_before(report, "in all, 2 MiB copied", "4 KiB missing"));
	EXPECT_CONTAINS(report, text("uid %d\n", getuid()));
}

TEST(a_later_release_passes_through)
{
	const char *line = record("a", 1, "yet-to-come", "'news':[1,{'a':null}]");

	EXPECT_STREQ(line, merge("--json", line)->out);
	EXPECT_CONTAINS(merge("", line)->out, "this fsctl is too old to say");
}

TEST(hostile_text_stays_text)
{
	const char *line = record("h\\u001b[2J\\n", 1, "unmapped",
				  "'command':'\\u009b\xff\x7f',"
				  "'labels':{'FLUX_JOB_ID':'%n\\r\\\\x07'},"
				  BUFFER("local", MAPPING(",'name':'\\u001b]0;x\\nforksafe: no'")));
	const char *const outputs[] = { merge("", line)->out, merge("--json", line)->out };
	const char *byte;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(outputs); i++)
		for (byte = outputs[i]; *byte; byte++)
			ASSERT_TRUE(*byte == '\n' || (*byte >= ' ' && *byte <= '~'));
	EXPECT_CONTAINS(outputs[0], "(\\xc2\\x9b\\xff\\x7f)");
	EXPECT_CONTAINS(outputs[0], "%n\\x0d\\x07 (Flux)");
	EXPECT_LACKS(outputs[0], "\nforksafe:");
	EXPECT_STREQ(outputs[0], merge("", outputs[1])->out);
}

TEST(each_fact_has_its_words)
{
	static const struct {
		const char *cause, *fields, *words;
	} cases[] = {
		{ "unmapped", PEER BUFFER("remote", ""),
		  "source buffer of pid 30 (root), 8 KiB at 0x7000 (remote iovec 2)" },
		{ "unmapped", "'event':'cma-write'," PEER BUFFER("remote", ""),
		  "destination buffer of pid 30" },
		{ "unmapped", "'event':'cma-write'," BUFFER("local", ""),
		  "source buffer of pid 70" },
		{ "unmapped", BUFFER("local", HISTORY("unmap")),
		  "Thread 5409 unmapped it 3.2 ms earlier (0x8000-0x9000)" },
		{ "unmapped", BUFFER("local", HISTORY("remap")), "with mremap() 3.2 ms" },
		{ "unmapped", BUFFER("local", HISTORY("brk")), "shrank the heap" },
		{ "read-only", BUFFER("local", HISTORY("protect")), "changed its protection" },
		{ "fork-hole", BUFFER("local", HISTORY("dontfork")), "had MADV_DONTFORK, 3.2 ms" },
		{ "fork-hole", BUFFER("local", HISTORY("hide")), "under the policy \"hide\"" },
		{ "unmapped", BUFFER("local", ",'below':{'start':'0x1000','end':'0x8000',"
					      "'protection':'rw-p','name':'[heap]'}"),
		  "just past the end of 0x1000-0x8000 rw-p [heap]\n" },
		{ "unmapped", BUFFER("local", ",'above':{'start':'0xa000','end':'0xb000',"
					      "'protection':'r-xp'}"),
		  "8 KiB before 0xa000-0xb000 r-xp\n" },
		{ "truncated-file",
		  BUFFER("local", MAPPING(",'name':'/a','file_size':100,'file_offset':4096")),
		  "the file has 100 bytes, and that byte would be at offset 4096" },
		{ "device-memory", BUFFER("local", MAPPING(",'name':'/dev/a'")), "rw-s /dev/a\n" },
		{ "no-access", BUFFER("local", ",'gpu':'nvidia-uvm'"),
		  "nvidia-uvm mapped, so this may be GPU memory" },
		{ "call-cap", "'errno':0,'transferred_bytes':2147479552",
		  "returned 2147479552 and no error" },
		{ "bad-iovec", "'detail':'too-many'," PEER BUFFER("remote", ""),
		  "it is at 0x8000, and has 8192 entries" },
		{ "bad-iovec", "'detail':'unreadable'," BUFFER("local", ""),
		  "entry 2 is at 0x8000\n" },
		{ "bad-iovec",
		  "'detail':'too-long'," BUFFER("local", ",'length':18446744073709551615"),
		  "has the length -1\n" },
		{ "yama", "'asked_pid':30", "from pid 30: yama\n" },
		{ "yama", "'yama_ptrace_scope':2", "is 2: tracing takes CAP_SYS_PTRACE" },
		{ "peer-exited", "'detail':'no-such-pid'", "why:   no process has that pid" },
		{ "credentials", "'detail':'other-user'", "another user's" },
		{ "unmapped", "'detail':'namesake'", "in one pid namespace" },
		{ "unexplained", "'errno':12", "the error was 12" },
		{ "device-memory", "'event':'crash','signal':7", "crashed with SIGBUS" },
		{ "fork-hole", "'event':'exec','detail':'arguments'", "arguments are in that" },
		{ "fork-corrupts", "'event':'stock-fork','exposed_bytes':2097152",
		  "2 MiB that the parent can lose" },
		{ "call-cap", "'errno':0,'requested_bytes':1048575", " 1.0 MiB " },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *line = record("a", 1, cases[i].cause, cases[i].fields);
		const char *report = merge("", line)->out;

		EXPECT_CONTAINS(report, text(": %s\n", cases[i].cause));
		EXPECT_CONTAINS(report, cases[i].words);
		EXPECT_EQ(!!strstr(cases[i].fields, "'gpu'"), !!strstr(report, "GPU"));
		EXPECT_LACKS(report, "(null)");
	}
}

#define FAR_BUFFER(length, key, start, end)                                                 \
	BUFFER("local", ",'first_bad_address':'0x400000','length':" #length ",'" key "':{" \
			"'start':'" #start "','end':'" #end "','protection':'rw-p','name':'/next'}")

TEST(a_distant_neighbour_is_in_json_only)
{
	static const struct {
		const char *fields;
		bool named;
	} cases[] = {
		{ FAR_BUFFER(8192, "below", 0x1000, 0x300000), true },
		{ FAR_BUFFER(8192, "below", 0x1000, 0x2ff000), false },
		{ FAR_BUFFER(8192, "above", 0x500000, 0x900000), true },
		{ FAR_BUFFER(8192, "above", 0x501000, 0x900000), false },
		{ FAR_BUFFER(4194304, "above", 0x800000, 0x900000), true },
		{ FAR_BUFFER(4194304, "above", 0x801000, 0x900000), false },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *line = record("a", 1, "unmapped", cases[i].fields);
		const char *report = merge("", line)->out;

		EXPECT_CONTAINS(report, "the first bad byte is 0x400000");
		EXPECT_PART(cases[i].named, report, "/next");
		EXPECT_CONTAINS(merge("--json", line)->out, "/next");
	}
}

TEST(a_tag_is_no_distance)
{
	const char *line = record("a", 1, "unmapped",
				  BUFFER("local", ",'first_bad_address':'0x5a00000000400000',"
						  "'below':{'start':'0x1000','end':'0x400000',"
						  "'protection':'rw-p'}"));

	EXPECT_CONTAINS(merge("", line)->out, "it is just past the end of 0x1000-0x400000");
}

TEST_HARNESS_MAIN
