// SPDX-License-Identifier: MIT
#include "file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cover.h"

#define MAX_WINDOW_BYTES ((size_t)1 << 20)
/* Flags that matter only while opening. */
#define OPENING_FLAGS (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)

struct file *file_new(const struct node *node, int flags)
{
	struct file *file = malloc(sizeof(*file));

	if (file)
		*file = (struct file){
			.references = 1,
			.node = *node,
			.flags = flags & ~OPENING_FLAGS,
			.lock = PTHREAD_MUTEX_INITIALIZER,
			.position = &file->own_position,
		};
	return file;
}

void file_put(struct file *file)
{
	if (!file || --file->references)
		return;
	if (file->position != &file->own_position)
		munmap(file->position, sizeof(*file->position));
	free(file->windows[0].bytes);
	free(file->windows[1].bytes);
	free(file);
}

void file_share_position(struct file *file)
{
	_Atomic uint64_t *shared;

	if (file->position != &file->own_position)
		return;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		return;
	*shared = file->own_position;
	file->position = shared;
}

/* The library reads and verifies whole pieces, so small reads would fetch each many times. */
static bool needs_window(const struct file *file, size_t length)
{
	return length < file->node.bytes && length < MAX_WINDOW_BYTES / 2;
}

static void swap_windows(struct file *file)
{
	struct window first = file->windows[0];

	file->windows[0] = file->windows[1];
	file->windows[1] = first;
}

static uint64_t end_of(const struct window *window)
{
	return window->start + window->length;
}

/* A window doubles for as long as the reads follow on from it, and stops short of the other. */
static int move_window(struct file *file, size_t length, uint64_t offset)
{
	struct window *window = &file->windows[0], *other = &file->windows[1];
	uint64_t start = offset - offset % DLFS_VERIFIED_BYTES;
	size_t bytes = roundup(offset - start + length, DLFS_VERIFIED_BYTES);
	ssize_t done;

	if (offset != end_of(window))
		swap_windows(file);
	if (offset == end_of(window))
		bytes = MAX(bytes, MIN(2 * window->length, MAX_WINDOW_BYTES));
	bytes = MIN(bytes, (other->start > start ? other->start : file->node.bytes) - start);
	if (bytes > window->length) {
		free(window->bytes);
		window->bytes = malloc(bytes);
	}
	done = window->bytes ? node_read(&file->node, window->bytes, bytes, start) : -ENOMEM;
	window->start = start;
	window->length = (size_t)MAX(done, 0);
	return (int)MIN(done, 0);
}

/* Copies as much of the range's start as one window has. */
static size_t read_window(struct file *file, char *out, size_t length, uint64_t offset)
{
	const struct window *window = &file->windows[0], *other = &file->windows[1];

	if (offset - other->start < other->length)
		swap_windows(file);
	if (offset - window->start >= window->length)
		return 0;
	length = MIN(length, end_of(window) - offset);
	memcpy(out, window->bytes + (offset - window->start), length);
	return length;
}

/* Called with the lock held, which it drops for a direct read so that threads overlap. */
static ssize_t read_range(struct file *file, char *out, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		size_t left = length - done;
		ssize_t step = (ssize_t)read_window(file, out + done, left, offset + done);

		if (!step && needs_window(file, left)) {
			step = move_window(file, left, offset + done);
		} else if (!step) {
			pthread_mutex_unlock(&file->lock);
			step = node_read(&file->node, out + done, left, offset + done);
			pthread_mutex_lock(&file->lock);
		}
		if (step < 0)
			return step;
		done += (size_t)step;
	}
	return (ssize_t)length;
}

static size_t clip(const struct file *file, size_t length, uint64_t offset)
{
	return offset < file->node.bytes ? MIN(length, file->node.bytes - offset) : 0;
}

/* A read claims its range first, since other threads and processes may share the position. */
static ssize_t read_at_position(struct file *file, char *out, size_t wanted)
{
	uint64_t start = *file->position, end;
	ssize_t done;

	do {
		if (start == POSITION_LOST)
			return -ESTALE;
		end = start + clip(file, wanted, start);
	} while (!atomic_compare_exchange_weak(file->position, &start, end));
	done = read_range(file, out, end - start, start);
	if (done < 0)
		atomic_compare_exchange_strong(file->position, &end, start);
	return done;
}

ssize_t file_read(struct file *file, void *buffer, size_t length, off_t offset)
{
	ssize_t done;

	if (file->flags & O_PATH)
		return -EBADF;
	if (file->node.is_folder)
		return -EISDIR;
	if (!buffer)
		return length ? -EFAULT : 0;
	pthread_mutex_lock(&file->lock);
	if (offset == AT_POSITION)
		done = read_at_position(file, buffer, length);
	else
		done = read_range(file, buffer, clip(file, length, offset), offset);
	pthread_mutex_unlock(&file->lock);
	return done;
}

static off_t seek_target(const struct file *file, uint64_t position, off_t offset, int whence)
{
	off_t size = (off_t)file->node.bytes, base = whence == SEEK_END ? size : 0;

	if (whence == SEEK_DATA || whence == SEEK_HOLE) {
		if (offset < 0 || offset >= size)
			return -ENXIO;
		return whence == SEEK_DATA ? offset : size;
	}
	if (whence == SEEK_CUR && position == POSITION_LOST)
		return -ESTALE;
	if (whence == SEEK_CUR)
		base = (off_t)position;
	else if (whence != SEEK_SET && whence != SEEK_END)
		return -EINVAL;
	return __builtin_add_overflow(base, offset, &offset) || offset < 0 ? -EINVAL : offset;
}

off_t file_seek(struct file *file, off_t offset, int whence)
{
	uint64_t position = *file->position;
	off_t target;

	if (file->flags & O_PATH)
		return -EBADF;
	do
		target = seek_target(file, position, offset, whence);
	while (target >= 0 && !atomic_compare_exchange_weak(file->position, &position, target));
	return target;
}
