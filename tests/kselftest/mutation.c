// SPDX-License-Identifier: MIT
/*
 * Volumes that are wrong in seeded, random ways. DLFS_MUTATIONS says how many each test mounts,
 * and DLFS_SEED which. The guest's runner fails on any warning that the kernel prints meanwhile.
 */
#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "dlfs_ioctl.h"
#include "harness.h"

#define DEFAULT_MUTATIONS 90
/* A mutated folder can claim the same children as all the others. */
#define MOST_VISITS 200
#define MOST_FILES 64
#define MEMORY_ALLOWED (128 << 20)

static const char *const bases[] = { "tiny",	    "tiny-lz4", "tiny-zstd",
				     "tiny-mirror", "fields",	"records" };
static char buffer[2 << 20];
static uint64_t random_state;

static uint64_t pick(uint64_t below)
{
	return next_random(&random_state) % below;
}

static unsigned int setting(const char *name, unsigned int fallback)
{
	const char *text = getenv(name);

	return text && *text ? strtoul(text, NULL, 10) : fallback;
}

static unsigned int start_rounds(unsigned int base)
{
	random_state = (uint64_t)setting("DLFS_SEED", 1) << 8 | base;
	return howmany(setting("DLFS_MUTATIONS", DEFAULT_MUTATIONS), ARRAY_SIZE(bases));
}

/* Changes a field of 1 to 8 bytes to the kind of value that finds a missing check. */
static void mutate_field(uint8_t *bytes, size_t length)
{
	size_t width = MIN((size_t)1 << MAX(pick(4), pick(4)), length & -length);
	uint8_t *field = bytes + pick(length / width) * width;
	uint64_t value = 0, other = 0;

	memcpy(&value, field, width);
	memcpy(&other, bytes + pick(length / width) * width, width);
	const uint64_t choices[] = {
		0,
		UINT64_MAX,
		value + 1,
		value - 1,
		value + (1ULL << pick(8 * width)),
		value ^ 1ULL << pick(8 * width),
		other,
		pick(64),
		next_random(&random_state),
	};
	memcpy(field, &choices[pick(ARRAY_SIZE(choices))], width);
}

static void mutate_directory(struct dlfs_disk_header *header, const struct dlfs_disk_header *sound)
{
	const struct dlfs_disk_section *section;

	if (!pick(10)) {
		if (pick(2))
			mutate_field((uint8_t *)header,
				     offsetof(struct dlfs_disk_header, mode) + 4);
		else
			mutate_field((uint8_t *)header->sections,
				     DLFS_SECTION_KNOWN * sizeof(*section));
		return;
	}
	do
		section = &sound->sections[pick(DLFS_SECTION_KNOWN)];
	while (!section->bytes);
	mutate_field((uint8_t *)header + le64toh(section->offset), le64toh(section->bytes));
}

static uint32_t seal_directory(struct dlfs_disk_header *header, uint64_t size)
{
	for (int type = 0; type < DLFS_SECTION_SLOTS; type++) {
		struct dlfs_disk_section *section = &header->sections[type];
		uint64_t offset = le64toh(section->offset);
		uint64_t bytes = dlfs_round_to_block(le64toh(section->bytes));

		if (offset <= size && bytes <= size - offset)
			section->checksum = htole32(dlfs_crc32c(0, (char *)header + offset, bytes));
	}
	return dlfs_crc32c(0, header, sizeof(*header));
}

/* `sound` is the first member as packed. Every member of these volumes has the directory. */
static void mutate(struct volume *volume, const uint8_t *sound)
{
	uint64_t size = le64toh(((const struct dlfs_disk_superblock *)sound)->directory_bytes);
	size_t offset = volume->images[0].size - size;
	struct dlfs_disk_header *header = (void *)(volume->images[0].bytes + offset);
	uint32_t checksum;

	for (int changes = 1 + pick(6); changes; changes--)
		mutate_directory(header, (const void *)(sound + offset));
	/* Stored bytes are what the decompressors parse. */
	for (int changes = pick(4) ? 0 : 50; changes; changes--)
		mutate_field(volume->images[0].bytes + DLFS_BLOCK_BYTES, offset - DLFS_BLOCK_BYTES);
	checksum = seal_directory(header, size);
	for (struct image *image = volume->images; image < volume->images + volume->count;
	     image++) {
		struct dlfs_disk_superblock *super = (void *)image->bytes;

		memmove(image->bytes + image->size - size, header, size);
		super->directory_checksum = htole32(checksum);
		if (!pick(12))
			mutate_field((uint8_t *)&super->member_index, 32);
		seal_superblock(super);
	}
}

static void exercise_file(const char *path, uint64_t size)
{
	int fd = open(path, O_RDONLY);

	posix_fadvise(fd, pick(size + 1), 0, pick(2) ? POSIX_FADV_WILLNEED : POSIX_FADV_DONTNEED);
	close(fd);
	read_by(pick(ACCESS_COUNT), path, 0, buffer, sizeof(buffer));
	read_by(pick(ACCESS_COUNT), path, pick(size + 1), buffer, 70000);
	read_by(pick(ACCESS_COUNT), path, size - MIN(size, 10), buffer, 100);
}

static void exercise_folder(const char *path, unsigned int *visits)
{
	DIR *folder = opendir(path);
	struct dirent *entry;

	while (folder && ++*visits < MOST_VISITS && (entry = readdir(folder))) {
		char child[PATH_MAX];
		struct stat status;

		must(!strchr(entry->d_name, '/'));
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		    snprintf(child, sizeof(child), "%s/%s", path, entry->d_name) >= sizeof(child) ||
		    stat(child, &status))
			continue;
		must(!(status.st_mode & (S_ISUID | S_ISGID | 0222)));
		if (S_ISDIR(status.st_mode))
			exercise_folder(child, visits);
		else
			exercise_file(child, status.st_size);
	}
	if (folder) {
		seekdir(folder, pick(300));
		(void)readdir(folder);
		closedir(folder);
	}
}

static void exercise_member(const struct image *image)
{
	struct dlfs_member_request request = { 0 };
	int root = open(".", O_RDONLY), member = ioctl(root, DLFS_IOC_OPEN_MEMBER, &request);

	must(member < 0 || lseek(member, 0, SEEK_END) <= image->size);
	close(member);
	close(root);
}

static void restore(struct volume *volume, const struct volume *sound)
{
	for (unsigned int index = 0; index < volume->count; index++)
		memcpy(volume->images[index].bytes, sound->images[index].bytes,
		       sound->images[index].size);
}

TEST(a_mutated_volume_is_refused_or_served)
{
	unsigned int refused = 0, served = 0;

	enter_sandbox();
	limit_memory("max");
	for (unsigned int base = 0; base < ARRAY_SIZE(bases); base++) {
		struct volume volume, sound;

		volume_copy(&volume, bases[base]);
		volume_copy(&sound, bases[base]);
		for (unsigned int round = start_rounds(base); round; round--) {
			unsigned int visits = 0;

			restore(&volume, &sound);
			mutate(&volume, sound.images[0].bytes);
			if (volume_mount(&volume, "timeout=600")) {
				refused++;
				continue;
			}
			served++;
			exercise_folder(".", &visits);
			exercise_member(&volume.images[0]);
			unmount();
		}
		volume_free(&volume);
		volume_free(&sound);
	}
	TH_LOG("%u served, %u refused, at most %lld MiB", served, refused, memory_peak() >> 20);
	EXPECT_GT(served, refused);
	EXPECT_GT(refused, 0);
	EXPECT_LT(memory_peak(), MEMORY_ALLOWED);
}

static struct known_file {
	char *path;
	char *bytes;
	size_t size;
} known_files[MOST_FILES];
static unsigned int known_count;

static int remember(const char *path, const struct stat *status, int kind)
{
	struct known_file *file = &known_files[known_count];

	if (kind != FTW_F)
		return 0;
	must(known_count++ < MOST_FILES);
	file->size = status->st_size;
	free(file->path);
	file->path = strdup(path);
	file->bytes = realloc(file->bytes, file->size + 1);
	return read_by(BY_READ, path, 0, file->bytes, file->size) != file->size;
}

/* Returns how many files gave EIO. */
static unsigned int compare_with_known(struct __test_metadata *_metadata)
{
	unsigned int failed = 0;

	for (const struct known_file *file = known_files; file < known_files + known_count;
	     file++) {
		ssize_t result = read_by(pick(ACCESS_COUNT), file->path, 0, buffer, sizeof(buffer));

		failed += result == -EIO;
		if (result == -EIO)
			continue;
		ASSERT_EQ(file->size, result);
		ASSERT_EQ(0, memcmp(buffer, file->bytes, file->size));
	}
	return failed;
}

/* Most of a volume is a few long files, so some flips are kept near its two ends. */
static void flip_bit(struct image *image)
{
	size_t reach = pick(2) ? image->size : MIN(image->size, 100000), at = pick(reach);

	image->bytes[pick(4) ? at : image->size - 1 - at] ^= 1 << pick(8);
}

TEST(flipped_bits_never_give_wrong_bytes)
{
	unsigned int refused = 0, failed = 0;

	enter_sandbox();
	for (unsigned int base = 0; base < ARRAY_SIZE(bases); base++) {
		struct volume volume, sound;

		volume_copy(&volume, bases[base]);
		volume_copy(&sound, bases[base]);
		ASSERT_EQ(0, volume_mount(&volume, "timeout=600"));
		known_count = 0;
		ASSERT_EQ(0, ftw(".", remember, 16));
		unmount();
		for (unsigned int round = start_rounds(base); round; round--) {
			restore(&volume, &sound);
			for (int flips = 1 + pick(3); flips; flips--)
				flip_bit(&volume.images[pick(volume.count)]);
			if (volume_mount(&volume, "timeout=600")) {
				refused++;
				continue;
			}
			failed += compare_with_known(_metadata);
			unmount();
		}
		volume_free(&volume);
		volume_free(&sound);
	}
	TH_LOG("%u volumes refused, %u files gave EIO", refused, failed);
	EXPECT_GT(refused, 0);
	EXPECT_GT(failed, 0);
}

TEST_HARNESS_MAIN
