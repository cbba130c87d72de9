// SPDX-License-Identifier: MIT
/* dlfs cache: lists, fills and empties the disk cache. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"
#include "commands.h"
#include "disk_cache.h"

#define ANY_UUID "????????[-]????[-]????[-]????[-]????????????"
#define READ_BYTES ((size_t)16 << 20)

static const char usage[] =
	"Usage: dlfs cache ls | warm VOLUME [FOLDER] | clean [NAME]  [OPTION]...\n"
	"ls lists the volumes in the disk cache. warm reads a volume, or one folder of it, into the\n"
	"cache. clean removes the volume with that name or UUID, or all that nobody has open.\n";

struct cached_volume {
	struct dlfs_cached_member total; /* of its members */
	bool is_whole_copy;		 /* from release 0.1, in a folder named by the UUID */
};

struct request {
	struct dlfs_open_options open;
	bool is_json;
	const char *folder;
	int own_folder; /* the user's within it; negative if there is none */
	int lock;	/* on that, or negative */
	ARRAY_OF(struct cached_volume) volumes;
};

static const struct cli_option options[] = {
	{ "json", NULL, "list as JSON", CLI_FLAG(struct request, is_json) },
	{ 0 },
};

static int add_to_volume(struct request *request, const struct dlfs_cached_member *member,
			 bool is_whole_copy)
{
	struct cached_volume added = { *member, is_whole_copy };

	for (size_t i = 0; i < request->volumes.count; i++) {
		struct dlfs_cached_member *total = &request->volumes.items[i].total;

		if (strcmp(total->uuid, member->uuid) != 0 ||
		    request->volumes.items[i].is_whole_copy != is_whole_copy)
			continue;
		total->member_bytes += member->member_bytes;
		total->disk_bytes += member->disk_bytes;
		total->is_open |= member->is_open;
		total->last_used.tv_sec = MAX(total->last_used.tv_sec, member->last_used.tv_sec);
		if (strcmp(member->origin, total->origin) < 0)
			memcpy(total->origin, member->origin, sizeof(total->origin));
		return 0;
	}
	return array_push(&request->volumes, added);
}

static int add_member(const struct dlfs_cached_member *member, void *context)
{
	return add_to_volume(context, member, false);
}

/* The images of whole copies, finished or not. The working folder is the cache's. */
static void find_copied_images(const char *uuid, glob_t *found)
{
	char pattern[128];

	snprintf(pattern, sizeof(pattern), "%s{,.partial}/[0-9]*.img", uuid);
	glob(pattern, GLOB_BRACE, NULL, found);
}

static int add_whole_copies(struct request *request)
{
	glob_t found = { 0 };
	int error = 0;

	find_copied_images(ANY_UUID, &found);
	for (size_t i = 0; !error && i < found.gl_pathc; i++) {
		struct dlfs_cached_member member = { .origin = "(a whole copy, no longer used)" };
		struct stat status;

		if (lstat(found.gl_pathv[i], &status) || status.st_uid != geteuid())
			continue;
		snprintf(member.uuid, sizeof(member.uuid), "%.36s", found.gl_pathv[i]);
		member.member_bytes = member.disk_bytes = (uint64_t)status.st_size;
		member.last_used = status.st_mtim;
		/* Only a copy has a lock beside it; a user's own images must never be removed. */
		snprintf(member.volume_name, sizeof(member.volume_name), "%s.lock", member.uuid);
		if (access(member.volume_name, F_OK))
			continue;
		member.volume_name[0] = 0;
		error = add_to_volume(request, &member, true);
	}
	globfree(&found);
	return error;
}

static void list_as_json(const struct request *request)
{
	json_object *root = json_add_array(NULL, NULL);

	for (size_t i = 0; i < request->volumes.count; i++) {
		const struct dlfs_cached_member *total = &request->volumes.items[i].total;
		json_object *row = json_add_object(root, NULL);

		json_add_text(row, "uuid", total->uuid);
		json_add_text(row, "name", total->volume_name);
		json_add_text(row, "origin", total->origin);
		json_add_number(row, "cached_bytes", total->disk_bytes);
		json_add_number(row, "volume_bytes", total->member_bytes);
		json_add_signed(row, "last_used", total->last_used.tv_sec);
		json_add_bool(row, "open", total->is_open);
	}
	json_print(stdout, root);
}

static void list(const struct request *request)
{
	printf("%-36s %10s %10s  %-16s  %s\n", "UUID", "CACHED", "OF", "LAST USED", "ORIGIN");
	for (size_t i = 0; i < request->volumes.count; i++) {
		const struct dlfs_cached_member *total = &request->volumes.items[i].total;
		char used[32] = "open now";
		struct tm local;

		if (!total->is_open && localtime_r(&total->last_used.tv_sec, &local))
			strftime(used, sizeof(used), "%F %R", &local);
		print_text(total->uuid);
		printf(" %10s %10s  %-16s  ", dlfs_format_size(total->disk_bytes).text,
		       dlfs_format_size(total->member_bytes).text, used);
		print_path(total->origin, false);
	}
}

static int remove_whole_copy(const char *uuid)
{
	static const char *const leftovers[] = { "", ".partial", ".lock" };
	glob_t found = { 0 };
	int error = 0;

	find_copied_images(uuid, &found);
	for (size_t i = 0; !error && i < found.gl_pathc; i++)
		if (unlink(found.gl_pathv[i]))
			error = dlfs_fail(errno, "%s: %m", found.gl_pathv[i]);
	globfree(&found);
	for (size_t i = 0; !error && i < ARRAY_SIZE(leftovers); i++) {
		char name[64];

		snprintf(name, sizeof(name), "%s%s", uuid, leftovers[i]);
		remove(name);
	}
	return error;
}

struct removal {
	int folder;
	const char *uuid;
};

static int remove_member(const struct dlfs_cached_member *member, void *context)
{
	const struct removal *removal = context;

	if (strcmp(member->uuid, removal->uuid) == 0 && unlinkat(removal->folder, member->file, 0))
		return dlfs_fail(errno, "%s: %m", member->file);
	return 0;
}

static int clean(const struct request *request, const char *name)
{
	size_t matches = 0, open_count = 0;
	uint64_t freed_bytes = 0;
	int error = 0;

	for (size_t i = 0; !error && i < request->volumes.count; i++) {
		const struct cached_volume *volume = &request->volumes.items[i];
		const struct dlfs_cached_member *total = &volume->total;

		if (name && (!*name || (strcmp(name, total->uuid) != 0 &&
					strcmp(name, total->volume_name) != 0)))
			continue;
		matches++;
		open_count += total->is_open;
		if (total->is_open)
			continue;
		error = volume->is_whole_copy ?
				remove_whole_copy(total->uuid) :
				dlfs_cache_each(
					request->own_folder, remove_member,
					&(struct removal){ request->own_folder, total->uuid });
		freed_bytes += total->disk_bytes;
	}
	if (error)
		return error;
	if (name && !matches)
		return dlfs_fail(ENOENT, "%s: the cache has no volume of that name or UUID", name);
	if (name && open_count)
		return dlfs_fail(EBUSY, "%s: a process has it open", name);
	printf("Freed %s.\n", dlfs_format_size(freed_bytes).text);
	if (open_count)
		printf("Volumes kept, since they are open: %zu.\n", open_count);
	return 0;
}

/* Finds the volumes, and leaves the cache locked. */
static int survey(struct request *request)
{
	int error = 0;

	request->own_folder = dlfs_cache_folder_open(request->folder, false);
	if (request->own_folder < 0 && request->own_folder != -ENOENT)
		return request->own_folder;
	if (chdir(request->folder))
		return dlfs_fail(errno, "%s: %m", request->folder);
	request->lock = request->own_folder < 0 ? -1 : dlfs_cache_lock(request->own_folder);
	if (request->own_folder >= 0)
		error = request->lock < 0 ?
				request->lock :
				dlfs_cache_each(request->own_folder, add_member, request);
	return error ? error : add_whole_copies(request);
}

static int read_samples(struct dlfs_volume *volume, const char *folder)
{
	const struct dlfs_loader_options settings = { .size = sizeof(settings),
						      .shuffle = DLFS_SHUFFLE_CHUNK,
						      .batch_size = 16 };
	struct dlfs_selection *selection;
	struct dlfs_loader *loader = NULL;
	struct dlfs_batch *batch;
	int result = dlfs_select_folder(volume, folder, &selection);

	if (!result)
		result = dlfs_loader_open(selection, &settings, &loader);
	while (result >= 0 && (result = dlfs_loader_next(loader, &batch)) > 0)
		dlfs_batch_release(batch);
	dlfs_loader_close(loader);
	dlfs_selection_free(selection);
	return result;
}

/* Annotations and the like, which no epoch reads. Their nodes follow those of the samples. */
static int read_other_files(struct dlfs_volume *volume, const struct dlfs_info *info)
{
	struct dlfs_stat stat = { .size = sizeof(stat) };
	char *buffer = malloc(READ_BYTES);
	int64_t done = buffer ? 0 : dlfs_no_memory();

	for (uint64_t node = info->samples;
	     done >= 0 && !dlfs_stat_node(volume, node, &stat) && !stat.is_folder; node++)
		for (uint64_t at = 0; done >= 0 && !stat.samples && at < stat.bytes;
		     at += READ_BYTES)
			done = dlfs_pread(volume, node, buffer, READ_BYTES, at);
	free(buffer);
	return (int)MIN(done, 0);
}

static int warm(struct request *request, const char *source, const char *folder)
{
	struct dlfs_volume *volume = open_volume(source, &request->open);
	struct dlfs_info info = { .size = sizeof(info) };
	uint64_t cached_bytes = 0, volume_bytes;
	int error = dlfs_get_info(volume, &info);

	if (!error)
		error = read_samples(volume, folder ? folder : "");
	if (!error && !folder)
		error = read_other_files(volume, &info);
	if (!error)
		error = survey(request);
	for (size_t i = 0; i < request->volumes.count; i++)
		if (strcmp(request->volumes.items[i].total.uuid, info.uuid) == 0 &&
		    !request->volumes.items[i].is_whole_copy)
			cached_bytes = request->volumes.items[i].total.disk_bytes;
	if (!error && !cached_bytes)
		error = dlfs_fail(ENOSPC, "nothing was cached: %s", info.io_notes);
	/* The cache's files also hold padding, so they can be a little larger than the volume. */
	volume_bytes = info.stored_bytes + info.directory_bytes;
	if (!error)
		printf("The cache holds %s of the volume's %s.\n",
		       dlfs_format_size(MIN(cached_bytes, volume_bytes)).text,
		       dlfs_format_size(volume_bytes).text);
	dlfs_close(volume);
	return error;
}

int command_cache(int argc, char **argv)
{
	struct request request = { .open.size = sizeof(request.open), .lock = -1 };
	const struct cli_syntax syntax = {
		.usage = usage,
		.notes = volume_notes,
		.groups = { { options, &request }, { open_options, &request.open } },
		.least_operands = 1,
		.most_operands = 3,
	};
	struct cli_arguments arguments = cli_parse(argc, argv, &syntax);
	int count = arguments.operand_count, error;
	const char *verb = arguments.operands[0], *name = count > 1 ? arguments.operands[1] : NULL;
	bool is_listing = strcmp(verb, "ls") == 0 && count == 1;

	request.folder = request.open.cache_dir ?: getenv("DLFS_CACHE_DIR");
	if (!request.folder || !*request.folder)
		cli_refuse(&syntax, "give --cache-dir, or set DLFS_CACHE_DIR");
	if (strcmp(verb, "warm") == 0 && name)
		error = warm(&request, name, count > 2 ? arguments.operands[2] : NULL);
	else if (is_listing)
		error = survey(&request);
	else if (strcmp(verb, "clean") == 0 && count <= 2)
		error = survey(&request) ?: clean(&request, name);
	else
		cli_refuse(&syntax, "say ls, warm VOLUME [FOLDER] or clean [NAME]");
	/* Before printing, since a pager may keep this process waiting. */
	if (request.lock >= 0)
		dlfs_cache_unlock(request.lock);
	if (!error && is_listing)
		(request.is_json ? list_as_json : list)(&request);
	free(request.volumes.items);
	return exit_status(error);
}
