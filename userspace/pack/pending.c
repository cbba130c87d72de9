// SPDX-License-Identifier: MIT
#include "list.h"
#include "scan.h"

#define only_folders() dlfs_fail(ENOTSUP, "only folders can be packed")

int read_class_file(const char *path, struct name_table *classes)
{
	return path && classes ? only_folders() : 0;
}

int apply_label_files(struct job *job)
{
	return job->options->label_files.count ? only_folders() : 0;
}

int scan_volume(struct job *job, uint32_t source)
{
	return source < job->sources.count ? only_folders() : 0;
}

int scan_stream(struct job *job, uint32_t source, int fd)
{
	return fd >= 0 ? scan_volume(job, source) : 0;
}

bool holds_files(const char *path)
{
	return !path;
}
