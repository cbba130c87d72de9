// SPDX-License-Identifier: MIT
/* bench-make-tar COUNT BYTES: writes a tar of that many samples of that size, in 1,000 classes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "dlfs.h"
#include "support.h"

#define TAR_BLOCK_BYTES 512
#define CLASSES 1000
#define MOST_SAMPLE_BYTES (1U << 30)

struct tar_header {
	char name[100];
	char mode[8];
	char owner[16];
	char size[12];
	char time[12];
	char checksum[8];
	char rest[356];
};

static void write_header(struct tar_header *header, uint64_t number)
{
	const unsigned char *bytes = (const unsigned char *)header;
	unsigned int sum = 0;

	snprintf(header->name, sizeof(header->name), "train/%03u/%08" PRIu64 ".bin",
		 (unsigned int)(number % CLASSES), number);
	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t at = 0; at < offsetof(struct tar_header, rest); at++)
		sum += bytes[at];
	snprintf(header->checksum, sizeof(header->checksum), "%06o", sum);
	fwrite_unlocked(header, sizeof(*header), 1, stdout);
}

int main(int argc, char **argv)
{
	static char buffer[1U << 20], end_marker[2 * TAR_BLOCK_BYTES];
	struct tar_header header = { .mode = "0000644" };
	uint64_t count, bytes;
	size_t padded;
	char *data;

	if (argc != 3 || dlfs_parse_count("COUNT", argv[1], UINT32_MAX, &count) ||
	    dlfs_parse_count("BYTES", argv[2], MOST_SAMPLE_BYTES, &bytes)) {
		dlfs_complain("%s", argc == 3 ? dlfs_error() : "usage: bench-make-tar COUNT BYTES");
		return EXIT_FAILURE;
	}
	padded = roundup(bytes, TAR_BLOCK_BYTES);
	data = calloc(padded + sizeof(count), 1);
	if (!data)
		return EXIT_FAILURE;
	memset(data, 'x', bytes);
	snprintf(header.size, sizeof(header.size), "%011o", (unsigned int)bytes);
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	for (uint64_t number = 0; number < count; number++) {
		write_header(&header, number);
		memcpy(data, &number, MIN(bytes, sizeof(number)));
		fwrite_unlocked(data, 1, padded, stdout);
	}
	fwrite(end_marker, sizeof(end_marker), 1, stdout);
	free(data);
	return fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
