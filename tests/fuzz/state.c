// SPDX-License-Identifier: MIT
/* Any text as a saved loader state: it is refused, or the loader goes on and saves it again. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support.h"

#define SAMPLES 150
#define MOST_BATCHES 3

static struct dlfs_selection *selection;
static char identity[32];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static const char *const arguments[] = { "--from", "tree", NULL };
	static const char bytes[9000];
	struct dlfs_volume *volume;
	struct dlfs_loader *loader;
	char name[32], *state;

	(void)argc, (void)argv;
	require(!mkdir(scratch_path("tree"), 0755));
	for (int index = 0; index < SAMPLES; index++) {
		snprintf(name, sizeof(name), "tree/%d", index);
		write_file(name, bytes, sizeof(bytes) - (size_t)index);
	}
	require(!pack_with("data.img", arguments));
	require(!dlfs_open(scratch_path("data.img"), NULL, &volume));
	require(!dlfs_select_folder(volume, "", &selection));
	require(!dlfs_loader_open(
		selection,
		&(struct dlfs_loader_options){ .size = sizeof(struct dlfs_loader_options) },
		&loader));
	require(!dlfs_loader_save(loader, &state) && strstr(state, "data="));
	require(sscanf(strstr(state, "data="), "data=%31s", identity) == 1);
	free(state);
	dlfs_loader_close(loader);
	dlfs_close(volume);
	return 0;
}

/* "@" stands for the data set's identity, which mutation would never hit on. */
static char *state_from(const uint8_t *data, size_t size)
{
	const uint8_t *mark = memchr(data, '@', size);
	int before = (int)(mark ? (size_t)(mark - data) : size);
	char *state;

	require(asprintf(&state, "%.*s%s%.*s", before, data, mark ? identity : "",
			 mark ? (int)size - before - 1 : 0, mark ? mark + 1 : data) >= 0);
	return state;
}

static void go_on(struct dlfs_loader *loader, uint32_t batches)
{
	struct dlfs_loader_status status = { .size = sizeof(status) };
	struct dlfs_batch *batch;
	char *saved, *again;

	require(!dlfs_loader_get_status(loader, &status) && status.steps_left <= SAMPLES);
	for (; batches; batches--) {
		int more = dlfs_loader_next(loader, &batch);

		require(more >= 0);
		if (!more)
			break;
		require(batch->count);
		for (size_t index = 0; index < batch->count; index++)
			require(batch->ids[index] < SAMPLES);
		dlfs_batch_release(batch);
	}
	require(!dlfs_loader_save(loader, &saved));
	require(!dlfs_loader_restore(loader, saved));
	require(!dlfs_loader_save(loader, &again) && !strcmp(saved, again));
	free(saved);
	free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t choice = take_number(&data, &size, 2);
	struct dlfs_loader_options options = {
		.size = sizeof(options),
		.memory_budget = 2U << 20,
		.batch_size = 1 + (choice & 15),
		.world_size = 1 + (choice >> 4 & 3),
		.workers = 1 + (choice >> 6 & 1),
		.tail = (choice >> 8 & 3) % 3,
	};
	char *state = state_from(data, size);
	struct dlfs_loader *loader;

	options.rank = (choice >> 10 & 3) % options.world_size;
	require(!dlfs_loader_open(selection, &options, &loader));
	if (!dlfs_loader_restore(loader, state))
		go_on(loader, (choice >> 12) % (MOST_BATCHES + 1));
	dlfs_loader_close(loader);
	free(state);
	return 0;
}
