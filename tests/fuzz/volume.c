// SPDX-License-Identifier: MIT
/*
 * The input picks a golden volume and changes it; then all metadata checksums are made right
 * again. Nothing may crash, and what fsck.dlfs calls clean the library must read without a fault.
 */
#include "harness.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>

#include "dlfs_directory.h"
#include "support.h"

#define MOST_IMAGES 32
#define MOST_IMAGE_BYTES (2U << 20)
#define MOST_VISITS 100
#define SUPERBLOCK_FIELD_BYTES offsetof(struct dlfs_disk_superblock, reserved)
#define HEADER_FIELD_BYTES offsetof(struct dlfs_disk_header, reserved)

/* After the sections, by their types. */
enum region {
	REGION_SUPERBLOCK = DLFS_SECTION_KNOWN,
	REGION_HEADER,
	REGION_SECTION_TABLE,
	REGION_DATA,
	REGION_COUNT,
};

static struct image {
	uint8_t *bytes;
	size_t size;
} images[MOST_IMAGES];
static size_t image_count;
static _Alignas(DLFS_BLOCK_BYTES) uint8_t changed[MOST_IMAGE_BYTES], buffer[MOST_IMAGE_BYTES];

/* Whether every call must succeed. */
static bool is_sound;

static bool works(int64_t result)
{
	require(result >= 0 || !is_sound);
	return result >= 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	char pattern[PATH_MAX], *slash = strrchr((*argv)[0], '/');
	glob_t found;

	(void)argc;
	snprintf(pattern, sizeof(pattern), "%.*sgolden/*.img",
		 slash ? (int)(slash + 1 - (*argv)[0]) : 0, (*argv)[0]);
	require(!glob(pattern, 0, NULL, &found) && found.gl_pathc <= MOST_IMAGES);
	for (size_t index = 0; index < found.gl_pathc; index++) {
		FILE *file = fopen(found.gl_pathv[index], "re");
		struct image *image = &images[image_count];

		require(file);
		image->size = fread(changed, 1, sizeof(changed), file);
		fclose(file);
		if (!((struct dlfs_disk_superblock *)changed)->directory_offset)
			continue;
		image->bytes = malloc(image->size);
		require(image->bytes);
		memcpy(image->bytes, changed, image->size);
		image_count++;
	}
	globfree(&found);
	return 0;
}

static size_t directory_offset(const struct image *image)
{
	return le64toh(((const struct dlfs_disk_superblock *)image->bytes)->directory_offset);
}

/* Returns the region's length. */
static size_t find_region(const struct image *image, uint32_t region, size_t *start)
{
	const struct dlfs_disk_header *header =
		(const void *)(image->bytes + directory_offset(image));

	*start = directory_offset(image);
	switch (region) {
	case REGION_SUPERBLOCK:
		*start = 0;
		return SUPERBLOCK_FIELD_BYTES;
	case REGION_HEADER:
		return HEADER_FIELD_BYTES;
	case REGION_SECTION_TABLE:
		*start += offsetof(struct dlfs_disk_header, sections);
		return (DLFS_SECTION_KNOWN + 1) * sizeof(*header->sections);
	case REGION_DATA:
		*start = DLFS_BLOCK_BYTES;
		return directory_offset(image) - DLFS_BLOCK_BYTES;
	default:
		*start += le64toh(header->sections[region].offset);
		return le64toh(header->sections[region].bytes);
	}
}

/* A change takes eight bytes: region, offset (2), how, value (4). */
static void apply_change(const struct image *image, const uint8_t **data, size_t *size)
{
	size_t start,
		length = find_region(image, take_number(data, size, 1) % REGION_COUNT, &start);
	uint32_t offset = take_number(data, size, 2), how = take_number(data, size, 1);
	uint32_t value = take_number(data, size, 4), word;
	uint8_t *at = changed + start + (length ? offset % length : 0);

	if (!length)
		return;
	if (how % 4)
		at -= (uintptr_t)at % sizeof(word);
	memcpy(&word, at, sizeof(word));
	if (how % 4 == 0)
		word ^= value & 0xff;
	else if (how % 4 == 1)
		word = value;
	else if (how % 4 == 2)
		word += (uint32_t)(int8_t)value;
	else
		memcpy(&word, changed + start + (value % length & ~(sizeof(word) - 1)),
		       sizeof(word));
	memcpy(at, &word, how % 4 ? sizeof(word) : 1);
}

static void repair_checksums(const struct image *image)
{
	struct dlfs_disk_superblock *super = (void *)changed;
	struct dlfs_disk_header *header = (void *)(changed + directory_offset(image));
	uint64_t room = image->size - directory_offset(image);

	for (int type = 0; type < DLFS_SECTION_SLOTS; type++) {
		struct dlfs_disk_section *section = &header->sections[type];
		uint64_t offset = le64toh(section->offset),
			 bytes = dlfs_round_to_block(le64toh(section->bytes));

		if (offset <= room && bytes <= room - offset)
			section->checksum = htole32(dlfs_crc32c(0, (char *)header + offset, bytes));
	}
	super->directory_checksum = htole32(dlfs_crc32c(0, header, sizeof(*header)));
	super->checksum = htole32(dlfs_crc32c(0, changed + DLFS_SUPERBLOCK_CHECKED_FROM,
					      sizeof(*super) - DLFS_SUPERBLOCK_CHECKED_FROM));
}

static void walk_folder(struct dlfs_volume *volume, uint64_t folder, int *visits)
{
	struct dlfs_stat status = { .size = sizeof(status) };
	struct dlfs_dirent child;
	uint64_t cursor = 0;
	int more;

	while (++*visits < MOST_VISITS &&
	       works(more = dlfs_readdir(volume, folder, &cursor, &child)) && more) {
		require(!strchr(child.name, '/') && strcmp(child.name, "..") != 0);
		if (!works(dlfs_stat_node(volume, child.node, &status)))
			continue;
		if (child.is_folder) {
			walk_folder(volume, child.node, visits);
			continue;
		}
		works(dlfs_pread(volume, child.node, buffer, sizeof(buffer), 0));
		works(dlfs_pread(volume, child.node, buffer, 1000, status.bytes / 2));
	}
}

static void describe_sample(struct dlfs_volume *volume, uint64_t id)
{
	char text[DLFS_PATH_BYTES];
	struct dlfs_field fields[4];
	uint64_t size, found;
	int64_t label;
	int count;

	if (works(dlfs_sample_path(volume, id, text, sizeof(text))))
		works(dlfs_lookup(volume, text, &found));
	if (works(dlfs_sample_columns(volume, id, 1, &size, &label)))
		dlfs_class_name(volume, (uint64_t)label, text, sizeof(text));
	count = dlfs_sample_fields(volume, id, fields, ARRAY_SIZE(fields));
	for (int index = 0; works(count) && index < MIN(count, (int)ARRAY_SIZE(fields)); index++)
		works(dlfs_field_name(volume, fields[index].name, text, sizeof(text)));
}

static void read_epoch(struct dlfs_selection *selection, uint32_t shuffle)
{
	struct dlfs_loader_options options = { .size = sizeof(options),
					       .shuffle = shuffle,
					       .batch_size = 7,
					       .memory_budget = 4U << 20 };
	struct dlfs_loader *loader;
	struct dlfs_batch *batch;
	uint64_t delivered = 0;
	int more;

	if (!works(dlfs_loader_open(selection, &options, &loader)))
		return;
	while (works(more = dlfs_loader_next(loader, &batch)) && more) {
		for (size_t index = 0; index < batch->count; index++)
			memcpy(buffer, batch->data[index],
			       MIN(batch->sizes[index], sizeof(buffer)));
		delivered += batch->count;
		dlfs_batch_release(batch);
	}
	require(!is_sound || delivered == dlfs_selection_count(selection));
	dlfs_loader_close(loader);
}

static void use_volume(struct dlfs_volume *volume, uint32_t choice)
{
	static struct dlfs_group_info group = { .size = sizeof(group) };
	struct dlfs_info info = { .size = sizeof(info) };
	struct dlfs_stat root = { .size = sizeof(root) };
	struct dlfs_selection *selection;
	int visits = 0;

	require(!dlfs_get_info(volume, &info));
	for (uint32_t index = 0; index < info.groups; index++)
		works(dlfs_get_group(volume, index, &group));
	if (works(dlfs_stat_path(volume, "", &root)))
		walk_folder(volume, root.node, &visits);
	for (uint64_t id = 0; id < MIN(info.samples, MOST_VISITS); id++)
		describe_sample(volume, id);
	if (choice & 4 ? dlfs_select_glob(volume, "**/*1*", &selection) :
			 dlfs_select_folder(volume, choice & 8 ? "train" : "", &selection))
		return;
	if (dlfs_selection_count(selection))
		read_epoch(selection, choice & 3);
	dlfs_selection_free(selection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const repack[] = { "--from", "in.img,", NULL };
	const struct image *image = &images[take_number(&data, &size, 1) % image_count];
	uint32_t choice = take_number(&data, &size, 1);
	struct dlfs_open_options options = { .size = sizeof(options),
					     .backend = choice & 16 ? "pread" : NULL };
	struct dlfs_volume *volume;

	memcpy(changed, image->bytes, image->size);
	while (size)
		apply_change(image, &data, &size);
	repair_checksums(image);
	write_file("in.img", changed, image->size);
	is_sound = is_clean("in.img");
	if (!works(dlfs_open(scratch_path("in.img,"), &options, &volume)))
		return 0;
	use_volume(volume, choice);
	dlfs_close(volume);
	if (choice >> 5 == 1 && !pack_with("out.img", repack) && is_sound)
		require(is_clean("out.img"));
	join_background_threads();
	return 0;
}
