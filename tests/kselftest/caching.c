// SPDX-License-Identifier: MIT
/* What reaches the device and what stays in memory. Only counts are judged, never times. */
#include <sys/uio.h>

#include "harness.h"

/* Coprime with both counts, so stepping by it visits every sample, in a scattered order. */
#define SCATTER 2654435761U
#define SMALL_TOTAL (SMALL_COUNT * SMALL_BYTES)

static char buffer[LARGEST_SIZE];

static void read_sample(struct path path, size_t size)
{
	must(read_by(BY_READ, path.text, 0, buffer, size) == size);
	must(content_matches(path.text, 0, buffer, size));
}

static void read_all_small(void)
{
	for (unsigned int step = 0; step < SMALL_COUNT; step++)
		read_sample(small_path(step * SCATTER % SMALL_COUNT), SMALL_BYTES);
}

static int advise(const char *path, int advice)
{
	int fd = open(path, O_RDONLY);

	must(posix_fadvise(fd, 0, 0, advice) == 0);
	return fd;
}

TEST(small_samples_share_device_reads_and_pages)
{
	struct volume volume;
	long long reads;

	enter_sandbox();
	volume_copy(&volume, "single");
	ASSERT_EQ(0, volume_mount(&volume, ""));
	limit_memory("max");
	read_all_small();
	reads = counter("reads");
	EXPECT_LT(reads, SMALL_COUNT / 100);
	EXPECT_GT(counter("cache_misses"), 0);
	EXPECT_LE(counter("cache_misses"), reads);
	EXPECT_EQ(SMALL_COUNT, counter("cache_hits") + counter("cache_misses"));
	EXPECT_EQ(SMALL_COUNT, counter("file_reads"));
	EXPECT_EQ(SMALL_TOTAL, counter("file_bytes"));
	EXPECT_EQ(counter("bytes"), member_counter(0, "bytes"));
	/* A page for each would be eight times their size. Chunks bring some neighbours. */
	EXPECT_LT(memory_figure("file"), SMALL_TOTAL * 8 / 3);
	read_all_small();
	EXPECT_EQ(reads, counter("reads"));
}

TEST(random_reads_beyond_memory_are_not_multiplied)
{
	const int count = BULK_COUNT / 8;

	use_volume("bulk", "timeout=600");
	limit_memory("16M");
	for (unsigned int step = 0; step < count; step++)
		read_sample(numbered_path("bulk", step * SCATTER % BULK_COUNT), BULK_BYTES);
	EXPECT_LT(counter("bytes"), 3 * count * BULK_BYTES / 2);
}

TEST(pressure_reclaims_inodes_and_data)
{
	use_volume("bulk", "timeout=600");
	limit_memory("max");
	for (unsigned int index = 0; index < BULK_COUNT / 8; index++)
		read_sample(numbered_path("bulk", index), BULK_BYTES);
	EXPECT_GT(memory_figure("file"), BULK_COUNT * BULK_BYTES / 2);
	EXPECT_GT(memory_figure("slab_reclaimable"), BULK_COUNT / 8 * 700);
	reclaim_memory();
	EXPECT_LT(memory_figure("file"), 1 << 20);
	EXPECT_TRUE(slab_falls_below(BULK_COUNT / 8 * 100));
	read_sample(numbered_path("bulk", 0), BULK_BYTES);
}

TEST(advice_for_random_access_reads_no_more_than_asked)
{
	use_volume("plain", "");
	EXPECT_EQ(SMALL_BYTES, read(advise("small/0/0", POSIX_FADV_RANDOM), buffer, 4096));
	EXPECT_LE(counter("bytes"), 2 * getpagesize());
	EXPECT_EQ(10, pread(advise(LONG_FILE, POSIX_FADV_RANDOM), buffer, 10, 2000000));
	EXPECT_LE(counter("bytes"), 2 * getpagesize() + DLFS_PIECE_BYTES);
}

TEST(advice_brings_a_file_in_and_drops_it)
{
	static const char *const paths[] = { MEDIUM_FILE, "sizes/1048577" };

	use_volume("plain", "");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		long long before = counter("reads"), after;

		advise(paths[i], POSIX_FADV_WILLNEED);
		after = counter("reads");
		EXPECT_GT(after, before);
		EXPECT_EQ(0, check_file(BY_READ, paths[i]));
		EXPECT_EQ(after, counter("reads"));
	}
	for (size_t i = 0; i < 2; i++) {
		const char *path = i ? "sizes/1048576" : "sizes/1048577";
		long long before;

		EXPECT_EQ(0, check_file(BY_READ, path));
		before = counter("bytes");
		advise(path, POSIX_FADV_DONTNEED);
		EXPECT_EQ(0, check_file(BY_READ, path));
		EXPECT_GE(counter("bytes") - before, 512 << 10);
	}
	EXPECT_EQ(EINVAL, posix_fadvise(open(SMALL_FILE, O_RDONLY), 0, 0, 99));
}

TEST(a_long_file_is_read_once_in_large_reads)
{
	int fd;

	use_volume("plain", "");
	fd = open(LONG_FILE, O_RDONLY);
	while (read(fd, buffer, 10000) > 0)
		;
	EXPECT_EQ(dlfs_round_to_block(LARGEST_SIZE), counter("bytes"));
	EXPECT_LE(counter("reads"), 10);
}

TEST(a_read_that_must_not_wait_takes_only_what_is_cached)
{
	struct iovec memory = { buffer, 100 };
	int direct;

	use_volume("plain", "");
	direct = open(SMALL_FILE, O_RDONLY | O_DIRECT);
	EXPECT_EQ(0, check_file(BY_READ, SMALL_FILE));
	EXPECT_EQ(100, preadv2(open(SMALL_FILE, O_RDONLY), &memory, 1, 0, RWF_NOWAIT));
	EXPECT_ERRNO(EAGAIN, preadv2(direct, &memory, 1, 0, RWF_NOWAIT));
}

TEST(tracepoints_follow_a_read_to_its_member)
{
	use_volume("lz4", "");
	write_text("/sys/kernel/tracing/trace", "");
	write_text("/sys/kernel/tracing/events/dlfs/enable", "1");
	EXPECT_EQ(0, check_file(BY_READ, SMALL_FILE));
	write_text("/sys/kernel/tracing/events/dlfs/enable", "0");
	EXPECT_SHELL(0, "cat /sys/kernel/tracing/trace");
	EXPECT_PRINTED("dlfs_cache_miss: ");
	EXPECT_PRINTED("member 0 offset ");
	EXPECT_PRINTED("member 0 status 0");
	EXPECT_PRINTED("position 0 result 4097");
}

TEST_HARNESS_MAIN
