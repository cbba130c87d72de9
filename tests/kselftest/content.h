/* SPDX-License-Identifier: MIT */
/* The test files' bytes follow from their paths, so that a guest needs no copy of the source. */
#ifndef CONTENT_H
#define CONTENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* sizes/N has N bytes. They lie on both sides of a page, a piece and a span. */
#define SIZES 0, 1, 511, 4095, 4096, 4097, 65535, 65536, 65537, 200001, 1048576, 1048577, 3150001
#define SMALL_FILE "sizes/4097"
#define MEDIUM_FILE "sizes/200001"
#define LONG_FILE "sizes/3150001"
#define LARGEST_SIZE 3150001

/* small/FOLDER/INDEX, with INDEX % SMALL_FOLDERS for FOLDER. */
#define SMALL_COUNT 4096
#define SMALL_BYTES 512
#define SMALL_FOLDERS 8

/* The volume "wide" has wide/INDEX, all empty, and "bulk" has bulk/INDEX. */
#define WIDE_COUNT 1000000
#define BULK_COUNT 16384
#define BULK_BYTES 4096

/* The volume "huge" has one file, huge/file: zeros, but for its last HUGE_TAIL bytes. */
#define HUGE_BYTES ((1ULL << 32) + 100001)
#define HUGE_TAIL 300000

/* No byte is zero, and the whole compresses. */
void content_fill(const char *path, uint64_t offset, void *out, size_t length);
bool content_matches(const char *path, uint64_t offset, const void *bytes, size_t length);

struct path {
	char text[32];
};

struct path small_path(unsigned int index);
struct path numbered_path(const char *folder, unsigned int index);

uint64_t next_random(uint64_t *state);

#endif
