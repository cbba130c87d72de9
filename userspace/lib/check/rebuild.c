// SPDX-License-Identifier: MIT
/* Writes a member anew from the replicas on the others. It comes out as the packer wrote it. */
#include "audience.h"
#include "member.h"
#include "parallel.h"
#include "replica.h"

struct rebuild {
	struct check *check;
	struct replica_reader *readers;
	struct pack_member target;
	uint32_t index;
};

static int choose_index(const struct check *check, uint32_t *index)
{
	uint32_t absent = 0;

	*index = check->options->rebuild_index;
	if (*index != NO_MEMBER)
		return *index < check->list.count ?
			       0 :
			       dlfs_fail(EINVAL,
					 "--member %u: the volume's members run from 0 to %u",
					 *index, check->list.count - 1);
	for (uint32_t member = 0; member < check->list.count; member++) {
		if (!check->list.paths[member]) {
			*index = member;
			absent++;
		}
	}
	if (!absent)
		return dlfs_fail(EINVAL, "no member is absent; say which to rebuild with --member");
	if (absent > 1)
		return dlfs_fail(EINVAL,
				 "%u members are absent; say which to rebuild with --member",
				 absent);
	return 0;
}

/* The offset of a chunk on a member, or 0; and whether another member that is present has it. */
static uint64_t find_on_member(const struct check *check, uint32_t index, uint32_t member,
			       bool *has_source)
{
	struct dlfs_chunk chunk = { 0 };
	uint64_t offset = 0;

	*has_source = false;
	if (dlfs_chunk_get(&check->dir, index, &chunk))
		return 0;
	for (uint32_t replica = 0; replica < chunk.replicas; replica++) {
		struct dlfs_location location;

		if (dlfs_location_get(&check->dir, &chunk, replica, &location))
			continue;
		if (location.member == member)
			offset = location.offset;
		*has_source |= check->devices[location.member] != NULL;
	}
	return offset;
}

static int check_sources(const struct rebuild *rebuild)
{
	const struct check *check = rebuild->check;
	struct stat status;
	bool has_source;

	for (uint32_t chunk = 0; chunk < check->dir.chunk_count; chunk++)
		if (find_on_member(check, chunk, rebuild->index, &has_source) && !has_source)
			return dlfs_fail(
				ENODATA,
				"member %u cannot be rebuilt: chunk %u has no replica on a member that is present",
				rebuild->index, chunk);
	/* An image is replaced only when the new one is complete, so it can serve as a source. */
	for (uint32_t member = 0; member < check->list.count; member++)
		if (check->list.paths[member] && !stat(check->list.paths[member], &status) &&
		    pack_member_is(&rebuild->target, &status) &&
		    (member != rebuild->index || !rebuild->target.image))
			return dlfs_fail(
				EINVAL,
				"%s is member %u of this volume; --repair mends it in place",
				rebuild->target.path, member);
	return 0;
}

static int copy_chunk(void *context, uint64_t chunk, uint32_t thread)
{
	const struct rebuild *rebuild = context;
	struct replica_reader *reader = &rebuild->readers[thread];
	bool has_source;
	uint64_t offset = find_on_member(rebuild->check, (uint32_t)chunk, rebuild->index,
					 &has_source),
		 bytes;
	int result;

	if (!offset)
		return 0;
	result = replica_start_chunk(reader, rebuild->check, (uint32_t)chunk);
	if (!result)
		result = replica_find_good(reader, rebuild->check);
	if (result <= 0)
		return result ?
			       result :
			       dlfs_fail(
				       ENODATA,
				       "member %u cannot be rebuilt: every replica of chunk %u is damaged",
				       rebuild->index, (uint32_t)chunk);
	bytes = dlfs_round_to_block(reader->chunk.stored_length);
	progress_add(&rebuild->check->progress, bytes);
	return pack_member_write(&rebuild->target, reader->joined, bytes, offset);
}

static void admit_readers(const struct check *check, const struct pack_member *target)
{
	const struct dlfs_disk_header *header = check->dir.header;
	struct audience audience = { .uid = le32toh(header->uid), .gid = le32toh(header->gid) };

	for (uint32_t member = 0; member < check->list.count; member++)
		if (check->list.paths[member])
			audience_note_path(&audience, check->list.paths[member]);
	pack_member_admit(target, le32toh(header->mode) & audience_mode(&audience), audience.uid,
			  audience.gid);
}

static int write_member(struct rebuild *rebuild)
{
	struct check *check = rebuild->check;
	const struct dlfs_disk_member *row = &check->dir.members[rebuild->index];
	uint64_t data_end = le64toh(row->data_end);
	uint64_t bytes = data_end + (row->directory_offset ? check->dir.bytes : 0);
	struct dlfs_disk_superblock super = check->list.super;
	struct pack_member *target = &rebuild->target;
	int error = pack_member_check_size(target, bytes);

	super.member_index = htole32(rebuild->index);
	super.member_bytes = htole64(bytes);
	super.directory_offset = row->directory_offset;
	if (!error)
		error = pack_member_create(target, bytes, true);
	if (!error)
		error = pack_member_invalidate(target);
	if (error)
		return error;
	progress_begin(&check->progress, "rebuilding", PROGRESS_BYTES, data_end - DLFS_BLOCK_BYTES);
	error = parallel_for(check->dir.chunk_count, check->options->threads, copy_chunk, rebuild);
	progress_end(&check->progress);
	if (!error && row->directory_offset)
		error = pack_member_write(target, check->directory_bytes, check->dir.bytes,
					  data_end);
	admit_readers(check, target);
	if (!error)
		error = pack_member_flush(target, bytes);
	if (!error)
		error = pack_member_seal(target, &super);
	return error ? error : pack_member_publish(target);
}

int rebuild_member(struct check *check)
{
	const struct check_options *options = check->options;
	struct rebuild rebuild = { .check = check };
	int error = choose_index(check, &rebuild.index);

	if (error)
		return error;
	rebuild.readers = replica_readers_create(options->threads);
	error = pack_member_open(&rebuild.target, options->rebuild_path, options->force);
	if (!error)
		error = rebuild.readers ? check_sources(&rebuild) : dlfs_no_memory();
	if (!error)
		error = write_member(&rebuild);
	if (!error)
		check->rebuilt_member = rebuild.index;
	pack_member_close(&rebuild.target);
	replica_readers_free(rebuild.readers, options->threads);
	return error;
}
