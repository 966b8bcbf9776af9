// SPDX-License-Identifier: MIT
/* The node's settings as module options in modprobe.d. All else in the file stays as it is. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <libkmod.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/module/persist.h"
#include "ctl/module/words.h"
#include "ctl/util/array.h"
#include "ctl/util/error.h"
#include "lib/policy.h"

#define CONTINUATION "\\\n"
/* modprobe splits at these, and the kernel at any white space. */
#define BLANKS " \t"

struct word {
	const char *start;
	size_t length;
	bool open_quote;
};

struct parameter {
	const char *name;
	struct phrase wanted; /* NAME=value, or empty to leave it alone */
	bool found;
};

/* The node's settings, and an entry with no name. */
struct parameters {
	struct parameter list[3];
};

static char target[PATH_MAX], draft[PATH_MAX + sizeof(".XXXXXX")];

static NORETURN void fail_to(const char *action, const char *path)
{
	bool denied = errno == EACCES || errno == EPERM;

	die(denied ? EXIT_DENIED : EXIT_ERROR, "cannot %s %s: %s%s", action, printable(path).text,
	    strerror(errno), denied ? "; run this as root" : "");
}

static struct parameters parameters_of(const struct forksafe_node *node)
{
	struct parameters all = { { { .name = "policy" }, { .name = "diagnose" } } };

	if (node->header.flags & FORKSAFE_SET_POLICY)
		all.list[0].wanted = phrase("policy=%s", policy_name(node->policy));
	if (node->header.flags & FORKSAFE_SET_DIAGNOSE)
		all.list[1].wanted = phrase("diagnose=%s", node->diagnose ? "on" : "off");
	return all;
}

static bool continues(const char *text)
{
	return !strncmp(text, CONTINUATION, strlen(CONTINUATION));
}

static const char *past_continuations(const char *text)
{
	while (continues(text))
		text += strlen(CONTINUATION);
	return text;
}

/* The next byte that modprobe sees: it joins lines, and drops any other backslash. */
static const char *next_seen(const char *text)
{
	text = past_continuations(text);
	return text + (*text == '\\');
}

static const char *past_seen(const char *text, size_t count)
{
	while (count--)
		text = next_seen(text) + 1;
	return text;
}

/* One line as modprobe sees it. The caller frees it. */
static char *unwrap(const char *line, const char **end)
{
	char *seen = NULL;
	size_t length = 0;

	for (line = next_seen(line); *line && *line != '\n'; line = next_seen(line + 1))
		*APPEND(seen, length) = *line;
	*APPEND(seen, length) = '\0';
	*end = line;
	return seen;
}

/* Returns an empty word at the end of the text. */
static struct word word_after(struct word last, const char *separators)
{
	const char *start = last.start + last.length, *end;
	bool quoted = false;

	start += strspn(start, separators);
	for (end = start; *end && (quoted || !strchr(separators, *end)); end++)
		quoted ^= *end == '"';
	return (struct word){ start, end - start, quoted };
}

static bool word_is(struct word word, const char *text)
{
	return word.length == strlen(text) && !memcmp(word.start, text, word.length);
}

/* Returns the parameter that @word sets, if it is one that we are to change. */
static struct parameter *parameter_in(struct word word, struct parameters *all)
{
	const char *equals = memchr(word.start, '=', word.length);
	struct parameter *parameter;

	/* The kernel also takes "NAME=value" in quotes. */
	if (equals) {
		word.start += *word.start == '"';
		word.length = equals - word.start;
	}
	for (parameter = all->list; parameter->name; parameter++)
		if (*parameter->wanted.text && word_is(word, parameter->name))
			return parameter;
	return NULL;
}

/*
 * Returns @word, or all of "NAME = value" if it starts that. The kernel would take those
 * for three parameters, but to whoever wrote them they are one setting.
 */
static struct word whole_setting(struct word word)
{
	struct word last = word, next = word_after(word, WHITE_SPACE);

	if (!memchr(word.start, '=', word.length) && *next.start == '=') {
		last = next;
		next = word_after(last, WHITE_SPACE);
	}
	if (last.length && memchr(last.start, '=', last.length) == last.start + last.length - 1 &&
	    next.length && *next.start != '#' && !memchr(next.start, '=', next.length) &&
	    !word_is(next, "policy") && !word_is(next, "diagnose"))
		last = next;
	return (struct word){ word.start, last.start + last.length - word.start, last.open_quote };
}

/*
 * Returns the end of the line, or NULL if it leaves a quote open, which would swallow
 * the options that follow. A "#" after its start is no comment to modprobe.
 */
static const char *rewrite_line(FILE *to, const char *line, struct parameters *all)
{
	const char *end;
	char *seen = unwrap(line, &end);
	struct word done = { .start = seen }, command = word_after(done, BLANKS);
	struct word word = word_after(command, BLANKS);
	bool is_ours = word_is(command, "options") && word_is(word, "forksafe");

	while (is_ours && word.length && !word.open_quote) {
		struct parameter *parameter;
		const char *start;

		word = word_after(word, WHITE_SPACE);
		parameter = parameter_in(word, all);
		if (!parameter)
			continue;
		word = whole_setting(word);
		start = past_continuations(past_seen(line, word.start - done.start - done.length));
		fprintf(to, "%.*s%s", (int)(start - line), line, parameter->wanted.text);
		line = past_seen(start, word.length);
		done = word;
		parameter->found = true;
	}
	free(seen);
	fprintf(to, "%.*s\n", (int)(end - line), line);
	/* A backslash that ends the file must not draw in a line that is added. */
	if (!*end && end[-1] == '\\')
		fputc('\n', to);
	return is_ours && word.open_quote ? NULL : end;
}

static bool rewrite(FILE *to, const char *text, struct parameters all)
{
	const struct parameter *parameter;

	while (*text) {
		text = rewrite_line(to, text, &all);
		if (!text)
			return false;
		text += *text == '\n';
	}
	for (parameter = all.list; parameter->name; parameter++)
		if (*parameter->wanted.text && !parameter->found)
			fprintf(to, "options forksafe %s\n", parameter->wanted.text);
	return true;
}

/* A new file in /etc hides one of its name in modprobe's other directories, so start from that. */
static FILE *open_present_file(void)
{
	static const char *const prefixes[] = { "/run", "/usr/local/lib", "/usr/lib", "/lib" };
	FILE *file = fopen(target, "re");
	size_t i;

	for (i = 0; !file && errno == ENOENT && i < ARRAY_SIZE(prefixes); i++)
		file = fopen(phrase("%s/modprobe.d/forksafe.conf", prefixes[i]).text, "re");
	return file;
}

static bool has_bare_carriage_return(const char *text)
{
	while ((text = strchr(text, '\r'))) {
		text += strspn(text, "\r" BLANKS);
		if (*text && *text != '\n')
			return true;
	}
	return false;
}

/* Leaves @status alone if there is no file yet. */
static char *read_target(struct stat *status)
{
	FILE *file = open_present_file();
	size_t capacity = 0;
	char *text = NULL;
	ssize_t length;

	if (!file && errno == ENOENT)
		return must(strdup(""));
	if (!file || fstat(fileno(file), status))
		fail_to("read", target);
	/* A link to /dev/null is how a site masks a file. */
	if (!S_ISREG(status->st_mode))
		die(EXIT_ERROR, "%s is not a regular file", PERSIST_FILE);
	length = getdelim(&text, &capacity, '\0', file);
	if (ferror(file))
		fail_to("read", target);
	fclose(file);
	if (length <= 0) {
		free(text);
		return must(strdup(""));
	}
	if (!text[length - 1])
		die(EXIT_ERROR, "%s has NUL bytes: save it as plain ASCII or UTF-8", PERSIST_FILE);
	if (has_bare_carriage_return(text))
		die(EXIT_ERROR, "%s has lines that end in CR alone, which modprobe joins: use LF",
		    PERSIST_FILE);
	return text;
}

/* The lock is held until the exit, so that concurrent commands lose no change. */
static void lock_directory(void)
{
	int fd, tries;

	if (mkdir(PERSIST_DIRECTORY, 0755) && errno != EEXIST)
		fail_to("create", PERSIST_DIRECTORY);
	fd = open(PERSIST_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		fail_to("open", PERSIST_DIRECTORY);
	/* Any user can hold this lock, so never wait for long. NFS has none for a directory. */
	for (tries = 0; flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; tries++) {
		if (tries == 100)
			die(EXIT_ERROR, "another process keeps %s locked: see \"lslocks\"",
			    PERSIST_DIRECTORY);
		usleep(100000);
	}
}

static void remove_draft(void)
{
	unlink(draft);
}

void persist_prepare(const struct forksafe_node *node)
{
	struct stat status = { .st_mode = 0644, .st_uid = -1, .st_gid = -1 };
	FILE *file;
	char *text;
	int fd;

	lock_directory();
	/* If the file is a symbolic link, replace its target and keep the link. */
	if (!realpath(PERSIST_FILE, target)) {
		if (!lstat(PERSIST_FILE, &status))
			fail_to("follow the link", PERSIST_FILE);
		snprintf(target, sizeof(target), "%s", PERSIST_FILE);
	}
	text = read_target(&status);

	/* modprobe reads only the names that end in ".conf". */
	snprintf(draft, sizeof(draft), "%s.XXXXXX", target);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		fail_to("write", target);
	atexit(remove_draft);
	file = must(fdopen(fd, "w"));
	if (!rewrite(file, text, parameters_of(node)))
		die(EXIT_ERROR, "the options in %s leave a quote open: close it", PERSIST_FILE);
	free(text);
	if (fflush(file) || ferror(file) || fchown(fd, status.st_uid, status.st_gid) ||
	    fchmod(fd, status.st_mode & ALLPERMS) || fsync(fd) || fclose(file))
		fail_to("write", target);
}

static struct phrase word_phrase(struct word word)
{
	return printable(phrase("%.*s", (int)word.length, word.start).text);
}

/* modprobe joins all of its files and the kernel's command line, and the last value wins. */
static void check_overrides(const char *options, struct parameters all)
{
	struct word word = { .start = options }, last[ARRAY_SIZE(all.list)] = {};
	struct parameter *parameter;

	while ((word = word_after(word, WHITE_SPACE)).length) {
		parameter = parameter_in(word, &all);
		if (parameter)
			last[parameter - all.list] = whole_setting(word);
	}
	for (parameter = all.list; parameter->name; parameter++) {
		word = last[parameter - all.list];
		if (word.length && !word_is(word, parameter->wanted.text))
			die(EXIT_ERROR,
			    "%s is saved in %s, but the next load will get \"%s\": look for that in modprobe.d and /proc/cmdline",
			    parameter->wanted.text, PERSIST_FILE, word_phrase(word).text);
	}
}

/* Whether the module would take @setting as its writer meant it, if it is one of ours. */
static bool is_valid(struct word setting)
{
	static const char *const switches[] = { "on", "off", "y", "n", "yes", "no",
						"1", "0", "t", "f", "true", "false" };
	struct phrase text = {};
	size_t length = 0, i;

	for (i = 0; i < setting.length && length + 1 < sizeof(text.text); i++)
		if (setting.start[i] != '"')
			text.text[length++] = setting.start[i];
	if (!strcmp(text.text, "policy"))
		return false;
	if (!strncmp(text.text, "policy=", strlen("policy=")))
		return policy_from_name(text.text + strlen("policy="));
	if (strncmp(text.text, "diagnose=", strlen("diagnose=")))
		return true;
	for (i = 0; i < ARRAY_SIZE(switches); i++)
		if (value_is(text.text + strlen("diagnose="), switches[i]))
			return true;
	return false;
}

/* One bad option, in any file, can fail the load and so undo what has been saved. */
static void check_other_options(const char *options)
{
	struct word word = { .start = options };

	while ((word = word_after(word, WHITE_SPACE)).length) {
		struct word setting = whole_setting(word);

		if (setting.length > word.length)
			say("modprobe will split the option \"%s\": take out the spaces around \"=\"",
			    word_phrase(setting).text);
		else if (!is_valid(word))
			say("the module will refuse to load with the option \"%s\": correct it in modprobe.d",
			    word_phrase(word).text);
		word = setting;
	}
}

/* systemd-modules-load obeys a blacklist, although "modprobe forksafe" does not. */
static void check_loading(struct kmod_ctx *context, struct kmod_module *module)
{
	struct kmod_config_iter *blacklist = must(kmod_config_get_blacklists(context));
	const char *command = kmod_module_get_install_commands(module);
	bool blacklisted = false;

	while (kmod_config_iter_next(blacklist))
		blacklisted |= !strcmp(kmod_config_iter_get_key(blacklist), "forksafe");
	kmod_config_iter_free_iter(blacklist);
	if (blacklisted)
		say("the module will not be loaded at boot: remove \"blacklist forksafe\" from modprobe.d, or modprobe.blacklist from the kernel's command line");
	if (command)
		say("modprobe will run \"%s\" in place of loading the module: see \"install forksafe\" in modprobe.d",
		    printable(command).text);
}

/* Asks libkmod, which modprobe uses, what the next load will really do. */
static void check_next_load(const struct forksafe_node *node)
{
	struct kmod_ctx *context = must(kmod_new(NULL, NULL));
	struct kmod_module *module;
	const char *options;

	if (kmod_module_new_from_name(context, "forksafe", &module))
		must(NULL);
	options = kmod_module_get_options(module) ?: "";
	check_loading(context, module);
	check_other_options(options);
	check_overrides(options, parameters_of(node));
	kmod_module_unref(module);
	kmod_unref(context);
}

void persist_commit(const struct forksafe_node *node)
{
	int directory;

	if (rename(draft, target))
		fail_to("replace", target);
	directory = open(dirname(target), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0 || fsync(directory))
		fail_to("flush", target);
	close(directory);
	check_next_load(node);
}
