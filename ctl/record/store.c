// SPDX-License-Identifier: MIT
/*
 * Saved records, in a directory for each user. All of it stays root's, and an ACL lets
 * the user read. An owner could plant links there, or write until the disk is full.
 *
 * Many nodes may share the directory, and they take no lock. Each prunes after its own
 * file is in place, so the last one to finish leaves the directory within its bound.
 */
#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "ctl/record/store.h"
#include "ctl/util/array.h"
#include "ctl/util/phrase.h"

#define BYTES_PER_USER (64L << 20)
/* A small file counts as this much, which also bounds the number of files. */
#define MIN_CHARGE (16L << 10)
#define SUFFIX ".jsonl"

struct saved_file {
	char *name;
	struct timespec time;
	off_t charge;
};

static NORETURN void fail_to(const char *action, const char *path)
{
	die(EXIT_ERROR, "cannot %s %s: %s", action, printable(path).text, strerror(errno));
}

/* Makes it if need be. @path is for messages. */
static int open_directory(int parent, const char *name, mode_t mode, int flags, const char *path)
{
	struct stat status;
	int fd;

	if (mkdirat(parent, name, mode) && errno != EEXIST)
		fail_to("create", path);
	fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
	if (fd < 0 || fstat(fd, &status))
		fail_to("open", path);
	if (status.st_uid || status.st_mode & 0022)
		die(EXIT_ERROR, "%s must belong to root, and be writable by no one else",
		    printable(path).text);
	return fd;
}

static struct posix_acl_xattr_entry acl_entry(__u16 tag, __u16 permissions, __u32 id)
{
	return (struct posix_acl_xattr_entry){ htole16(tag), htole16(permissions), htole32(id) };
}

/* Replaces the whole ACL, so that no entry is inherited from above. Returns 0 or -1. */
static int share_with(int fd, uid_t uid, __u16 permissions)
{
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} acl = {
		{ htole32(POSIX_ACL_XATTR_VERSION) },
		{ acl_entry(ACL_USER_OBJ, permissions | ACL_WRITE, ACL_UNDEFINED_ID),
		  acl_entry(ACL_USER, permissions, uid),
		  acl_entry(ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID),
		  acl_entry(ACL_MASK, permissions, ACL_UNDEFINED_ID),
		  acl_entry(ACL_OTHER, 0, ACL_UNDEFINED_ID) },
	};

	return fsetxattr(fd, "system.posix_acl_access", &acl, sizeof(acl), 0);
}

/* Readers never see half a file. Returns 0, or the errno if only root can read it. */
static int write_file(int directory, uid_t uid, const char *name, const char *text, size_t length,
		      const char *path)
{
	struct phrase draft;
	int fd, unshared, error;
	__u64 unique;
	FILE *file;

	if (getrandom(&unique, sizeof(unique), 0) < 0)
		fail_to("name a file in", path);
	draft = phrase(".%llx" SUFFIX, unique);
	fd = openat(directory, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		fail_to("write in", path);
	unshared = share_with(fd, uid, ACL_READ) ? errno : 0;
	file = must(fdopen(fd, "w"));
	if (fwrite(text, 1, length, file) == length && !fflush(file) && !fsync(fd) &&
	    !fclose(file) && !renameat(directory, draft.text, directory, name))
		return unshared;

	error = errno;
	unlinkat(directory, draft.text, 0);
	errno = error;
	fail_to("write in", path);
}

static int newest_first(const void *first, const void *second)
{
	const struct saved_file *a = first, *b = second;

	if (a->time.tv_sec != b->time.tv_sec)
		return a->time.tv_sec > b->time.tv_sec ? -1 : 1;
	return (int)(b->time.tv_nsec - a->time.tv_nsec) ?: strcmp(a->name, b->name);
}

/* Drafts count too, so those of a killed command go in their turn. Closes @directory. */
static void prune(int directory, const char *path)
{
	DIR *listing = must(fdopendir(directory));
	struct saved_file *files = NULL;
	const struct dirent *entry;
	size_t count = 0, i;
	struct stat status;
	off_t total = 0;

	while ((entry = readdir(listing)))
		if (strstr(entry->d_name, SUFFIX) &&
		    !fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(status.st_mode))
			*APPEND(files, count) = (struct saved_file){
				must(strdup(entry->d_name)), status.st_mtim,
				MAX(status.st_size, MIN_CHARGE)
			};
	if (count)
		qsort(files, count, sizeof(*files), newest_first);
	for (i = 0; i < count; i++) {
		total += files[i].charge;
		if (total > BYTES_PER_USER && unlinkat(directory, files[i].name, 0) &&
		    errno != ENOENT)
			fail_to("remove old records from", path);
		free(files[i].name);
	}
	free(files);
	closedir(listing);
}

void store_save(const char *directory, uid_t uid, const char *name, const char *text, size_t length)
{
	struct phrase path = phrase("%s/%u", directory, uid);
	int top, own, unshared;

	/* Users must be able to reach their own directory, whatever umask we were given. */
	umask(022);
	top = open_directory(AT_FDCWD, directory, 0755, 0, directory);
	own = open_directory(top, phrase("%u", uid).text, 0700, O_NOFOLLOW, path.text);
	close(top);

	unshared = write_file(own, uid, phrase("%s" SUFFIX, name).text, text, length, path.text);
	if (share_with(own, uid, ACL_READ | ACL_EXECUTE))
		unshared = errno;
	prune(own, path.text);
	if (unshared)
		die(EXIT_ERROR, "only root can read what is saved in %s: cannot set a POSIX ACL: %s",
		    printable(path.text).text, strerror(unshared));
}
