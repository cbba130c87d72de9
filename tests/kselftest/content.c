// SPDX-License-Identifier: MIT
#include "content.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define STRETCH_BYTES 32

uint64_t next_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

void content_fill(const char *path, uint64_t offset, void *out, size_t length)
{
	uint64_t seed = 0;

	for (; *path; path++) {
		seed ^= (unsigned char)*path;
		seed = next_random(&seed);
	}
	for (size_t done = 0, part; done < length; done += part) {
		uint64_t state = seed + (offset + done) / STRETCH_BYTES;
		uint64_t word = next_random(&state) | 0x0101010101010101;
		const uint64_t stretch[] = { word, word, word, word };
		size_t skip = (offset + done) % STRETCH_BYTES;

		part = MIN(length - done, STRETCH_BYTES - skip);
		memcpy((char *)out + done, (const char *)stretch + skip, part);
	}
}

bool content_matches(const char *path, uint64_t offset, const void *bytes, size_t length)
{
	char expected[16384];

	for (size_t done = 0, part; done < length; done += part) {
		part = MIN(length - done, sizeof(expected));
		content_fill(path, offset + done, expected, part);
		if (memcmp(expected, (const char *)bytes + done, part) != 0)
			return false;
	}
	return true;
}

struct path small_path(unsigned int index)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "small/%u/%u", index % SMALL_FOLDERS, index);
	return path;
}

struct path numbered_path(const char *folder, unsigned int index)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%u", folder, index);
	return path;
}
