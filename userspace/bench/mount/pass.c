// SPDX-License-Identifier: MIT
/*
 * usage: mount-pass read|stat FOLDER FILES SIZE VISITS SEED
 *
 * Visits the first VISITS of FOLDER's files in a shuffled order, and prints the seconds taken.
 * File N is c{N % CLASSES}/N.bin, has SIZE bytes and starts with N. `stat` lists the folders too.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CLASSES 16

struct file {
	uint64_t number;
	char path[32];
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static struct file *choose_files(size_t count, size_t visits)
{
	uint32_t *order = calloc(count, sizeof(*order));
	struct file *files = calloc(visits, sizeof(*files));

	if (!order || !files)
		err(1, "calloc");
	for (size_t i = 0; i < count; i++)
		order[i] = i;
	for (size_t i = 0; i < visits && i < count; i++) {
		size_t other = i + (size_t)lrand48() % (count - i);
		uint32_t number = order[other];

		order[other] = order[i];
		files[i].number = number;
		snprintf(files[i].path, sizeof(files[i].path), "c%u/%u.bin", number % CLASSES,
			 number);
	}
	free(order);
	return files;
}

static void read_file(const struct file *file, char *buffer, size_t size)
{
	int fd = open(file->path, O_RDONLY);

	if (fd < 0 || read(fd, buffer, size) != (ssize_t)size || close(fd))
		err(1, "%s", file->path);
	if (memcmp(buffer, &file->number, sizeof(file->number)) != 0)
		errx(1, "%s: wrong bytes", file->path);
}

static void stat_file(const struct file *file, size_t size)
{
	struct stat status;

	if (stat(file->path, &status) || (size_t)status.st_size != size)
		err(1, "%s", file->path);
}

static void list_folders(size_t count)
{
	size_t listed = 0;

	for (int class = 0; class < CLASSES; class ++) {
		char path[16];
		DIR *folder;

		snprintf(path, sizeof(path), "c%d", class);
		folder = opendir(path);
		while (folder && readdir(folder))
			listed++;
		if (!folder || closedir(folder))
			err(1, "%s", path);
	}
	if (listed != count + 2 * CLASSES)
		errx(1, "%zu entries listed", listed);
}

int main(int argc, char **argv)
{
	size_t count, size, visits;
	struct file *files;
	char *buffer;
	double start;

	if (argc != 7)
		errx(2, "usage: mount-pass read|stat FOLDER FILES SIZE VISITS SEED");
	count = strtoull(argv[3], NULL, 10);
	size = strtoull(argv[4], NULL, 10);
	visits = strtoull(argv[5], NULL, 10);
	if (!visits || visits > count || size < sizeof(uint64_t))
		errx(2, "FILES, SIZE or VISITS is out of range");
	srand48(strtol(argv[6], NULL, 10));
	files = choose_files(count, visits);
	buffer = malloc(size);
	if (!buffer || chdir(argv[2]))
		err(1, "%s", argv[2]);
	explicit_bzero(buffer, size);

	start = now();
	if (strcmp(argv[1], "read") == 0) {
		for (size_t i = 0; i < visits; i++)
			read_file(&files[i], buffer, size);
	} else {
		list_folders(count);
		for (size_t i = 0; i < visits; i++)
			stat_file(&files[i], size);
	}
	printf("%.6f\n", now() - start);
	free(buffer);
	free(files);
	return 0;
}
