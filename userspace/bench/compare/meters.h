/* SPDX-License-Identifier: MIT */
#ifndef DLFS_COMPARE_METERS_H
#define DLFS_COMPARE_METERS_H

#include <stdint.h>
#include <time.h>

uint64_t clock_ns(clockid_t clock);

/* What all CPUs of the machine have spent idle, together. It moves in steps of 10 ms. */
uint64_t idle_ns(void);

/* Counts the system calls of this process's threads, later ones too. It needs root and tracefs. */
void calls_start(void);
/* -1 if they could not be counted. */
int64_t calls_stop(void);

#endif
