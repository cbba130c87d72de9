// SPDX-License-Identifier: MIT
/* The ioctls that serve the library, and each rule that makes them safe. */
#include <linux/fs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "dlfs_ioctl.h"
#include "harness.h"

#define BLOCK DLFS_BLOCK_BYTES

static _Alignas(BLOCK) char buffer[2 << 20];

static int open_member_at(int root, unsigned int index)
{
	struct dlfs_member_request request = { .index = index };

	return ioctl(root, DLFS_IOC_OPEN_MEMBER, &request);
}

static int open_member(unsigned int index)
{
	int root = open(MOUNT_POINT, O_RDONLY), member = open_member_at(root, index);

	close(root);
	return member;
}

static int open_directory(void)
{
	int root = open(MOUNT_POINT, O_RDONLY), directory = ioctl(root, DLFS_IOC_OPEN_DIRECTORY);

	close(root);
	return directory;
}

static int reopen(int fd, int flags)
{
	return open(numbered_path("/proc/self/fd", fd).text, flags);
}

static int read_async(int fd, size_t length, uint64_t offset)
{
	return read_by_ring(fd, offset, buffer, length);
}

static void expect_refused(struct __test_metadata *_metadata, int root, int code)
{
	EXPECT_ERRNO(code, ioctl(root, DLFS_IOC_OPEN_DIRECTORY));
	EXPECT_ERRNO(code, open_member_at(root, 0));
}

TEST(a_user_without_devices_reads_an_epoch)
{
	if (!use_volume("rdma", "timeout=600"))
		SKIP(return, "DLFS_TRANSPORTS leaves out rdma");
	become(NOBODY);
	EXPECT_ERRNO(EACCES, open(FABRIC "/rdma/0", O_RDONLY));
	EXPECT_SHELL(0, "dlfs read --json --backend uring " MOUNT_POINT);
	EXPECT_PRINTED("4113");
	EXPECT_GT(counter("bytes"), LARGEST_SIZE);
	EXPECT_EQ(0, counter("file_reads"));
}

TEST(a_member_file_is_the_member)
{
	struct dlfs_member_request request = { .index = 1 };
	struct volume volume;
	const struct image *image = &volume.images[1];
	int member;

	enter_sandbox();
	volume_copy(&volume, "mirror");
	ASSERT_EQ(0, volume_mount(&volume, ""));
	member = ioctl(open(".", O_RDONLY), DLFS_IOC_OPEN_MEMBER, &request);
	ASSERT_GE(member, 0);
	EXPECT_EQ(DLFS_MEMBER_LOCAL, request.flags);
	EXPECT_EQ(BLOCK, request.alignment);
	EXPECT_STREQ(image->device.path + strlen("/dev/"), request.name);
	EXPECT_EQ(FD_CLOEXEC, fcntl(member, F_GETFD));
	EXPECT_EQ(O_RDONLY | O_DIRECT, fcntl(member, F_GETFL) & (O_ACCMODE | O_DIRECT));
	ASSERT_EQ(sizeof(buffer), read_async(member, sizeof(buffer), BLOCK));
	EXPECT_EQ(0, memcmp(buffer, image->bytes + BLOCK, sizeof(buffer)));
	ASSERT_EQ(1500000, pread(member, buffer + 1, 1500000, 77));
	EXPECT_EQ(0, memcmp(buffer + 1, image->bytes + 77, 1500000));
	EXPECT_EQ(-EINVAL, read_async(member, 100, 77));
}

TEST(a_bad_request_is_refused)
{
	struct dlfs_member_request flagged = { .flags = 1 }, reserved = { .reserved = 1 };
	int root;

	use_volume("plain", "");
	root = open(".", O_RDONLY);
	EXPECT_ERRNO(EINVAL, open_member_at(root, 2));
	EXPECT_ERRNO(EINVAL, ioctl(root, DLFS_IOC_OPEN_MEMBER, &flagged));
	EXPECT_ERRNO(EINVAL, ioctl(root, DLFS_IOC_OPEN_MEMBER, &reserved));
	EXPECT_ERRNO(EFAULT, ioctl(root, DLFS_IOC_OPEN_MEMBER, NULL));
	EXPECT_ERRNO(ENOTTY, ioctl(root, _IO(DLFS_IOCTL_TYPE, 99)));
}

TEST(io_uring_needs_no_worker_thread_for_a_member_file)
{
	struct stat threads;
	int member;

	if (!use_volume("tcp", "timeout=600"))
		SKIP(return, "DLFS_TRANSPORTS leaves out tcp");
	member = open_member(0);
	for (size_t length = BLOCK; length <= sizeof(buffer); length *= 2)
		ASSERT_EQ(length, read_async(member, length, BLOCK));
	ASSERT_EQ(0, stat("/proc/self/task", &threads));
	EXPECT_EQ(2 + 1, threads.st_nlink);
}

TEST(only_the_true_root_answers)
{
	use_volume("plain", "");
	must(mkdir("/mnt/part", 0755) == 0 && mkdir("/mnt/whole", 0755) == 0);
	ASSERT_EQ(0, mount("sizes", "/mnt/part", NULL, MS_BIND, NULL));
	ASSERT_EQ(0, mount(".", "/mnt/whole", NULL, MS_BIND, NULL));
	expect_refused(_metadata, open("/mnt/part", O_RDONLY), EPERM);
	expect_refused(_metadata, open("sizes", O_RDONLY), EPERM);
	expect_refused(_metadata, open(SMALL_FILE, O_RDONLY), ENOTTY);
	expect_refused(_metadata, open(".", O_PATH), EBADF);
	EXPECT_GE(open_member_at(open("/mnt/whole", O_RDONLY), 0), 0);
}

TEST(who_cannot_read_samples_is_refused_even_with_the_roots_descriptor)
{
	int root;

	use_volume("plain", "uid=1000,gid=1000,mode=0441");
	root = open(".", O_RDONLY);
	become(NOBODY);
	EXPECT_EQ(-EACCES, check_file(BY_READ, SMALL_FILE));
	expect_refused(_metadata, root, EACCES);
}

/* A copy of the mount on which the volume's user 1000 appears as 2000. */
static int idmapped_root(void)
{
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_IDMAP };
	int tree = open_tree(AT_FDCWD, MOUNT_POINT, OPEN_TREE_CLONE);
	pid_t child = fork();
	char path[64];

	if (!child) {
		must(unshare(CLONE_NEWUSER) == 0);
		raise(SIGSTOP);
		_exit(0);
	}
	must(waitpid(child, NULL, WUNTRACED) == child);
	snprintf(path, sizeof(path), "/proc/%d/uid_map", child);
	write_text(path, "1000 2000 1");
	snprintf(path, sizeof(path), "/proc/%d/gid_map", child);
	write_text(path, "1000 2000 1");
	snprintf(path, sizeof(path), "/proc/%d/ns/user", child);
	attributes.userns_fd = open(path, O_RDONLY);
	kill(child, SIGKILL);
	must(mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) == 0);
	return openat(tree, ".", O_RDONLY);
}

TEST(an_idmapped_mount_admits_the_mapped_owner)
{
	int mapped, unmapped;
	struct stat status;

	use_volume("plain", "uid=1000,gid=1000,mode=0400");
	mapped = idmapped_root();
	unmapped = open(".", O_RDONLY);
	become(2000);
	ASSERT_EQ(0, fchdir(mapped) | stat(SMALL_FILE, &status));
	EXPECT_EQ(2000, status.st_uid);
	EXPECT_EQ(0, check_file(BY_READ, SMALL_FILE));
	EXPECT_GE(open_member_at(mapped, 0), 0);
	expect_refused(_metadata, unmapped, EACCES);
}

TEST(an_idmapped_mount_refuses_the_unmapped_owner)
{
	int mapped;

	use_volume("plain", "uid=1000,gid=1000,mode=0400");
	mapped = idmapped_root();
	become(1000);
	EXPECT_ERRNO(EACCES, openat(mapped, SMALL_FILE, O_RDONLY));
	expect_refused(_metadata, mapped, EACCES);
}

TEST(a_member_file_ends_where_the_packer_stopped)
{
	struct volume volume = { .count = 1 };
	struct stat packed, shown;
	int member;

	enter_sandbox();
	must(shell("cp " VOLUMES "/tiny/0 image && yes old | head -c 65536 >>image") == 0);
	must(device_prepare("image", &volume.images[0].device) == 0);
	ASSERT_EQ(0, volume_mount(&volume, ""));
	member = open_member(0);
	ASSERT_EQ(0, stat(VOLUMES "/tiny/0", &packed) | fstat(member, &shown));
	EXPECT_EQ(packed.st_size, shown.st_size);
	EXPECT_EQ(BLOCK, read_async(member, 4 * BLOCK, packed.st_size - BLOCK));
	EXPECT_EQ(0, read_async(member, BLOCK, packed.st_size));
	EXPECT_EQ(10, pread(member, buffer, 4 * BLOCK, packed.st_size - 10));
	EXPECT_EQ(0, pread(member, buffer, BLOCK, packed.st_size + BLOCK));
	EXPECT_EQ(NULL, memmem(buffer, 4 * BLOCK, "old\nold", 7));
}

TEST(a_member_file_cannot_be_written_mapped_or_reopened)
{
	uint64_t range[2] = { 0, BLOCK };
	int member;

	use_volume("plain", "");
	member = open_member(0);
	EXPECT_ERRNO(EBADF, write(member, buffer, BLOCK));
	EXPECT_ERRNO(EBADF, fallocate(member, 0, 0, BLOCK));
	EXPECT_ERRNO(EINVAL, ftruncate(member, 0));
	EXPECT_ERRNO(EROFS, fchmod(member, 0666));
	EXPECT_ERRNO(ENODEV, (long)mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, member, 0));
	EXPECT_ERRNO(ENOTTY, ioctl(member, BLKDISCARD, range));
	EXPECT_ERRNO(ENOTTY, ioctl(member, BLKGETSIZE64, range));
	EXPECT_ERRNO(EROFS, reopen(member, O_RDWR));
	EXPECT_ERRNO(ENXIO, reopen(member, O_RDONLY));
	EXPECT_ERRNO(EINVAL, sendfile(memfd_create("sink", 0), member, NULL, BLOCK));
}

TEST(handed_out_files_keep_the_volume_and_the_module)
{
	const struct dlfs_disk_header *header;
	char state[64];
	int member, directory;

	use_volume("tiny", "");
	snprintf(state, sizeof(state), "%s", sysfs_path("uuid"));
	member = open_member(0);
	directory = open_directory();
	header = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, directory, 0);
	close(directory);
	must(chdir("/mnt") == 0);
	EXPECT_ERRNO(EBUSY, umount(MOUNT_POINT));
	ASSERT_EQ(0, umount2(MOUNT_POINT, MNT_DETACH));
	EXPECT_SHELL(1, "rmmod dlfs");
	ASSERT_EQ(BLOCK, pread(member, buffer, BLOCK, 0));
	EXPECT_TRUE(dlfs_has_magic((void *)buffer));
	close(member);
	EXPECT_EQ(42, le64toh(header->sample_count));
	EXPECT_EQ(0, access(state, F_OK));
	munmap((void *)header, BLOCK);
	EXPECT_ERRNO(ENOENT, access(state, F_OK));
}

TEST(the_directory_maps_as_it_was_packed_and_ends_in_zeros)
{
	const struct dlfs_disk_superblock *super;
	struct volume volume;
	struct stat status;
	const char *bytes;
	int directory;

	enter_sandbox();
	volume_copy(&volume, "lz4");
	super = (void *)volume.images[0].bytes;
	ASSERT_EQ(0, volume_mount(&volume, ""));
	directory = open_directory();
	ASSERT_EQ(0, fstat(directory, &status));
	ASSERT_EQ(le64toh(super->directory_bytes), status.st_size);
	bytes = mmap(NULL, status.st_size + (1 << 20), PROT_READ, MAP_SHARED, directory, 0);
	EXPECT_EQ(0, memcmp(bytes, volume.images[0].bytes + le64toh(super->directory_offset),
			    status.st_size));
	for (size_t at = status.st_size; at % getpagesize(); at++)
		ASSERT_EQ(0, bytes[at]);
	EXPECT_ERRNO(EFAULT, write(memfd_create("sink", 0),
				   bytes + roundup(status.st_size, getpagesize()), 1));
}

TEST(the_directory_never_becomes_writable)
{
	int memory = open("/proc/self/mem", O_RDWR), directory;

	use_volume("plain", "");
	directory = open_directory();
	EXPECT_ERRNO(EBADF, write(directory, "x", 1));
	EXPECT_ERRNO(EROFS, reopen(directory, O_RDWR));
	for (int kind = MAP_SHARED; kind <= MAP_PRIVATE; kind++) {
		void *bytes = mmap(NULL, BLOCK, PROT_READ, kind, directory, 0);

		ASSERT_NE(MAP_FAILED, bytes);
		EXPECT_ERRNO(EACCES, (long)mmap(NULL, BLOCK, PROT_WRITE, kind, directory, 0));
		EXPECT_ERRNO(EACCES, mprotect(bytes, BLOCK, PROT_READ | PROT_WRITE));
		EXPECT_ERRNO(EIO, pwrite(memory, "x", 1, (off_t)bytes));
		EXPECT_EQ(-EFAULT, read_by_ring(open_member(0), 0, bytes, BLOCK));
	}
}

TEST(a_second_mount_with_other_ownership_is_busy)
{
	static const char *const others[] = { "uid=8", "uid=7,gid=1", "uid=7,mode=0400", "" };
	struct volume volume;

	enter_sandbox();
	volume_copy(&volume, "tiny");
	ASSERT_EQ(0, volume_mount(&volume, "uid=7"));
	must(mount("cover", MOUNT_POINT, "tmpfs", 0, NULL) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		EXPECT_EQ(-EBUSY, volume_mount(&volume, others[i]));
	EXPECT_EQ(0, volume_mount(&volume, "uid=7,gid=0,mode=0444"));
}

TEST(only_an_administrator_attaches_a_member)
{
	int attach;

	use_volume("tiny", "");
	attach = open(sysfs_path("attach"), O_WRONLY);
	EXPECT_ERRNO(EINVAL, write(attach, "nonsense", 8));
	become(NOBODY);
	EXPECT_ERRNO(EACCES, open(sysfs_path("attach"), O_WRONLY));
	EXPECT_ERRNO(EPERM, write(attach, "member=/dev/loop0", 17));
}

TEST(the_directory_is_charged_to_whoever_mounts)
{
	struct volume volume = { .count = 1 };

	enter_sandbox();
	must(device_prepare(VOLUMES "/wide/0", &volume.images[0].device) == 0);
	limit_memory("max");
	ASSERT_EQ(0, volume_mount(&volume, "timeout=600"));
	EXPECT_GT(memory_figure("kernel"), WIDE_COUNT * 32);
}

TEST_HARNESS_MAIN
