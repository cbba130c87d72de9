// SPDX-License-Identifier: MIT
/* Stands between the library and pread(), so that a test can give an image file a fault. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILES 64

/* capi.py lists these in the same order. */
enum fault {
	FAULT_NONE,
	FAULT_ERROR,	   /* reads fail with errno `value` */
	FAULT_SILENCE,	   /* reads hang until the fault ends, then write rubbish */
	FAULT_SHORT,	   /* reads give `value` bytes at most */
	FAULT_INTERRUPTED, /* every third read fails with errno `value` */
	FAULT_SLOW,	   /* reads take `value` microseconds longer */
	FAULT_BLOCKS,	   /* reads must be aligned to `value` bytes */
	FAULT_NO_DIRECT,
};

static struct file {
	atomic_ulong inode;
	atomic_int fault;
	atomic_uint value;
	atomic_uint reads;
} files[MAX_FILES];
static atomic_int hanging_reads;

int faults_set(const char *path, int fault, unsigned int value);
void faults_clear(void);
ssize_t __real_pread64(int fd, void *buffer, size_t length, off_t offset);
ssize_t __wrap_pread64(int fd, void *buffer, size_t length, off_t offset);
int __real_fcntl64(int fd, int command, ...);
int __wrap_fcntl64(int fd, int command, ...);

static struct file *file_with(unsigned long inode)
{
	for (size_t i = 0; i < MAX_FILES; i++)
		if (files[i].inode == inode)
			return &files[i];
	return NULL;
}

static struct file *file_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? NULL : file_with(status.st_ino);
}

int faults_set(const char *path, int fault, unsigned int value)
{
	struct stat status;
	struct file *file;

	if (stat(path, &status))
		return -1;
	file = file_with(status.st_ino);
	if (!file)
		file = file_with(0);
	if (!file)
		return -1;
	file->value = value;
	file->fault = fault;
	file->inode = status.st_ino;
	return 0;
}

/* Returns once the reads that hung have written their rubbish. */
void faults_clear(void)
{
	for (size_t i = 0; i < MAX_FILES; i++) {
		files[i].fault = FAULT_NONE;
		files[i].inode = 0;
	}
	while (hanging_reads)
		usleep(1000);
}

static ssize_t fail(unsigned int code)
{
	errno = (int)code;
	return -1;
}

static ssize_t hang(const struct file *file, void *buffer, size_t length)
{
	hanging_reads++;
	while (file->fault == FAULT_SILENCE)
		usleep(5000);
	memset(buffer, 0xdb, length);
	hanging_reads--;
	return fail(EIO);
}

ssize_t __wrap_pread64(int fd, void *buffer, size_t length, off_t offset)
{
	struct file *file = file_of(fd);
	int fault = file ? file->fault : FAULT_NONE;
	unsigned int value = file ? file->value : 0;

	if (fault == FAULT_ERROR || (fault == FAULT_INTERRUPTED && ++file->reads % 3 == 0))
		return fail(value);
	if (fault == FAULT_SILENCE)
		return hang(file, buffer, length);
	if (fault == FAULT_BLOCKS && ((uintptr_t)buffer | length | (size_t)offset) & (value - 1))
		return fail(EINVAL);
	if (fault == FAULT_SLOW)
		usleep(value);
	if (fault == FAULT_SHORT && length > value)
		length = value;
	return __real_pread64(fd, buffer, length, offset);
}

int __wrap_fcntl64(int fd, int command, ...)
{
	const struct file *file = file_of(fd);
	va_list arguments;
	long argument;

	va_start(arguments, command);
	argument = va_arg(arguments, long);
	va_end(arguments);
	if (file && file->fault == FAULT_NO_DIRECT && command == F_SETFL && (argument & O_DIRECT))
		return (int)fail(EINVAL);
	return __real_fcntl64(fd, command, argument);
}
