/* SPDX-License-Identifier: MIT */
#ifndef PACK_LIST_H
#define PACK_LIST_H

#include "job.h"

int read_class_file(const char *path, struct name_table *classes);

#endif
