// SPDX-License-Identifier: MIT
#include "support.h"

#include <isa-l/crc.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "dlfs.h"

static __thread char message[DLFS_MESSAGE_BYTES];

void dlfs_set_error(const char *format, ...)
{
	char text[DLFS_MESSAGE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(message, text, strlen(text) + 1);
}

const char *dlfs_error(void)
{
	return message;
}

const char *dlfs_version(void)
{
	return DLFS_VERSION;
}

uint32_t dlfs_crc32c(uint32_t checksum, const void *bytes, size_t length)
{
	/* ISA-L takes an int length, and leaves both inversions to its caller. */
	const size_t step = (size_t)1 << 30;
	unsigned char *at = (unsigned char *)bytes;

	checksum = ~checksum;
	for (; length > step; at += step, length -= step)
		checksum = crc32_iscsi(at, (int)step, checksum);
	return ~crc32_iscsi(at, (int)length, checksum);
}

uint64_t dlfs_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
