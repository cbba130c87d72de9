// SPDX-License-Identifier: GPL-2.0
/*
 * The careful way to read: into private memory, from one replica after another until the
 * checksums match. It serves O_DIRECT, and every read whose one quick attempt (fill.c) failed.
 * Only here is a fault pinned on a member, and only here does a reader get EIO.
 */
#include <linux/bitmap.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "internal.h"
#include "trace.h"

/* Consecutive pieces of an entry, all in one chunk. */
struct wanted {
	struct inode *inode;
	const struct dlfs_entry *entry;
	u64 first_piece;
	u32 chunk_index;
	struct dlfs_chunk chunk;
	u32 start;
	u32 length;
	struct dlfs_stretch stretch;
};

void dlfs_fetched_free(struct dlfs_fetched *fetched)
{
	dlfs_read_put(fetched->read);
	kvfree(fetched->decoded);
}

static int locate(struct wanted *wanted, u32 pieces)
{
	const struct dlfs_directory *directory = &dlfs_volume_of(wanted->inode)->directory;
	u64 offset = wanted->first_piece * DLFS_PIECE_BYTES;
	u64 left = min(wanted->entry->length - offset, DLFS_SPAN_BYTES - offset % DLFS_SPAN_BYTES);
	struct dlfs_piece piece;

	if (dlfs_piece_get(directory, wanted->entry, wanted->first_piece, &piece) ||
	    dlfs_chunk_get(directory, piece.chunk, &wanted->chunk))
		return -EFSCORRUPTED;
	wanted->chunk_index = piece.chunk;
	wanted->start = piece.start;
	wanted->length = min(left, (u64)pieces * DLFS_PIECE_BYTES);
	return dlfs_stretch_find(&wanted->chunk, wanted->start, wanted->length, &wanted->stretch);
}

static int unpack(const struct wanted *wanted, struct dlfs_fetched *fetched)
{
	struct iov_iter to;
	struct kvec memory;

	if (wanted->chunk.codec == DLFS_CODEC_NONE) {
		fetched->bytes = fetched->read->buffer + (wanted->start - wanted->stretch.start);
		return 0;
	}
	fetched->decoded = kvmalloc(wanted->length, GFP_KERNEL);
	if (!fetched->decoded)
		return -ENOMEM;
	fetched->bytes = fetched->decoded;
	memory = (struct kvec){ fetched->decoded, wanted->length };
	iov_iter_kvec(&to, ITER_DEST, &memory, 1, wanted->length);
	return dlfs_decode(&wanted->chunk, &wanted->stretch, fetched->read->buffer, wanted->start,
			   wanted->length, &to);
}

/* The length of the pieces that match their checksums, up to the first that does not. */
static u32 verified_length(const struct wanted *wanted, const u8 *bytes)
{
	const struct dlfs_directory *directory = &dlfs_volume_of(wanted->inode)->directory;
	u32 length = 0;

	for (u64 index = wanted->first_piece; length < wanted->length; index++) {
		struct dlfs_piece piece;

		if (dlfs_piece_get(directory, wanted->entry, index, &piece) ||
		    dlfs_crc32c(0, bytes + length, piece.length) != piece.checksum)
			break;
		length += piece.length;
	}
	return length;
}

/* A fault of the replica is -EIO, -ETIMEDOUT or -EBADMSG. */
static int try_replica(const struct wanted *wanted, const struct dlfs_replica *replica,
		       struct dlfs_fetched *fetched)
{
	struct dlfs_read *read;
	int err;

	read = dlfs_member_read(replica->member, replica->device,
				replica->offset + wanted->stretch.start, wanted->stretch.length);
	if (IS_ERR(read))
		return PTR_ERR(read);
	*fetched = (struct dlfs_fetched){ .read = read };
	err = unpack(wanted, fetched);
	if (!err) {
		fetched->length = verified_length(wanted, fetched->bytes);
		if (fetched->length)
			return 0;
		atomic64_inc(&replica->member->counters[DLFS_CHECKSUM_ERRORS]);
		trace_dlfs_checksum_error(wanted->inode, replica->member->index,
					  wanted->chunk_index);
		err = -EBADMSG;
	}
	dlfs_fetched_free(fetched);
	return err;
}

static const char *fault_name(int err)
{
	switch (err) {
	case -EIO:
		return "I/O error";
	case -ETIMEDOUT:
		return "no answer";
	case -EBADMSG:
		return "checksum mismatch";
	default:
		return NULL;
	}
}

static void log_no_replica(const struct wanted *wanted)
{
	struct dlfs_volume *volume = dlfs_volume_of(wanted->inode);
	struct dlfs_location location;

	if (!dlfs_location_get(&volume->directory, &wanted->chunk, 0, &location))
		dlfs_log_file(wanted->inode, "chunk %u: member %u is %s, and no replica is left",
			      wanted->chunk_index, location.member,
			      dlfs_state_name(READ_ONCE(volume->members[location.member].state)));
}

/* Returns -ENXIO if no replica gave the bytes. */
static int try_replicas(const struct wanted *wanted, struct dlfs_fetched *fetched)
{
	struct dlfs_volume *volume = dlfs_volume_of(wanted->inode);
	unsigned long *tried = bitmap_zalloc(wanted->chunk.replicas, GFP_KERNEL);
	struct dlfs_member *faulty = NULL;
	int err;

	if (!tried)
		return -ENOMEM;
	for (;;) {
		struct dlfs_replica replica;

		err = dlfs_replica_next(volume, &wanted->chunk, wanted->chunk_index, tried,
					&replica);
		if (err == -EAGAIN)
			continue;
		if (err)
			break;
		if (faulty)
			atomic64_inc(&faulty->counters[DLFS_FAILOVERS]);
		err = try_replica(wanted, &replica, fetched);
		if (fault_name(err))
			dlfs_log_file(wanted->inode, "member %u (%s): chunk %u: %s",
				      replica.member->index, replica.device->name,
				      wanted->chunk_index, fault_name(err));
		dlfs_device_put(replica.device);
		if (!fault_name(err))
			break;
		faulty = replica.member;
	}
	bitmap_free(tried);
	if (err == -ENXIO && !faulty)
		log_no_replica(wanted);
	return err;
}

/* Gives at least one and at most `pieces` pieces of an entry. The first must lie within it. */
int dlfs_fetch(struct inode *inode, const struct dlfs_entry *entry, u64 first_piece, u32 pieces,
	       struct dlfs_fetched *fetched)
{
	struct wanted wanted = { .inode = inode, .entry = entry, .first_piece = first_piece };
	unsigned long patience = jiffies + dlfs_volume_of(inode)->timeout_seconds * HZ;
	int err = locate(&wanted, pieces) ?: try_replicas(&wanted, fetched);

	/* An unreadable block may belong to a later piece. */
	if (err == -ENXIO && wanted.length > DLFS_PIECE_BYTES && time_before(jiffies, patience))
		err = locate(&wanted, 1) ?: try_replicas(&wanted, fetched);
	if (err == -EFSCORRUPTED)
		return dlfs_damaged(inode);
	return err == -ENXIO ? -EIO : err;
}
