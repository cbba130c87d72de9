// SPDX-License-Identifier: MIT
/* usage: make-source KIND. Writes the source of a test volume to stdout, as tar or TFRecord. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "content.h"
#include "support.h"

#define TAR_BLOCK 512

static const char zeros[1 << 20];

static void put(const void *bytes, size_t length)
{
	if (length && fwrite(bytes, length, 1, stdout) != 1)
		exit(EXIT_FAILURE);
}

static void pad(uint64_t length)
{
	put(zeros, -length % TAR_BLOCK);
}

static void put_header(const char *path, char type, uint64_t length)
{
	unsigned char header[TAR_BLOCK] = { 0 };
	unsigned int sum = 0;

	memcpy(header, path, MIN(strlen(path), 100));
	snprintf((char *)header + 100, 8, "%07o", type == '5' ? 0755 : 0644);
	snprintf((char *)header + 124, 12, "%011llo", (unsigned long long)length % (1ULL << 33));
	memset(header + 148, ' ', 8);
	header[156] = (unsigned char)type;
	memcpy(header + 257, "ustar  ", 8);
	for (size_t at = 0; at < sizeof(header); at++)
		sum += header[at];
	snprintf((char *)header + 148, 8, "%06o", sum % 01000000);
	put(header, sizeof(header));
}

static void put_content(const char *path, uint64_t offset, size_t length)
{
	static char bytes[LARGEST_SIZE];

	content_fill(path, offset, bytes, length);
	put(bytes, length);
}

static void put_file(const char *path, size_t length)
{
	if (strlen(path) > 100) {
		put_header("././@LongLink", 'L', strlen(path) + 1);
		put(path, strlen(path) + 1);
		pad(strlen(path) + 1);
	}
	put_header(path, '0', length);
	put_content(path, 0, length);
	pad(length);
}

static void put_tree(void)
{
	static const unsigned int sizes[] = { SIZES };
	char long_name[6 + 255 + 1] = "names/";

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		put_file(numbered_path("sizes", sizes[i]).text, sizes[i]);
	for (unsigned int index = 0; index < SMALL_COUNT; index++)
		put_file(small_path(index).text, SMALL_BYTES);
	memset(long_name + 6, 'n', 255);
	put_file(long_name, 10);
	put_file("names/latin-\xe9\xff", 11);
	put_file("names/line\nbreak \x1b[31m", 12);
	put_file("names/a/b/c/d/deep", 13);
	put_file("notes.txt", 300);
}

/* As few bytes as give every kind of entry, for tests that mount very many volumes. */
static void put_tiny(void)
{
	for (unsigned int index = 0; index < 40; index++)
		put_file(small_path(index).text, index * 37);
	put_file("train/a/70000", 70000);
	put_file("val/a/1048577", 1048577);
	put_file("notes.txt", 300);
}

static void put_fields(void)
{
	put_file("pairs/a.cls", 3);
	put_file("pairs/a.jpg", 5000);
	put_file("pairs/b.cls", 0);
	put_file("pairs/b.jpg", 150000);
	put_file("pairs/c.cls", 7);
	put_file("pairs/c.jpg", 1200000);
}

static void put_masked_checksum(const void *bytes, size_t length)
{
	uint32_t checksum = dlfs_crc32c(0, bytes, length);
	uint32_t masked = htole32((checksum >> 15 | checksum << 17) + 0xa282ead8);

	put(&masked, sizeof(masked));
}

static void put_records(void)
{
	static char bytes[LARGEST_SIZE];

	for (unsigned int index = 0; index < 200; index++) {
		size_t length = index == 50 ? 1100000 : index == 90 ? 70000 : index * 7;
		uint64_t stored = htole64(length);

		content_fill("records", index * 1000, bytes, length);
		put(&stored, sizeof(stored));
		put_masked_checksum(&stored, sizeof(stored));
		put(bytes, length);
		put_masked_checksum(bytes, length);
	}
}

static void put_wide(void)
{
	for (unsigned int index = 0; index < WIDE_COUNT; index++)
		put_file(numbered_path("wide", index).text, 0);
}

static void put_bulk(void)
{
	for (unsigned int index = 0; index < BULK_COUNT; index++)
		put_file(numbered_path("bulk", index).text, BULK_BYTES);
}

/* For the end of a sparse file. */
static void put_huge_tail(void)
{
	if (fseeko(stdout, HUGE_BYTES - HUGE_TAIL, SEEK_SET))
		exit(EXIT_FAILURE);
	put_content("huge/file", HUGE_BYTES - HUGE_TAIL, HUGE_TAIL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*put)(void);
		bool is_tar;
	} kinds[] = {
		{ "tree", put_tree, true },	  { "tiny", put_tiny, true },
		{ "fields", put_fields, true },	  { "wide", put_wide, true },
		{ "bulk", put_bulk, true },	  { "records", put_records, false },
		{ "huge", put_huge_tail, false },
	};

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		kinds[i].put();
		put(zeros, kinds[i].is_tar ? 2 * TAR_BLOCK : 0);
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	fputs("usage: make-source tree|tiny|fields|wide|bulk|records|huge\n", stderr);
	return EXIT_FAILURE;
}
