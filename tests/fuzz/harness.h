/* SPDX-License-Identifier: MIT */
/* What the fuzz targets share. Each works in a scratch folder of its own, which it starts in. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dlfs.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : harness_fail(#condition, __FILE__, __LINE__))
_Noreturn void harness_fail(const char *condition, const char *file, int line);

/* Makes the scratch folder, and returns a path within it that is valid until the next call. */
const char *scratch_path(const char *name);
void write_file(const char *name, const void *bytes, size_t length);

/* A search for an absent member can outlast dlfs_close(), and what it is freeing looks leaked. */
void join_background_threads(void);

/* Runs the packer with these arguments, which end in NULL, onto `image`. */
int pack_with(const char *image, const char *const *arguments);

/* Whether fsck.dlfs finds nothing wrong but that some members are absent. */
bool is_clean(const char *image);

/* Takes the next bytes of the input as a number; 0 once it has run out. */
uint32_t take_number(const uint8_t **data, size_t *size, size_t bytes);

#endif
