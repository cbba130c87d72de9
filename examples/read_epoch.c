// SPDX-License-Identifier: MIT
/* cc read_epoch.c $(pkg-config --cflags --libs dlfs-uring) -o read_epoch && ./read_epoch VOLUME */
#include <dlfs.h>
#include <stdio.h>
#include <stdlib.h>

static int check(int result)
{
	if (result < 0) {
		fprintf(stderr, "%s\n", dlfs_error());
		exit(1);
	}
	return result;
}

int main(int argc, char **argv)
{
	struct dlfs_loader_options options = { .size = sizeof(options), .seed = 42 };
	unsigned long long samples = 0, bytes = 0;
	struct dlfs_selection *selection;
	struct dlfs_volume *volume;
	struct dlfs_loader *loader;
	struct dlfs_batch *batch;

	if (argc < 2) {
		fputs("usage: read_epoch VOLUME [FOLDER]\n", stderr);
		return 2;
	}
	check(dlfs_open(argv[1], NULL, &volume));
	check(dlfs_select_folder(volume, argc > 2 ? argv[2] : "", &selection));
	check(dlfs_loader_open(selection, &options, &loader));
	while (check(dlfs_loader_next(loader, &batch))) {
		/* Sample i is sizes[i] bytes at data[i], with labels[i]. */
		for (size_t i = 0; i < batch->count; i++)
			bytes += batch->sizes[i];
		samples += batch->count;
		dlfs_batch_release(batch);
	}
	printf("%llu samples, %llu bytes\n", samples, bytes);
	dlfs_loader_close(loader);
	dlfs_selection_free(selection);
	dlfs_close(volume);
	return 0;
}
