// SPDX-License-Identifier: MIT
/* Turns samples into aligned, merged reads. */
#include <stdlib.h>

#include "cache.h"
#include "fetch.h"

/* Reading through a gap this small costs less than another command. */
#define MERGE_GAP_BYTES 8192U
/* Entries lie in id order, so each is a cache miss that has to be asked for early. */
#define PREFETCH_DISTANCE 24

/* A want, with its entry. */
struct dlfs_item {
	struct dlfs_want want;
	uint32_t chunk;
	uint32_t start;
	uint32_t checksum;
	uint64_t length;
};

struct builder {
	struct dlfs_fetch *fetch;
	const struct dlfs_volume *volume;
	uint32_t volume_index;
	struct dlfs_read *read;	 /* the last one, which may still grow */
	struct dlfs_chunk chunk; /* of that read */
};

static int open_read(struct builder *builder, const struct dlfs_piece *piece, bool is_whole_chunk)
{
	const struct dlfs_volume *volume = builder->volume;
	struct dlfs_fetch *fetch = builder->fetch;
	uint32_t start = is_whole_chunk ? 0 : piece->start;
	struct dlfs_frame frame = { .start = start & ~(volume->alignment - 1) };

	if (dlfs_reserve(&fetch->reads, &fetch->read_capacity, fetch->read_count + 1,
			 sizeof(*fetch->reads)))
		return -ENOMEM;
	frame.stored_start = frame.start;
	if (dlfs_chunk_get(&volume->dir, piece->chunk, &builder->chunk) ||
	    (builder->chunk.codec && dlfs_frame_find(&builder->chunk, start, &frame)))
		return dlfs_damaged("chunk", piece->chunk);
	builder->read = &fetch->reads[fetch->read_count++];
	*builder->read = (struct dlfs_read){
		.volume = builder->volume_index,
		.chunk = piece->chunk,
		.start = frame.start,
		.end = frame.start,
		.stored_start = frame.stored_start & ~(volume->alignment - 1),
		.buffer = roundup(fetch->buffer_bytes, (size_t)volume->alignment),
		.first_check = fetch->check_count,
		.is_compressed = builder->chunk.codec != DLFS_CODEC_NONE,
	};
	return 0;
}

static int extend_read(struct builder *builder, uint32_t end)
{
	uint32_t slack = builder->volume->alignment - 1;
	struct dlfs_read *read = builder->read;
	struct dlfs_frame frame;

	if (!read->is_compressed) {
		read->end = (end + slack) & ~slack;
		read->stored_end = read->end;
	} else {
		if (dlfs_frame_find(&builder->chunk, end - 1, &frame) ||
		    frame.stored_start < read->stored_start)
			return dlfs_damaged("frames of chunk", read->chunk);
		read->end = frame.start + frame.length;
		read->stored_end = (frame.stored_start + frame.stored_length + slack) & ~slack;
	}
	builder->fetch->buffer_bytes = read->buffer + (read->end - read->start);
	return 0;
}

static bool can_join(const struct builder *builder, const struct dlfs_piece *piece)
{
	const struct dlfs_read *read = builder->read;

	return read && read->chunk == piece->chunk && read->volume == builder->volume_index &&
	       piece->start >= read->start && piece->start <= read->end + MERGE_GAP_BYTES;
}

static int add_piece(struct builder *builder, uint32_t entry, const struct dlfs_piece *piece,
		     bool is_whole_chunk, uint64_t *offset)
{
	struct dlfs_fetch *fetch = builder->fetch;
	int error = can_join(builder, piece) ? 0 : open_read(builder, piece, is_whole_chunk);
	uint32_t end = is_whole_chunk ? builder->chunk.length : piece->start + piece->length;

	if (!error && end > builder->read->end)
		error = extend_read(builder, end);
	if (!error && fetch->check_count == fetch->check_capacity)
		error = dlfs_reserve(&fetch->checks, &fetch->check_capacity, fetch->check_count + 1,
				     sizeof(*fetch->checks));
	if (error)
		return error;
	fetch->checks[fetch->check_count++] =
		(struct dlfs_check){ piece->start, piece->length, piece->checksum, entry };
	builder->read->check_count++;
	*offset = builder->read->buffer + (piece->start - builder->read->start);
	return 0;
}

/* Plans pieces [first, end) of an entry, side by side. `place` is where the first will be. */
static int add_pieces(struct builder *builder, uint32_t index, const struct dlfs_entry *entry,
		      uint64_t first, uint64_t end, uint64_t *place)
{
	const struct dlfs_volume *volume = builder->volume;
	bool fills_cache = volume->cache && entry->length <= DLFS_SPAN_BYTES &&
			   index < volume->dir.sample_count;

	for (uint64_t number = first; number < end; number++) {
		struct dlfs_piece piece;
		uint64_t offset;
		int error;

		if (dlfs_piece_get(&volume->dir, entry, number, &piece))
			return dlfs_damaged("pieces of entry", index);
		error = add_piece(builder, index, &piece, fills_cache, &offset);
		if (error)
			return error;
		if (number == first)
			*place = offset | DLFS_IN_REGION;
		else if ((offset | DLFS_IN_REGION) != *place + (number - first) * DLFS_PIECE_BYTES)
			return dlfs_damaged("chunks of entry", index);
	}
	return 0;
}

/* Compressed bytes arrive behind all expanded ones, so that long samples stay in one stretch. */
static void place_staging(struct dlfs_fetch *fetch)
{
	for (size_t i = 0; i < fetch->read_count; i++) {
		struct dlfs_read *read = &fetch->reads[i];

		read->staging = read->buffer;
		if (!read->is_compressed)
			continue;
		read->staging = dlfs_round_to_block(fetch->buffer_bytes);
		fetch->buffer_bytes = read->staging + (read->stored_end - read->stored_start);
	}
}

static struct dlfs_fetch *new_fetch(size_t count)
{
	struct dlfs_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return NULL;
	fetch->count = count;
	fetch->deliveries = reallocarray(NULL, MAX(count, 1), sizeof(*fetch->deliveries));
	if (fetch->deliveries)
		return fetch;
	free(fetch);
	return NULL;
}

static int finish(struct dlfs_fetch *fetch, int error, struct dlfs_fetch **planned)
{
	if (error) {
		dlfs_fetch_free(fetch);
		return error;
	}
	place_staging(fetch);
	*planned = fetch;
	return 0;
}

static int compare_items(const void *left, const void *right)
{
	const struct dlfs_item *a = left, *b = right;

	if (a->want.volume != b->want.volume)
		return a->want.volume < b->want.volume ? -1 : 1;
	if (a->chunk != b->chunk)
		return a->chunk < b->chunk ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

static void prefetch_entry(const struct dlfs_planner *planner, const struct dlfs_want *want)
{
	const struct dlfs_directory *dir = &planner->volumes[want->volume]->dir;

	__builtin_prefetch(&dir->entries[want->id]);
	if (dir->rows[DLFS_SECTION_LABELS])
		__builtin_prefetch(&dir->labels[want->id]);
}

/* Fills in the deliveries, and makes an item of each want that has to be read. */
static int describe(struct dlfs_planner *planner, const struct dlfs_want *wants,
		    struct dlfs_fetch *fetch, size_t *item_count)
{
	size_t count = fetch->count, items = 0;

	for (size_t i = 0; i < MIN(count, PREFETCH_DISTANCE); i++)
		prefetch_entry(planner, &wants[i]);
	for (size_t i = 0; i < count; i++) {
		const struct dlfs_want *want = &wants[i];
		const struct dlfs_volume *volume = planner->volumes[want->volume];
		const char *cached = NULL;
		struct dlfs_entry entry;

		if (i + PREFETCH_DISTANCE < count)
			prefetch_entry(planner, want + PREFETCH_DISTANCE);
		if (dlfs_entry_get(&volume->dir, want->id, &entry))
			return dlfs_damaged("entry", want->id);
		if (volume->cache)
			cached = dlfs_cache_find(volume->cache, &entry);
		fetch->deliveries[want->position] = (struct dlfs_delivery){
			.place = cached ? (uintptr_t)cached : DLFS_IN_REGION,
			.size = entry.length,
			.id = want->id + (planner->id_bases ? planner->id_bases[want->volume] : 0),
			.label = dlfs_label_of(&volume->dir, want->id),
		};
		if (!cached && entry.length)
			planner->items[items++] =
				(struct dlfs_item){ *want, entry.chunk, entry.start, entry.checksum,
						    entry.length };
	}
	*item_count = items;
	return 0;
}

static int add_items(const struct dlfs_planner *planner, size_t count, struct dlfs_fetch *fetch)
{
	struct builder builder = { .fetch = fetch };
	int error =
		dlfs_reserve(&fetch->checks, &fetch->check_capacity, count, sizeof(*fetch->checks));
	uint64_t place = 0;

	for (size_t i = 0; !error && i < count; i++) {
		const struct dlfs_item *item = &planner->items[i];
		const struct dlfs_entry entry = { item->length, item->chunk, item->start,
						  item->checksum };
		/* A repeated id, or a link to the same bytes. */
		bool is_repeat = i && !compare_items(item, item - 1) &&
				 item->length == item[-1].length &&
				 item->checksum == item[-1].checksum;

		builder.volume_index = item->want.volume;
		builder.volume = planner->volumes[item->want.volume];
		if (!is_repeat)
			error = add_pieces(&builder, item->want.id, &entry, 0,
					   dlfs_piece_count(entry.length), &place);
		fetch->deliveries[item->want.position].place = place;
	}
	return error;
}

int dlfs_plan(struct dlfs_planner *planner, const struct dlfs_want *wants, size_t count,
	      bool is_in_storage_order, struct dlfs_fetch **fetch)
{
	struct dlfs_fetch *planned = new_fetch(count);
	size_t item_count = 0;
	int error;

	if (!planned)
		return dlfs_no_memory();
	error = dlfs_reserve(&planner->items, &planner->item_capacity, count,
			     sizeof(*planner->items));
	if (!error)
		error = describe(planner, wants, planned, &item_count);
	if (!error && !is_in_storage_order && item_count > 1)
		qsort(planner->items, item_count, sizeof(*planner->items), compare_items);
	if (!error)
		error = add_items(planner, item_count, planned);
	return finish(planned, error, fetch);
}

int dlfs_plan_range(struct dlfs_volume *volume, uint32_t entry, uint64_t offset, uint64_t length,
		    struct dlfs_fetch **fetch)
{
	struct builder builder = { .fetch = new_fetch(1), .volume = volume };
	struct dlfs_entry found;
	uint64_t place = 0;
	int error;

	if (!builder.fetch)
		return dlfs_no_memory();
	if (dlfs_entry_get(&volume->dir, entry, &found))
		return finish(builder.fetch, dlfs_damaged("entry", entry), fetch);
	error = add_pieces(&builder, entry, &found, offset / DLFS_PIECE_BYTES,
			   dlfs_piece_count(offset + length), &place);
	builder.fetch->deliveries[0] = (struct dlfs_delivery){
		.place = place + offset % DLFS_PIECE_BYTES,
		.size = length,
	};
	return finish(builder.fetch, error, fetch);
}

size_t dlfs_fetch_memory(const struct dlfs_fetch *fetch)
{
	return (fetch->region ? fetch->region->bytes : dlfs_region_bytes(fetch->buffer_bytes)) +
	       sizeof(*fetch) + fetch->count * sizeof(*fetch->deliveries) +
	       fetch->read_capacity * sizeof(*fetch->reads) +
	       fetch->check_capacity * sizeof(*fetch->checks);
}

void dlfs_fetch_free(struct dlfs_fetch *fetch)
{
	if (!fetch)
		return;
	dlfs_region_put(fetch->region);
	free(fetch->deliveries);
	free(fetch->reads);
	free(fetch->checks);
	free(fetch->message);
	free(fetch);
}
