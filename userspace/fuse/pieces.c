// SPDX-License-Identifier: MIT
/*
 * The kernel's reads start and end in the middle of pieces, and neighbours come in any order. So
 * the first request that needs a part of a piece keeps all of it in a slot, for the others.
 */
#include "pieces.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define SLOTS 127
#define NO_PIECE 0

/* The lock is held while the piece is read. Its holder never waits for another slot. */
static struct slot {
	pthread_mutex_t lock;
	_Atomic uint64_t piece;
	int64_t length;
} slots[SLOTS] = { [0 ... SLOTS - 1] = { .lock = PTHREAD_MUTEX_INITIALIZER } };
static char slot_bytes[SLOTS][PIECE_BYTES];

static uint64_t piece_at(uint64_t node, uint64_t offset)
{
	return (node + 1) << 32 | offset / PIECE_BYTES;
}

/* A piece at one end of a request. */
struct edge {
	uint64_t piece;
	char *bytes; /* its place in the request's buffer */
	enum {
		PLAIN,	/* the request reads it, and does not keep it */
		KEPT,	/* another request has read it, or is reading it */
		LOCKED, /* the request holds the slot's lock, and reads and keeps it */
	} role;
};

static struct edge claim(uint64_t piece, char *bytes, bool is_partial)
{
	struct slot *slot = &slots[piece % SLOTS];
	struct edge edge = { piece, bytes, PLAIN };

	if (is_partial && slot->piece != piece && !pthread_mutex_trylock(&slot->lock)) {
		slot->piece = piece;
		edge.role = LOCKED;
	} else if (is_partial && slot->piece == piece) {
		edge.role = KEPT;
	}
	return edge;
}

/* `end` is that of the bytes that were read. */
static void keep(const struct edge *edge, const char *end)
{
	struct slot *slot = &slots[edge->piece % SLOTS];

	if (edge->role != LOCKED)
		return;
	slot->length = MIN(end - edge->bytes, PIECE_BYTES);
	if (slot->length > 0)
		memcpy(slot_bytes[edge->piece % SLOTS], edge->bytes, (size_t)slot->length);
	else
		slot->piece = NO_PIECE;
	pthread_mutex_unlock(&slot->lock);
}

/* Waits for a piece that is being read, and extends `*end`. Fails if the slot no longer has it. */
static bool copy_kept(const struct edge *edge, char **end)
{
	struct slot *slot = &slots[edge->piece % SLOTS];
	bool is_there;

	if (edge->role != KEPT)
		return true;
	pthread_mutex_lock(&slot->lock);
	is_there = slot->piece == edge->piece;
	if (is_there) {
		memcpy(edge->bytes, slot_bytes[edge->piece % SLOTS], (size_t)slot->length);
		*end = MAX(*end, edge->bytes + slot->length);
	}
	pthread_mutex_unlock(&slot->lock);
	return is_there;
}

int64_t read_by_pieces(struct dlfs_volume *volume, uint64_t node, char **buffer, size_t size,
		       uint64_t offset)
{
	size_t skipped = offset % PIECE_BYTES, span = roundup(skipped + size, PIECE_BYTES);
	uint64_t start = offset - skipped, last = span - PIECE_BYTES;
	bool has_rest = skipped + size < span;
	struct edge head = claim(piece_at(node, start), *buffer, skipped || (has_rest && !last));
	struct edge tail = claim(piece_at(node, start + last), *buffer + last, has_rest && last);
	size_t from = head.role == KEPT ? PIECE_BYTES : 0, to = tail.role == KEPT ? last : span;
	int64_t length = dlfs_pread(volume, node, *buffer + from, to - from, start + from);
	char *end = length > 0 ? *buffer + from + length : *buffer;

	keep(&head, end);
	keep(&tail, end);
	/* In a file of records, the damage may lie outside what was asked for. */
	if (length < 0 || !copy_kept(&head, &end) || !copy_kept(&tail, &end))
		return dlfs_pread(volume, node, *buffer, size, offset);
	*buffer += skipped;
	return MIN(MAX(end - *buffer, 0), (int64_t)size);
}
