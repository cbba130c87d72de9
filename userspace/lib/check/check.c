// SPDX-License-Identifier: MIT
/* Finds the members, and checks their superblocks and copies of the directory. */
#include "check.h"

#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "cli.h"
#include "member.h"
#include "memory.h"
#include "volume.h"

#define COMPARE_BYTES (4U << 20)

int check_report(struct check *check, bool is_repaired, const char *format, ...)
{
	struct problem problem = { .is_repaired = is_repaired };
	va_list arguments;
	int error;

	va_start(arguments, format);
	error = vasprintf(&problem.text, format, arguments);
	va_end(arguments);
	if (error < 0)
		return dlfs_no_memory();
	pthread_mutex_lock(&check->lock);
	error = array_push(&check->problems, problem);
	pthread_mutex_unlock(&check->lock);
	if (error)
		free(problem.text);
	return error;
}

int check_read(const struct check *check, uint32_t member, void *blocks, uint64_t length,
	       uint64_t offset)
{
	int error = dlfs_file_device_read(check->devices[member], blocks, length, offset);

	return error ? dlfs_fail(-error, "%s", strerror(-error)) : 0;
}

int check_write(const struct check *check, uint32_t member, const void *blocks, uint64_t length,
		uint64_t offset)
{
	const char *path = check->list.paths[member];
	struct pack_member target = { .path = path, .fd = open(path, O_RDWR | O_CLOEXEC) };
	int error;

	if (target.fd < 0)
		return dlfs_fail(errno, "%s: %m", path);
	dlfs_try_direct_io(target.fd);
	error = pack_member_write(&target, blocks, length, offset);
	if (!error && fdatasync(target.fd))
		error = dlfs_fail(errno, "%s: cannot write: %m", path);
	close(target.fd);
	return error;
}

/* It reads with O_DIRECT where that works, so that the device is checked and not a cache. */
static int open_member(struct check *check, uint32_t index)
{
	const char *path = check->list.paths[index];
	struct dlfs_disk_superblock super;
	int error = dlfs_device_open(&dlfs_pread_backend, path, 0, &super, &check->devices[index]);

	if (!error &&
	    (!dlfs_same_volume(&super, &check->list.super) || le32toh(super.member_index) != index))
		error = dlfs_fail(ESTALE, "%s changed during the check", path);
	return error;
}

static int find_members(struct check *check)
{
	const struct check_options *options = check->options;
	int error;

	for (size_t index = 0; index < options->path_count; index++)
		if (refuse_url(options->paths[index]))
			return -EINVAL;
	if (options->path_count == 1)
		error = dlfs_members_find(options->paths[0], &check->list);
	else
		error = dlfs_members_gather(options->paths, options->path_count, true,
					    &check->list);
	if (error)
		return error;
	check->devices = calloc(check->list.count, sizeof(void *));
	if (!check->devices)
		return dlfs_no_memory();
	for (uint32_t index = 0; index < check->list.count && !error; index++)
		if (check->list.paths[index])
			error = open_member(check, index);
	return error;
}

static int report_absent_members(struct check *check)
{
	uint32_t absent = 0;
	int error = 0;

	for (uint32_t index = 0; index < check->list.count && !error; index++) {
		if (check->list.paths[index])
			continue;
		absent += index != check->rebuilt_member;
		error = check_report(check, index == check->rebuilt_member, "member %u is absent",
				     index);
	}
	if (!error && check->list.problem)
		error = check_report(check, !absent, "%s", check->list.problem);
	return error;
}

static int load_directory(struct check *check)
{
	char first_fault[DLFS_MESSAGE_BYTES] = "no member with a copy of the directory is present";
	const struct dlfs_disk_superblock *super = &check->list.super;

	check->directory_bytes = dlfs_map_private(le64toh(super->directory_bytes));
	if (!check->directory_bytes)
		return dlfs_fail(ENOMEM, "no memory for a directory of %s",
				 dlfs_format_size(le64toh(super->directory_bytes)).text);
	for (uint32_t index = check->list.count; index--;) {
		struct dlfs_device *device = check->devices[index];
		int error;

		if (!device || !device->super.directory_offset)
			continue;
		error = dlfs_directory_read(device, check->directory_bytes, false);
		if (!error && !dlfs_directory_bind(&check->dir, check->directory_bytes, super))
			check->directory_member = index;
		if (!error || error == -ENOMEM)
			return error;
		snprintf(first_fault, sizeof(first_fault), "member %u (%.400s): %.500s", index,
			 check->list.paths[index], dlfs_error());
	}
	return check_report(check, false, "%s; nothing more can be checked", first_fault);
}

static int compare_directory(struct check *check, uint32_t index, uint64_t offset, char *buffer)
{
	const char *good = check->directory_bytes, *fault = NULL;
	bool repair = check->options->repair;

	for (uint64_t at = 0; at < check->dir.bytes; at += COMPARE_BYTES) {
		uint64_t length = MIN(check->dir.bytes - at, COMPARE_BYTES);
		int error = check_read(check, index, buffer, length, offset + at);

		if (!error && !memcmp(buffer, good + at, length))
			continue;
		fault = error ? "cannot be read" : "is damaged";
		error = repair ? check_write(check, index, good + at, length, offset + at) : 0;
		if (error)
			return error;
	}
	if (!fault)
		return 0;
	return check_report(check, repair, "member %u (%s): its copy of the directory %s", index,
			    check->list.paths[index], fault);
}

static int check_member(struct check *check, uint32_t index, char *buffer)
{
	struct dlfs_disk_superblock super = check->devices[index]->super;

	if (!dlfs_member_matches(&check->dir, &super)) {
		/* Offsets from the directory cannot be trusted on it, least of all for a repair. */
		dlfs_device_put(check->devices[index]);
		check->devices[index] = NULL;
		return check_report(check, false,
				    "member %u (%s): its superblock disagrees with the directory",
				    index, check->list.paths[index]);
	}
	if (!super.directory_offset || index == check->directory_member)
		return 0;
	return compare_directory(check, index, le64toh(super.directory_offset), buffer);
}

static int check_members(struct check *check)
{
	char *buffer = blocks_allocate(COMPARE_BYTES);
	int error = buffer ? 0 : dlfs_no_memory();

	for (uint32_t index = 0; index < check->list.count && !error; index++)
		if (check->list.paths[index])
			error = check_member(check, index, buffer);
	blocks_free(buffer, COMPARE_BYTES);
	return error;
}

static int check_tables(struct check *check)
{
	static int (*const steps[])(struct check *) = {
		check_folders, check_names, check_trees,  check_chunks,
		check_entries, check_views, check_labels,
	};
	int error = 0;

	for (size_t step = 0; step < ARRAY_SIZE(steps) && !error; step++)
		error = steps[step](check);
	check->tables_are_sound = !error;
	if (error != -EFSCORRUPTED)
		return error;
	return check_report(check, false, "damaged directory: %s; the samples cannot be checked",
			    dlfs_error());
}

int check_volume(struct check *check, const struct check_options *options)
{
	int error;

	*check = (struct check){
		.options = options,
		.progress.enabled = options->progress,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.directory_member = NO_MEMBER,
		.rebuilt_member = NO_MEMBER,
	};
	error = find_members(check);
	if (error == -EFSCORRUPTED)
		return check_report(check, false, "%s", dlfs_error());
	if (!error)
		error = load_directory(check);
	if (!error && check->directory_member != NO_MEMBER)
		error = check_members(check);
	if (!error && check->directory_member != NO_MEMBER)
		error = check_tables(check);
	if (!error && check->tables_are_sound && options->rebuild_path)
		error = rebuild_member(check);
	else if (!error && check->tables_are_sound && !options->metadata_only)
		error = check_data(check);
	return error ? error : report_absent_members(check);
}

void check_free(struct check *check)
{
	for (uint32_t index = 0; check->devices && index < check->list.count; index++)
		dlfs_device_put(check->devices[index]);
	for (size_t index = 0; index < check->problems.count; index++)
		free(check->problems.items[index].text);
	blocks_free(check->directory_bytes, le64toh(check->list.super.directory_bytes));
	free(check->devices);
	free(check->stored);
	free(check->first_stored);
	free(check->auxiliary_views);
	free(check->problems.items);
	free(check->damages.items);
	dlfs_members_free(&check->list);
}
