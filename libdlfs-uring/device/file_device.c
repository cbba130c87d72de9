// SPDX-License-Identifier: MIT
/* Members that are image files or block devices. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend.h"
#include "block_devices.h"
#include "dlfs.h"
#include "memory.h"
#include "process.h"

/* Asks by reading, since file systems report their O_DIRECT rules only from Linux 6.1 on. */
static uint32_t probe_alignment(int fd)
{
	char *block = dlfs_map_for_device(DLFS_BLOCK_BYTES);
	uint32_t alignment = 0;

	if (!block)
		return 0;
	if (dlfs_pread_all(fd, block + DLFS_SECTOR_BYTES, DLFS_SECTOR_BYTES, DLFS_SECTOR_BYTES) !=
	    -EINVAL)
		alignment = DLFS_SECTOR_BYTES;
	else if (dlfs_pread_all(fd, block, DLFS_BLOCK_BYTES, 0) != -EINVAL)
		alignment = DLFS_BLOCK_BYTES;
	munmap(block, DLFS_BLOCK_BYTES);
	return alignment;
}

uint32_t dlfs_try_direct_io(int fd)
{
	int flags = fcntl(fd, F_GETFL) & ~O_DIRECT;
	uint32_t alignment = fcntl(fd, F_SETFL, flags | O_DIRECT) ? 0 : probe_alignment(fd);

	if (!alignment)
		fcntl(fd, F_SETFL, flags);
	return alignment;
}

/* O_DIRECT belongs to the open file, so the page cache needs a second one. */
static void open_page_cache(const char *path, struct dlfs_device *device)
{
	int fd = device->fd;

	if (device->is_direct) {
		do
			fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
		while (dlfs_make_room_for_descriptors(fd));
		if (fd < 0)
			return;
		fcntl(fd, F_SETFL, 0);
		posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
		fd = dlfs_descriptor_keep(fd);
	}
	device->buffered_fd = fd;
	device->has_page_cache = true;
}

static int describe(const char *path, struct dlfs_device *device)
{
	struct stat status;
	off_t bytes;

	if (fstat(device->fd, &status))
		return dlfs_fail(errno, "%s: %m", path);
	if (S_ISDIR(status.st_mode))
		return dlfs_fail(
			EISDIR,
			"%s: a folder, but not the root of a DLFS mount; mkfs.dlfs packs a folder into a volume",
			path);
	if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
		return dlfs_fail(EINVAL, "%s: neither an image file nor a block device", path);
	bytes = lseek(device->fd, 0, SEEK_END);
	if (bytes < 0 || fcntl(device->fd, F_SETFL, 0))
		return dlfs_fail(errno, "%s: %m", path);
	device->bytes = (uint64_t)bytes;
	device->is_block_device = S_ISBLK(status.st_mode);
	device->is_local = !device->is_block_device || !dlfs_is_on_fabric(status.st_rdev);
	snprintf(device->name, sizeof(device->name), "%s", path);
	return 0;
}

int dlfs_file_device_open(const char *path, uint32_t flags, struct dlfs_device *device)
{
	int error;

	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	do
		device->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	while (dlfs_make_room_for_descriptors(device->fd));
	device->fd = dlfs_descriptor_keep(device->fd);
	if (device->fd < 0)
		return dlfs_fail(errno, "%s: %m", path);
	error = describe(path, device);
	if (error) {
		close(device->fd);
		return error;
	}
	device->alignment = flags & DLFS_OPEN_BUFFERED ? 0 : dlfs_try_direct_io(device->fd);
	device->is_direct = device->alignment != 0;
	if (!device->is_direct) {
		posix_fadvise(device->fd, 0, 0, POSIX_FADV_RANDOM);
		device->alignment = DLFS_SECTOR_BYTES;
	}
	if (flags & DLFS_OPEN_CACHE)
		open_page_cache(path, device);
	return 0;
}

int dlfs_file_device_read(struct dlfs_device *device, void *buffer, size_t length, uint64_t offset)
{
	ssize_t done = dlfs_pread_all(device->fd, buffer, length, offset);

	if (done < 0)
		return (int)done;
	return (size_t)done == length ? 0 : -ENODATA;
}

void dlfs_file_device_close(struct dlfs_device *device)
{
	if (device->has_page_cache && device->buffered_fd != device->fd)
		close(device->buffered_fd);
	close(device->fd);
}
