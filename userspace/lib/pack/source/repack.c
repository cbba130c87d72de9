// SPDX-License-Identifier: MIT
/* Another volume as a source. Its samples keep their labels, fields, records and links. */
#include "filter.h"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli.h"
#include "dlfs_ioctl.h"
#include "volume.h"

/* Rows lose their types without it, so no filter leaves it out. */
#define COLUMN_TYPES_FILE "dlfs-columns.json"

struct repacker {
	struct sources *sources;
	uint32_t source;
	const struct dlfs_volume *volume;
	const struct dlfs_directory *dir;
	struct dlfs_name base;	/* the folder that it goes into */
	uint32_t *first_links;	/* by id: the lowest id that shares its bytes */
	struct clean_path path; /* of the node in hand */
};

static int find_path(struct repacker *repacker, uint32_t node)
{
	char buffer[PACK_PATH_BYTES], *path;

	if (dlfs_node_path(repacker->dir, node, buffer, sizeof(buffer), &path))
		return dlfs_damaged("the path of node", node);
	return path_clean(&repacker->path, repacker->base, name_of_text(path), 0);
}

static int find_links(struct repacker *repacker)
{
	const struct dlfs_volume *volume = repacker->volume;
	uint32_t count = dlfs_sample_count(volume), last = PACK_NONE;

	repacker->first_links = calloc((size_t)count + 1, sizeof(uint32_t));
	if (!repacker->first_links)
		return dlfs_no_memory();
	for (uint32_t id = 0; id < count; id++)
		repacker->first_links[id] = id;
	for (uint32_t slot = 0; slot < count; slot++) {
		uint32_t id = dlfs_slot_sample(volume, slot);

		if (id >= count)
			return dlfs_damaged("slot", slot);
		if (!dlfs_sample_bytes(volume, id))
			continue;
		if (last != PACK_NONE &&
		    dlfs_sample_place(volume, id) == dlfs_sample_place(volume, last) &&
		    dlfs_sample_bytes(volume, id) == dlfs_sample_bytes(volume, last))
			repacker->first_links[id] = last;
		else
			last = id;
	}
	return 0;
}

static int take_label(const struct repacker *repacker, uint32_t id, struct pack_file *file)
{
	const struct dlfs_directory *dir = repacker->dir;
	int64_t label = dlfs_sample_label(repacker->volume, id);
	struct dlfs_name name;
	uint32_t row = 0;
	int error;

	file->label_kind = LABEL_NUMBER;
	file->label = (int32_t)MAX(label, DLFS_NO_LABEL);
	if (label < 0 || (uint64_t)label >= dir->rows[DLFS_SECTION_CLASSES])
		return 0;
	if (dlfs_string_get(dir, dir->classes[label], &name))
		return dlfs_damaged("class", label);
	error = names_add(&repacker->sources->catalog->label_names, 0, name, &row);
	file->label_kind = LABEL_NAME;
	file->label = (int32_t)row;
	return error;
}

/* Describes a node whose path has been found. */
static int describe(const struct repacker *repacker, uint32_t node, enum file_kind kind,
		    struct pack_file *file)
{
	struct dlfs_view view;

	if (dlfs_file_get(repacker->dir, node, &view))
		return dlfs_damaged("node", node);
	*file = (struct pack_file){ .size = view.length,
				    .locator = node,
				    .kind = kind,
				    .store = STORE_VOLUME,
				    .source = repacker->source };
	return node < dlfs_sample_count(repacker->volume) ? take_label(repacker, node, file) : 0;
}

static int add_named(struct repacker *repacker, struct pack_file *file)
{
	struct catalog *catalog = repacker->sources->catalog;
	int error = catalog_place_file(catalog, file, clean_path_name(&repacker->path), NULL);

	progress_add(&repacker->sources->log->progress, 1);
	return error ? error : catalog_add_file(catalog, file);
}

/* `*last` is the name of the field before it, which must be a lower one. */
static int add_field(struct repacker *repacker, uint32_t id, uint32_t row, uint32_t key,
		     struct dlfs_name *last)
{
	const struct dlfs_directory *dir = repacker->dir;
	struct pack_file file;
	struct dlfs_view view;
	struct dlfs_name name;
	uint32_t number;
	int error;

	if (dlfs_field_get(dir, id, row, &number, &view) ||
	    dlfs_string_get(dir, dir->field_names[view.field], &name) ||
	    dlfs_name_compare(*last, name) >= 0)
		return dlfs_damaged("the fields of sample", id);
	*last = name;
	error = find_path(repacker, dlfs_view_node(dir, number));
	if (!error)
		error = describe(repacker, dlfs_view_node(dir, number), FILE_FIELD, &file);
	if (!error)
		error = catalog_add_field_name(repacker->sources->catalog, name, &file.field);
	file.key = key;
	return error ? error : add_named(repacker, &file);
}

static int add_key(struct repacker *repacker, uint32_t id, struct pack_file *file)
{
	const struct dlfs_directory *dir = repacker->dir;
	uint32_t key = (uint32_t)repacker->sources->catalog->files.count, row, end;
	struct dlfs_name last = name_of_text("");
	int error;

	if (dlfs_fields_find(dir, id, &row, &end) || row == end)
		return dlfs_damaged("the fields of sample", id);
	file->kind = FILE_KEY;
	file->store = STORE_NONE;
	file->size = 0;
	error = add_named(repacker, file);
	for (; row < end && !error; row++)
		error = add_field(repacker, id, row, key, &last);
	return error;
}

static int add_sample(struct repacker *repacker, uint32_t id)
{
	enum dlfs_role role = dlfs_node_role(repacker->dir, id);
	uint32_t first_link = repacker->first_links[id];
	struct pack_file file;
	int error;

	if (role == DLFS_ROLE_RECORD ||
	    !rank_owns(repacker->sources, dlfs_sample_chunk(repacker->volume, id)))
		return 0;
	error = find_path(repacker, id);
	if (!error)
		error = describe(
			repacker, id,
			filter_literal(repacker->sources, clean_path_name(&repacker->path)), &file);
	if (error || file.kind == FILE_DROPPED || filter_drops_size(repacker->sources, file.size))
		return error;
	if (role == DLFS_ROLE_KEY)
		return add_key(repacker, id, &file);
	file.locator = first_link;
	file.is_link = first_link != id;
	return add_named(repacker, &file);
}

static int add_records(struct repacker *repacker, const struct dlfs_view *view)
{
	struct pack_file whole = { .kind = FILE_RECORDS, .source = repacker->source }, record;
	int error = add_named(repacker, &whole);

	for (uint32_t number = 0; number < view->record_count && !error; number++) {
		error = describe(repacker, view->entry + number, FILE_RECORD, &record);
		if (error)
			break;
		record.folder = whole.folder;
		record.name_offset = whole.name_offset;
		record.name_length = whole.name_length;
		record.record_number = number;
		record.record_checksum =
			le32toh(repacker->dir->records[view->offset + number].data_checksum);
		error = catalog_add_file(repacker->sources->catalog, &record);
	}
	return error;
}

static int add_view(struct repacker *repacker, uint32_t number)
{
	uint32_t node = dlfs_view_node(repacker->dir, number);
	struct pack_file file;
	struct dlfs_view view;
	int error;

	if (dlfs_view_get(repacker->dir, number, &view))
		return dlfs_damaged("view", number);
	if (view.kind == DLFS_VIEW_FIELD || !rank_owns(repacker->sources, number))
		return 0;
	error = find_path(repacker, node);
	if (error ||
	    (!name_is(path_last_name(clean_path_name(&repacker->path)), COLUMN_TYPES_FILE) &&
	     filter_literal(repacker->sources, clean_path_name(&repacker->path)) == FILE_DROPPED))
		return error;
	if (view.kind == DLFS_VIEW_RECORDS)
		return add_records(repacker, &view);
	error = describe(repacker, node, FILE_AUXILIARY, &file);
	return error ? error : add_named(repacker, &file);
}

static int add_folder(struct repacker *repacker, uint32_t index)
{
	int error = find_path(repacker, dlfs_folder_node(repacker->dir, index));
	struct dlfs_name path = clean_path_name(&repacker->path);
	uint32_t folder;

	if (error || !filter_keeps_folder(repacker->sources, path))
		return error;
	return catalog_add_folders(repacker->sources->catalog, path, &folder);
}

/* So that a model trained on the old volume still fits the labels. */
static int keep_class_numbers(const struct repacker *repacker)
{
	const struct dlfs_directory *dir = repacker->dir;
	int error = 0;

	for (uint64_t label = 0; label < dir->rows[DLFS_SECTION_CLASSES] && !error; label++) {
		struct dlfs_name name;
		uint32_t row;

		if (dlfs_string_get(dir, dir->classes[label], &name))
			return dlfs_damaged("class", label);
		error = names_add(&repacker->sources->catalog->classes, 0, name, &row);
	}
	return error;
}

static int scan_volume(struct source_input *input)
{
	struct sources *sources = input->sources;
	const struct pack_source *source = source_of(input);
	const struct dlfs_directory *dir = &source->volume->dir;
	struct repacker repacker = { .sources = sources,
				     .source = input->source,
				     .base = input->folder,
				     .volume = source->volume,
				     .dir = dir };
	int error = find_links(&repacker);

	audience_note_volume(&sources->audience, source->volume, source->path);
	if (!error && !sources->options->class_file)
		error = keep_class_numbers(&repacker);
	for (uint32_t folder = 0; folder < dir->folder_count && !error; folder++)
		error = add_folder(&repacker, folder);
	for (uint32_t id = 0; id < dlfs_sample_count(source->volume) && !error; id++)
		error = add_sample(&repacker, id);
	for (uint32_t view = 0; view < dir->view_count && !error; view++)
		error = add_view(&repacker, view);
	free(repacker.first_links);
	return error ? dlfs_fail(-error, "%s: %s", source->path, dlfs_error()) : 0;
}

bool is_member_file(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char magic[DLFS_MAGIC_BYTES] = "";

	if (fd < 0)
		return false;
	if (pread(fd, magic, sizeof(magic), 0) < 0)
		magic[0] = 0;
	close(fd);
	return !memcmp(magic, DLFS_MAGIC, sizeof(magic));
}

/* What is no path may still be a volume's name or UUID, or members joined by commas. */
int open_if_volume(struct pack_source *source, int missing)
{
	struct dlfs_open_options options = { .size = sizeof(options),
					     .flags = DLFS_OPEN_BUFFERED,
					     .backend = "pread" };
	struct statfs file_system;

	if (missing && refuse_url(source->path))
		return -EINVAL;
	if (missing) {
		bool is_list = strchr(source->path, ',');
		int error = missing == ENOENT && (is_list || !strchr(source->path, '/')) ?
				    dlfs_open(source->path, &options, &source->volume) :
				    -missing;

		if (!error || (is_list && error != -ENOENT))
			return error;
		return dlfs_fail(missing, "%s: %s", source->path, strerror(missing));
	}
	/* A folder within a mount cannot be opened as a volume, and is read like any other. */
	if (S_ISDIR(source->status.st_mode) && !statfs(source->path, &file_system) &&
	    file_system.f_type == DLFS_SUPER_MAGIC &&
	    dlfs_open(source->path, &options, &source->volume))
		source->volume = NULL;
	if ((S_ISREG(source->status.st_mode) || S_ISBLK(source->status.st_mode)) &&
	    !source->was_found && is_member_file(source->path))
		return dlfs_open(source->path, &options, &source->volume);
	return 0;
}

static bool probe_volume(const struct source_input *input)
{
	return !input->stream && source_of(input)->volume;
}

static int read_volume_file(struct sources *sources, const struct pack_file *file, uint64_t offset,
			    void *buffer, size_t length)
{
	int64_t got = dlfs_pread(sources->list.items[file->source].volume, file->locator, buffer,
				 length, offset);

	if (got < 0)
		return file_fail(sources, file, (int)-got, dlfs_error());
	return (size_t)got == length ? 0 : file_fail(sources, file, EIO, "it ends early");
}

const struct source_kind volume_kind = { probe_volume, scan_volume, read_volume_file };
