// SPDX-License-Identifier: MIT
/*
 * usage: paced-reader files|library VOLUME SOURCE
 *
 * Reads epoch after epoch, as many samples at a time as each line of input says, so that a test
 * can break things in the middle of one. Compares each sample with its file in SOURCE, and answers
 * with "SAMPLES LONGEST_PAUSE_MS ERRNO MESSAGE". "files" reads the mount with plain read(2).
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dlfs.h"
#include "support.h"

#define MAX_SAMPLE_BYTES (4 << 20)
#define MAX_SAMPLES 65536

static struct dlfs_volume *volume;
static struct dlfs_loader *loader;
static const char *mount_point, *source;
static uint64_t sample_count, position;
static bool seen[MAX_SAMPLES];

static ssize_t read_file(const char *folder, uint64_t id, char *bytes)
{
	char name[DLFS_PATH_BYTES], path[2 * DLFS_PATH_BYTES];
	ssize_t total = 0, length;
	int fd;

	dlfs_sample_path(volume, id, name, sizeof(name));
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	fd = open(path, O_RDONLY);
	if (fd < 0)
		return dlfs_fail(errno, "%s: %m", path);
	while ((length = read(fd, bytes + total, MAX_SAMPLE_BYTES - total)) > 0)
		total += length;
	if (length < 0)
		total = dlfs_fail(errno, "%s: %m", path);
	close(fd);
	return total;
}

static void check(uint64_t id, const void *bytes, size_t length)
{
	static char expected[MAX_SAMPLE_BYTES];

	if (read_file(source, id, expected) != (ssize_t)length || memcmp(expected, bytes, length))
		errx(1, "sample %lu has wrong bytes", id);
	if (seen[id])
		errx(1, "sample %lu came twice in one epoch", id);
	seen[id] = true;
	if (++position == sample_count) {
		memset(seen, 0, sizeof(seen));
		position = 0;
	}
}

static int next_from_mount(void)
{
	static char bytes[MAX_SAMPLE_BYTES];
	ssize_t length = read_file(mount_point, position, bytes);

	if (length >= 0)
		check(position, bytes, length);
	return length < 0 ? (int)length : 0;
}

static int next_from_library(void)
{
	struct dlfs_batch *batch;
	int status = dlfs_loader_next(loader, &batch);

	if (status == 0 && position)
		errx(1, "the epoch ended after %lu samples", position);
	if (status == 0)
		status = dlfs_loader_next(loader, &batch);
	if (status <= 0)
		return status ? status : dlfs_fail(ENODATA, "an epoch is empty");
	check(batch->ids[0], batch->data[0], batch->sizes[0]);
	dlfs_batch_release(batch);
	return 0;
}

static void open_volume(const char *name)
{
	/* Little read-ahead, so that most of an epoch is still on the members when one fails. */
	struct dlfs_loader_options options = {
		.size = sizeof(options), .batch_size = 1, .window = 16, .memory_budget = 1 << 20
	};
	struct dlfs_selection *all;

	if (dlfs_open(name, NULL, &volume) || dlfs_select_folder(volume, "", &all) ||
	    dlfs_loader_open(all, &options, &loader))
		errx(1, "%s", dlfs_error());
	sample_count = dlfs_selection_count(all);
	dlfs_selection_free(all);
	if (sample_count > MAX_SAMPLES)
		errx(1, "too many samples");
}

int main(int argc, char **argv)
{
	int (*next)(void);
	char line[32];

	if (argc != 4)
		errx(2, "usage: paced-reader files|library VOLUME SOURCE");
	next = strcmp(argv[1], "files") ? next_from_library : next_from_mount;
	mount_point = argv[2];
	source = argv[3];
	open_volume(argv[2]);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t wanted = strtoull(line, NULL, 10), done = 0, longest = 0;
		int status = 0;

		while (!status && done < wanted) {
			uint64_t start = dlfs_now_ns(), pause;

			status = next();
			pause = dlfs_now_ns() - start;
			longest = MAX(longest, pause);
			done += !status;
		}
		printf("%lu %lu %d %s\n", done, longest / 1000000, -status,
		       status ? dlfs_error() : "");
		fflush(stdout);
	}
	dlfs_loader_close(loader);
	dlfs_close(volume);
	return 0;
}
