/* SPDX-License-Identifier: MIT */
/* What `dlfs run` tells the preload library, in one environment variable. */
#ifndef PRELOAD_SETTINGS_H
#define PRELOAD_SETTINGS_H

#include <stdbool.h>
#include <stdio.h>

#include "dlfs.h"

#define SETTINGS_VARIABLE "DLFS_RUN"
#define PRELOAD_FILE "libdlfs-preload.so"
/* The kernel's limit for one variable. */
#define MAX_SETTINGS_BYTES (128 << 10)
#define MAX_MOUNTS 16

/* One volume at one folder. The variable holds one of these for each nested `dlfs run`. */
struct settings {
	const char *folder; /* absolute, with no link, dot or spare slash */
	const char *source; /* means the same in any working folder */
	const char *uuid;
	struct dlfs_open_options options;
};

void settings_write(FILE *stream, const struct settings *settings);

/* Cuts the next settings out of `*text`, which they point into. It never allocates. */
bool settings_read(char **text, struct settings *settings);

/* Whether `path` is `folder` or lies below it. Both are like `settings.folder`. */
bool path_is_within(const char *path, const char *folder);

#endif
