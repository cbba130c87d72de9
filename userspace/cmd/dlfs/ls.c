// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>

#include "arguments.h"
#include "commands.h"

static const char usage[] =
	"Usage: dlfs ls [OPTION]... VOLUME [PATH]\n"
	"Lists a folder, the root by default: its files by name, then its folders, with a slash.\n";

struct listing {
	struct dlfs_volume *volume;
	bool is_long;
	bool has_labels;
	bool is_recursive;
	bool is_zero_ended;
	char path[DLFS_PATH_BYTES];
};

static const struct cli_option options[] = {
	{ "long", NULL, "also show each one's bytes and samples", CLI_FLAG(struct listing, is_long),
	  .letter = 'l' },
	{ "labels", NULL, "also show labels, classes, and the keys of samples with fields",
	  CLI_FLAG(struct listing, has_labels), .letter = 'L' },
	{ "recursive", NULL, "list all that lies below, with paths",
	  CLI_FLAG(struct listing, is_recursive), .letter = 'R' },
	{ "null", NULL, "end each name with a zero byte, and escape nothing",
	  CLI_FLAG(struct listing, is_zero_ended), .letter = '0' },
	{ 0 },
};

/* The label and the class, each ended by a tab, since a class may have spaces. A dash is none. */
static int print_label(const struct listing *listing, const struct dlfs_stat *stat)
{
	char name[DLFS_PATH_BYTES];
	int64_t label;
	int error;

	if (stat->is_folder || !stat->samples) {
		fputs("-\t-\t", stdout);
		return 0;
	}
	error = dlfs_sample_columns(listing->volume, stat->first_sample, 1, NULL, &label);
	if (error)
		return error;
	if (label < 0 || dlfs_class_name(listing->volume, (uint64_t)label, name, sizeof(name)) < 0)
		snprintf(name, sizeof(name), "-");
	printf("%" PRId64 "\t", label);
	dlfs_print_text(stdout, name, strlen(name));
	putchar('\t');
	return 0;
}

static int print_node(const struct listing *listing, uint64_t node, const char *path)
{
	struct dlfs_stat stat = { .size = sizeof(stat) };
	int error = listing->is_long || listing->has_labels ?
			    dlfs_stat_node(listing->volume, node, &stat) :
			    0;

	if (error)
		return error;
	if (listing->is_long && stat.is_folder)
		printf("%12s %10" PRIu64 "  ", "-", stat.samples);
	else if (listing->is_long)
		printf("%12" PRIu64 " %10" PRIu64 "  ", stat.bytes, stat.samples);
	if (listing->has_labels)
		error = print_label(listing, &stat);
	if (!error)
		print_path(path, listing->is_zero_ended);
	return error;
}

/* Finds the ids of the samples in the folder itself, which come before its subfolders'. */
static int find_own_samples(struct dlfs_volume *volume, uint64_t folder, uint64_t *first,
			    uint64_t *end)
{
	struct dlfs_stat stat = { .size = sizeof(stat) };
	struct dlfs_dirent child;
	uint64_t cursor = 0;
	int result = dlfs_stat_node(volume, folder, &stat);

	if (result)
		return result;
	*first = stat.first_sample;
	*end = stat.first_sample + stat.samples;
	do
		result = dlfs_readdir(volume, folder, &cursor, &child);
	while (result > 0 && !child.is_folder);
	if (result <= 0)
		return result;
	result = dlfs_stat_node(volume, child.node, &stat);
	*end = stat.first_sample;
	return result;
}

/* A sample with fields is no file, so only its key can show its label. */
static int list_keys(struct listing *listing, uint64_t folder, size_t prefix)
{
	uint64_t first = 0, end = 0;
	int result = find_own_samples(listing->volume, folder, &first, &end);

	for (uint64_t id = first; id < end && result >= 0; id++) {
		char key[DLFS_PATH_BYTES];
		const char *slash;

		result = dlfs_sample_fields(listing->volume, id, NULL, 0);
		if (result > 0)
			result = dlfs_sample_path(listing->volume, id, key, sizeof(key));
		if (result <= 0)
			continue;
		slash = strrchr(key, '/');
		snprintf(listing->path + prefix, sizeof(listing->path) - prefix, "%s",
			 slash ? slash + 1 : key);
		result = print_node(listing, id, listing->path);
	}
	return MIN(result, 0);
}

static int list_folder(struct listing *listing, uint64_t folder, size_t prefix)
{
	size_t room = sizeof(listing->path) - prefix;
	struct dlfs_dirent child;
	uint64_t cursor = 0;
	int result = listing->has_labels ? list_keys(listing, folder, prefix) : 0;

	if (result)
		return result;
	while ((result = dlfs_readdir(listing->volume, folder, &cursor, &child)) > 0) {
		size_t length = (size_t)snprintf(listing->path + prefix, room, "%s%s", child.name,
						 child.is_folder ? "/" : "");

		if (length >= room)
			return dlfs_fail(ENAMETOOLONG, "damaged directory: a path is too long");
		result = print_node(listing, child.node, listing->path);
		if (!result && child.is_folder && listing->is_recursive)
			result = list_folder(listing, child.node, prefix + length);
		if (result)
			break;
	}
	return result;
}

int command_ls(int argc, char **argv)
{
	struct listing listing = { 0 };
	struct dlfs_open_options opening = { .size = sizeof(opening) };
	const struct cli_syntax syntax = {
		.usage = usage,
		.notes = volume_notes,
		.groups = { { options, &listing }, { open_options, &opening } },
		.least_operands = 1,
		.most_operands = 2,
	};
	struct cli_arguments arguments = cli_parse(argc, argv, &syntax);
	const char *path = arguments.operand_count > 1 ? arguments.operands[1] : "";
	struct dlfs_stat stat = { .size = sizeof(stat) };
	int error;

	listing.volume = open_volume(arguments.operands[0], &opening);
	error = dlfs_stat_path(listing.volume, path, &stat);
	if (!error)
		error = stat.is_folder ? list_folder(&listing, stat.node, 0) :
					 print_node(&listing, stat.node, path);
	dlfs_close(listing.volume);
	return exit_status(error);
}
