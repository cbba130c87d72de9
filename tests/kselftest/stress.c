// SPDX-License-Identifier: MIT
/* Readers against everything that takes memory, mounts or the module from under them. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "harness.h"

#define READERS 8
#define READS_EACH 24

static const unsigned int sizes[] = { SIZES };
static atomic_int running;

/* Returns NULL if every byte was right. */
static void *read_at_random(void *seed)
{
	uint64_t random = (uintptr_t)seed;
	char *buffer = malloc(200000);
	bool right = true;

	for (int round = 0; right && round < READS_EACH; round++) {
		bool small = next_random(&random) % 2;
		size_t size = small ? SMALL_BYTES : sizes[next_random(&random) % ARRAY_SIZE(sizes)];
		struct path path = small ? small_path(next_random(&random) % SMALL_COUNT) :
					   numbered_path("sizes", size);
		size_t offset = next_random(&random) % (size + 1);
		size_t length = next_random(&random) % 200000;
		ssize_t result = read_by(round % ACCESS_COUNT, path.text, offset, buffer, length);

		right = result == MIN(length, size - offset) &&
			content_matches(path.text, offset, buffer, result);
	}
	free(buffer);
	running--;
	return right ? NULL : &running;
}

/* Calls `disturb` for as long as the readers run. */
static bool readers_are_right(void (*disturb)(void))
{
	pthread_t threads[READERS];
	bool right = true;

	running = READERS;
	for (uintptr_t i = 0; i < READERS; i++)
		must(pthread_create(&threads[i], NULL, read_at_random, (char *)(getpid() + i)) ==
		     0);
	while (running) {
		disturb();
		usleep(20000);
	}
	for (int i = 0; i < READERS; i++) {
		void *fault;

		right &= pthread_join(threads[i], &fault) == 0 && !fault;
	}
	return right;
}

static void drop_and_compact(void)
{
	drop_caches();
	write_text("/proc/sys/vm/drop_caches", "2");
	if (access("/proc/sys/vm/compact_memory", F_OK) == 0)
		write_text("/proc/sys/vm/compact_memory", "1");
}

static int remove_module(void)
{
	return syscall(SYS_delete_module, "dlfs", O_NONBLOCK);
}

static void detach_and_try_to_remove(void)
{
	umount2(MOUNT_POINT, MNT_DETACH);
	must(remove_module() != 0);
}

/* Rings and devices let go of the module a moment after their last user. */
static void reload_module(void)
{
	while (remove_module())
		must(errno == EWOULDBLOCK && usleep(20000) == 0);
	must(shell("insmod /run/vm/dlfs.ko") == 0);
}

TEST(readers_race_drop_caches_and_compaction_over_a_fabric)
{
	ASSERT_TRUE(use_volume("tcp", "timeout=600"));
	EXPECT_TRUE(readers_are_right(drop_and_compact));
}

TEST(readers_of_compressed_chunks_race_reclaim)
{
	use_volume("zstd", "timeout=600");
	limit_memory("max");
	EXPECT_TRUE(readers_are_right(reclaim_memory));
}

TEST(readers_race_each_others_repairs)
{
	struct volume volume;

	enter_sandbox();
	volume_copy(&volume, "mirror");
	volume.images[1].device.key = "remote";
	for (size_t at = 5000; at < volume.images[0].size; at += 3001)
		volume.images[0].bytes[at] ^= 1;
	ASSERT_EQ(0, volume_mount(&volume, "timeout=600"));
	EXPECT_TRUE(readers_are_right(drop_caches));
	EXPECT_GT(counter("checksum_errors"), 0);
}

TEST(readers_outlive_an_unmount_and_hold_off_rmmod)
{
	use_volume("lz4", "timeout=600");
	EXPECT_TRUE(readers_are_right(detach_and_try_to_remove));
}

TEST(mounts_race_unmounts_and_killed_readers)
{
	struct volume volume;
	pid_t children[3];

	enter_sandbox();
	volume_copy(&volume, "mirror");
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = fork();
		if (children[i])
			continue;
		must(unshare(CLONE_NEWNS) == 0);
		for (int round = 0; round < 5; round++) {
			pid_t reader;

			must(volume_mount(&volume, "timeout=600") == 0);
			reader = fork();
			if (!reader)
				_exit(check_tree(round % BY_URING, 500));
			usleep(round * 10000);
			must(kill(reader, SIGKILL) == 0 && waitpid(reader, NULL, 0) == reader);
			unmount();
		}
		_exit(0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		int status;

		ASSERT_EQ(children[i], waitpid(children[i], &status, 0));
		EXPECT_EQ(0, status);
	}
}

/* Lists the module's calls whose kmalloc'd objects live, but for those that last until rmmod. */
#define LIVE_ALLOCATIONS                                                                     \
	"cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces | grep '^ *[0-9].*\\[dlfs\\]' | " \
	"grep -v -e dlfs_init -e init_module"

TEST(nothing_is_left_allocated_after_the_last_unmount)
{
	if (access("/sys/kernel/debug/slab/kmalloc-64/alloc_traces", F_OK))
		SKIP(return, "the kernel was not booted with slub_debug=U");
	use_volume("tiny", "");
	EXPECT_SHELL(0, LIVE_ALLOCATIONS);
	unmount();
	EXPECT_SHELL(0,
		     "for i in 1 2 3 4 5; do " LIVE_ALLOCATIONS " || exit 0; sleep 1; done; false");
}

TEST(the_module_unloads_and_loads_again)
{
	reload_module();
	use_volume("zstd", "timeout=600");
	EXPECT_EQ(0, check_file(BY_READ, MEDIUM_FILE));
	unmount();
	reload_module();
}

/* Only a kernel from `make test-debug-kernel` has the scanner. */
TEST(kmemleak_finds_nothing)
{
	const char *scanner = "/sys/kernel/debug/kmemleak";

	if (access(scanner, F_OK))
		SKIP(return, "this kernel has no kmemleak; see make test-debug-kernel");
	/* It passes over objects that are younger than five seconds, or that it sees first. */
	for (int scan = 0; scan < 2; scan++) {
		sleep(6);
		write_text(scanner, "scan");
	}
	EXPECT_STREQ("", read_text(scanner));
}

TEST_HARNESS_MAIN
