/* SPDX-License-Identifier: MIT */
/* An open file or folder of a volume: what the kernel calls an open file description. */
#ifndef PRELOAD_FILE_H
#define PRELOAD_FILE_H

#include "copy.h"
#include "mounts.h"

/* For file_read(): at the file's position, which then moves on. */
#define AT_POSITION (-1)
/* Another process has taken over reading, so only an absolute seek tells where we are. */
#define POSITION_LOST UINT64_MAX

/* The part of a file that was read ahead to serve small reads. */
struct window {
	char *bytes;
	uint64_t start;
	size_t length;
};

struct file {
	atomic_uint references;
	struct node node;
	atomic_int flags; /* as F_GETFL gives them */
	/* If not 0, the descriptors lead to a copy with this inode, and the kernel serves them. */
	ino_t copy_inode;
	dev_t copy_device;
	pthread_mutex_t lock;	    /* for the position and the windows */
	_Atomic uint64_t *position; /* `own_position`, or a page that is shared with forks */
	_Atomic uint64_t own_position;
	/* The last one used is first. Two, since zip, Parquet and others are read at both ends. */
	struct window windows[2];
};

struct file *file_new(const struct node *node, int flags);
void file_put(struct file *file);

/* Call these under a guard. They return negative errno values. */
ssize_t file_read(struct file *file, void *buffer, size_t length, off_t offset);
off_t file_seek(struct file *file, off_t offset, int whence);
void file_share_position(struct file *file);

#endif
