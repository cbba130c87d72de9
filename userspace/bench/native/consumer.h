/* SPDX-License-Identifier: MIT */
/* The consumer that the contenders written in C share, and its clocks. */
#ifndef DLFS_BENCH_CONSUMER_H
#define DLFS_BENCH_CONSUMER_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define CACHE_LINE_BYTES 64

struct consumer {
	uint64_t samples;
	uint64_t bytes;
	uint64_t sum;
	double start;
	double cpu_start;
};

static inline double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline struct consumer start_consumer(void)
{
	return (struct consumer){ .start = seconds_on(CLOCK_MONOTONIC),
				  .cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID) };
}

static inline double elapsed(const struct consumer *consumer)
{
	return seconds_on(CLOCK_MONOTONIC) - consumer->start;
}

/* Reads a byte of every cache line, so that no contender gains by handing out a bare address. */
static inline void touch(struct consumer *consumer, const void *sample, size_t length)
{
	const unsigned char *bytes = sample;
	uint64_t sum = 0;

	for (size_t at = 0; at < length; at += CACHE_LINE_BYTES)
		sum += bytes[at];
	consumer->sum += sum;
	consumer->samples++;
	consumer->bytes += length;
}

/* Starts a JSON object, which the caller ends. */
static inline void report(const struct consumer *consumer)
{
	printf("{\"seconds\": %.6f, \"cpu_seconds\": %.6f, \"samples\": %llu, \"bytes\": %llu, \"sum\": %llu",
	       elapsed(consumer), seconds_on(CLOCK_PROCESS_CPUTIME_ID) - consumer->cpu_start,
	       (unsigned long long)consumer->samples, (unsigned long long)consumer->bytes,
	       (unsigned long long)consumer->sum);
}

#endif
