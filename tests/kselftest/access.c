// SPDX-License-Identifier: MIT
#include <liburing.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/sendfile.h>

#include "guest.h"

static _Thread_local sigjmp_buf bus_error;

const char *access_name(enum access access)
{
	static const char *const names[ACCESS_COUNT] = { "read",   "O_DIRECT", "mmap",
							 "splice", "sendfile", "io_uring" };

	return names[access];
}

static void on_bus_error(int signal_number)
{
	siglongjmp(bus_error, 1);
}

static ssize_t by_mmap(int fd, uint64_t offset, void *out, size_t length)
{
	uint64_t size = lseek(fd, 0, SEEK_END), skip = offset % getpagesize();
	const size_t wanted = offset < size ? MIN(length, size - offset) : 0;
	char *bytes;

	if (!wanted)
		return 0;
	bytes = mmap(NULL, skip + wanted, PROT_READ, MAP_SHARED, fd, offset - skip);
	if (bytes == MAP_FAILED)
		return -errno;
	signal(SIGBUS, on_bus_error);
	if (sigsetjmp(bus_error, 1)) {
		munmap(bytes, skip + wanted);
		return -EIO;
	}
	memcpy(out, bytes + skip, wanted);
	munmap(bytes, skip + wanted);
	return wanted;
}

static ssize_t by_splice(int fd, uint64_t offset, void *out, size_t length)
{
	loff_t position = offset;
	ssize_t result;
	int ends[2];

	must(pipe(ends) == 0);
	result = splice(fd, &position, ends[1], NULL, length, 0);
	if (result < 0)
		result = -errno;
	must(result <= 0 || read(ends[0], out, result) == result);
	close(ends[0]);
	close(ends[1]);
	return result;
}

static ssize_t by_sendfile(int fd, uint64_t offset, void *out, size_t length)
{
	int sink = memfd_create("sink", 0);
	off_t position = offset;
	ssize_t result = sendfile(sink, fd, &position, length);

	if (result < 0)
		result = -errno;
	must(result <= 0 || pread(sink, out, result, 0) == result);
	close(sink);
	return result;
}

ssize_t read_by_ring(int fd, uint64_t offset, void *out, size_t length)
{
	static _Thread_local struct io_uring ring;
	struct io_uring_cqe *completion;
	ssize_t result;

	must(ring.ring_fd || io_uring_queue_init(2, &ring, 0) == 0);
	io_uring_prep_read(io_uring_get_sqe(&ring), fd, out, length, offset);
	must(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &completion) == 0);
	result = completion->res;
	io_uring_cqe_seen(&ring, completion);
	return result;
}

static ssize_t read_once(enum access access, int fd, uint64_t offset, void *out, size_t length)
{
	ssize_t result;

	switch (access) {
	case BY_MMAP:
		return by_mmap(fd, offset, out, length);
	case BY_SPLICE:
		return by_splice(fd, offset, out, length);
	case BY_SENDFILE:
		return by_sendfile(fd, offset, out, length);
	case BY_URING:
		return read_by_ring(fd, offset, out, length);
	default:
		result = pread(fd, out, length, offset);
		return result < 0 ? -errno : result;
	}
}

ssize_t read_by(enum access access, const char *path, uint64_t offset, void *out, size_t length)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | (access == BY_DIRECT ? O_DIRECT : 0));
	ssize_t result = 1;
	size_t done = 0;

	if (fd < 0)
		return -errno;
	while (done < length && result > 0) {
		result = read_once(access, fd, offset + done, (char *)out + done, length - done);
		done += MAX(result, 0);
	}
	close(fd);
	return result < 0 ? result : (ssize_t)done;
}

int check_file(enum access access, const char *path)
{
	struct stat status;
	ssize_t result;
	char *bytes;

	if (stat(path, &status))
		return -errno;
	bytes = malloc(status.st_size + 1);
	must(bytes);
	result = read_by(access, path, 0, bytes, status.st_size + 1);
	if (result >= 0)
		result = result == status.st_size && content_matches(path, 0, bytes, result) ?
				 0 :
				 -EBADMSG;
	free(bytes);
	return result;
}

static int check_and_tell(enum access access, const char *path)
{
	int error = check_file(access, path);

	if (error)
		fprintf(stderr, "# %s by %s: %s\n", path, access_name(access), strerror(-error));
	return error;
}

int check_tree(enum access access, unsigned int step)
{
	static const unsigned int sizes[] = { SIZES };
	int error = 0;

	for (unsigned int index = 0; !error && index < SMALL_COUNT; index += step)
		error = check_and_tell(access, small_path(index).text);
	for (size_t i = 0; !error && i < ARRAY_SIZE(sizes); i++)
		error = check_and_tell(access, numbered_path("sizes", sizes[i]).text);
	return error;
}
