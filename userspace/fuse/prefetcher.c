// SPDX-License-Identifier: MIT
#include "prefetcher.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "fit.h"
#include "old_libc.h"

#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
/* One piece of advice reads no more than the kernel's read-ahead window. */
#define ADVICE_BYTES (128 << 10)

/* A range of a folder's positions, or of a file's bytes. */
struct task {
	uint64_t inode;
	int64_t start;
	int64_t count;
	char path[PATH_MAX];
};

static const char *mount_folder;
static pid_t process;
static int channel = -1;

/* The steps are aligned, so that no two requests share a verified piece. */
static void advise(int fd, int64_t offset, int64_t length)
{
	for (int64_t end = offset + length, next; offset < end; offset = next) {
		next = MIN(roundup(offset + 1, ADVICE_BYTES), end);
		posix_fadvise(fd, offset, next - offset, POSIX_FADV_WILLNEED);
	}
}

static void advise_if_small(int folder, const char *name)
{
	int fd = openat(folder, name, OPEN_FLAGS);
	struct stat status;

	if (fd < 0)
		return;
	if (fstat(fd, &status) == 0 && status.st_size <= SMALL_FILE_BYTES)
		advise(fd, 0, status.st_size);
	close(fd);
}

static int64_t advise_files(const struct task *task)
{
	int64_t left = task->count, position = -1;
	DIR *folder = opendir(task->path);
	const struct dirent *entry;

	if (!folder)
		return -1;
	seekdir(folder, task->start);
	/* Folders come last. */
	while (position < 0 && (entry = readdir(folder)) && entry->d_type == DT_REG) {
		advise_if_small(dirfd(folder), entry->d_name);
		if (!--left)
			position = entry->d_off;
	}
	closedir(folder);
	return position;
}

static int64_t do_task(const struct task *task)
{
	struct stat status;
	int fd;

	/* The path leads elsewhere if the mount was moved or covered. */
	if (lstat(task->path, &status) || status.st_ino != task->inode)
		return -1;
	if (S_ISDIR(status.st_mode))
		return advise_files(task);
	fd = open(task->path, OPEN_FLAGS);
	if (fd >= 0) {
		advise(fd, task->start, task->count);
		close(fd);
	}
	return -1;
}

/* It ends when the server does. It keeps no terminal, folder or pipe of the server's caller. */
static _Noreturn void do_tasks(int server)
{
	struct task task;

	if (setsid() < 0 || chdir("/") || dup2(server, STDIN_FILENO) < 0)
		_exit(EXIT_FAILURE);
	closefrom(STDIN_FILENO + 1);
	while (recv(STDIN_FILENO, &task, sizeof(task), 0) == sizeof(task)) {
		int64_t position = do_task(&task);

		send(STDIN_FILENO, &position, sizeof(position), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

void prefetcher_start(const char *mount_point)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return;
	process = fork();
	if (!process)
		do_tasks(ends[1]);
	close(ends[1]);
	mount_folder = mount_point;
	channel = ends[0];
}

pid_t prefetcher_pid(void)
{
	return process;
}

static int64_t ask(const char *path, uint64_t inode, int64_t start, int64_t count)
{
	struct task task = { inode, start, count, "" };
	int64_t position;

	if (channel < 0 ||
	    snprintf(task.path, sizeof(task.path), "%s/%s", mount_folder, path) >= PATH_MAX ||
	    send(channel, &task, sizeof(task), MSG_NOSIGNAL) < 0 ||
	    recv(channel, &position, sizeof(position), 0) <= 0)
		return -1;
	return position;
}

int64_t prefetch_files(const char *path, uint64_t inode, int64_t position, int64_t count)
{
	return ask(path, inode, position, count);
}

void prefetch_range(const char *path, uint64_t inode, int64_t offset, int64_t length)
{
	ask(path, inode, offset, length);
}
