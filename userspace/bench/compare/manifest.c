// SPDX-License-Identifier: MIT
/* What each sample must hold, taken from the source files and so from none of the contenders. */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "reader.h"
#include "support.h"

/* Fletcher's sums over words: any change or move shows, and it costs little more than reading. */
uint64_t sum_of(const void *bytes, size_t length)
{
	uint64_t low = length, high = 0, word;
	const char *at = bytes;

	for (; length >= sizeof(word); length -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		low += word;
		high += low;
	}
	word = 0;
	memcpy(&word, at, length);
	return (low + word) ^ (high << 32 | high >> 32);
}

static char *read_whole(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	char *bytes;

	if (fd < 0 || fstat(fd, &status))
		err(1, "%s", path);
	*size = (size_t)status.st_size;
	bytes = allocate(*size + 1, 1);
	if (dlfs_pread_all(fd, bytes, *size, 0) != status.st_size || close(fd))
		errx(1, "%s: cannot read it", path);
	return bytes;
}

static int describe(const char *path, const struct stat *status, int type, struct FTW *place)
{
	size_t size;
	char *bytes;

	(void)status, (void)place;
	if (type != FTW_F)
		return 0;
	bytes = read_whole(path, &size);
	printf("%llu %zu %s\n", (unsigned long long)sum_of(bytes, size), size, path + strlen("./"));
	free(bytes);
	return 0;
}

void manifest_write(const char *folder)
{
	if (chdir(folder) || nftw(".", describe, 16, FTW_PHYS) || fflush(stdout))
		err(1, "%s", folder);
}

const struct sample *manifest_read(const char *path, size_t *count)
{
	size_t size, capacity = 0;
	struct sample *samples = NULL;
	static char *text; /* the samples point into it */
	char *line, *end;

	text = read_whole(path, &size);
	for (*count = 0, line = text; (end = strchr(line, '\n')); line = end + 1) {
		struct sample sample;

		*end = 0;
		sample.sum = strtoull(line, &line, 10);
		sample.size = strtoull(line, &line, 10);
		sample.path = line + 1;
		if (*line != ' ' || dlfs_reserve(&samples, &capacity, *count + 1, sizeof(sample)))
			errx(1, "%s: cannot read line %zu", path, *count + 1);
		samples[(*count)++] = sample;
	}
	return samples;
}
