// SPDX-License-Identifier: MIT
/*
 * usage: compare-read manifest FOLDER | hold
 *        compare-read posix|redis|loader|single PLACE MANIFEST
 *
 * Each line of input is a struct request, field by field; each gets a line of JSON. So connections
 * and buffers outlast a run, as they outlast an epoch in training.
 */
#include "reader.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "meters.h"
#include "support.h"

const struct sample *all_samples;
size_t sample_count;

static const struct way *way;
static cpu_set_t allowed_cpus;
static struct worker workers[MAX_THREADS];

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(MAX(count, 1), size);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

const struct sample *next_sample(struct worker *worker)
{
	return worker->next < worker->end ? *worker->next++ : NULL;
}

void consume(struct worker *worker, const struct sample *sample, const void *bytes, size_t length)
{
	if (length != sample->size || sum_of(bytes, length) != sample->sum)
		errx(1, "%s: wrong bytes", sample->path);
	worker->samples++;
	worker->bytes += length;
}

/* Spends CPU time, not wall time, so that a poller on the same core makes it last longer. */
static void compute(struct worker *worker)
{
	uint64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t goal = spent + worker->request->compute_us * 1000ULL;

	for (worker->own_calls++; spent < goal; worker->own_calls++) {
		uint64_t until = dlfs_now_ns() + goal - spent;

		while (dlfs_now_ns() < until)
			;
		spent = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	}
}

static void *work(void *context)
{
	struct worker *worker = context;
	uint64_t start_ns = dlfs_now_ns();

	if (way->rewind)
		way->rewind(worker);
	while (way->read_batch(worker)) {
		if (dlfs_reserve(&worker->latencies_ns, &worker->capacity, worker->batches + 1,
				 sizeof(uint64_t)))
			errx(1, "out of memory");
		worker->latencies_ns[worker->batches++] = dlfs_now_ns() - start_ns;
		if (worker->request->compute_us)
			compute(worker);
		start_ns = dlfs_now_ns();
		if (!way->rewind && start_ns > worker->deadline_ns)
			break;
	}
	return NULL;
}

/* Gives each worker its part of the folder's samples, shuffled. */
static void deal(const struct request *request, const struct sample **order)
{
	size_t count = 0, length = strlen(request->folder), largest = 0;

	srand48(request->seed);
	for (const struct sample *each = all_samples; each < all_samples + sample_count; each++) {
		size_t place;

		if (strncmp(each->path, request->folder, length) != 0 || each->path[length] != '/')
			continue;
		place = (size_t)lrand48() % (count + 1);
		order[count++] = order[place];
		order[place] = each;
		largest = MAX(largest, each->size);
	}
	if (!count)
		errx(1, "the manifest has nothing in %s", request->folder);
	for (uint32_t i = 0; i < request->threads; i++) {
		free(workers[i].buffer);
		free(workers[i].latencies_ns);
		workers[i] = (struct worker){
			.request = request,
			.index = i,
			.next = order + count * i / request->threads,
			.end = order + count * (i + 1) / request->threads,
			.buffer = allocate(largest + 1, 1),
		};
		explicit_bzero(workers[i].buffer, largest + 1);
	}
}

static void run_workers(const struct request *request)
{
	uint64_t deadline_ns = dlfs_now_ns() + request->limit_ms * DLFS_NS_PER_MS;
	pthread_t threads[MAX_THREADS];

	for (uint32_t i = 0; i < request->threads; i++) {
		workers[i].deadline_ns = deadline_ns;
		if (i && pthread_create(&threads[i], NULL, work, &workers[i]))
			errx(1, "cannot start a thread");
	}
	work(&workers[0]);
	for (uint32_t i = 1; i < request->threads; i++)
		pthread_join(threads[i], NULL);
}

static void use_cpus(uint32_t count)
{
	cpu_set_t chosen = allowed_cpus;

	for (int cpu = CPU_SETSIZE - 1; count && CPU_COUNT(&chosen) > (int)count; cpu--)
		CPU_CLR(cpu, &chosen);
	if (sched_setaffinity(0, sizeof(chosen), &chosen))
		err(1, "sched_setaffinity");
}

static void print_workers(const struct request *request, int64_t calls)
{
	uint64_t samples = 0, bytes = 0, own_calls = 0;
	const char *separator = "";

	printf("\"latencies_ns\": [");
	for (const struct worker *each = workers; each < workers + request->threads; each++) {
		for (size_t i = 0; i < each->batches; i++, separator = ",")
			printf("%s%" PRIu64, separator, each->latencies_ns[i]);
		samples += each->samples;
		bytes += each->bytes;
		own_calls += each->own_calls;
	}
	printf("], \"samples\": %" PRIu64 ", \"bytes\": %" PRIu64, samples, bytes);
	if (calls >= 0)
		printf(", \"system_calls\": %" PRId64, calls - (int64_t)own_calls);
}

static void measure(const struct request *request)
{
	uint64_t reads[2], bytes[2], idle, cpu, wall, all_cpus;
	int64_t calls;

	if (way->count_reads)
		way->count_reads(&reads[0], &bytes[0]);
	if (request->counts_calls)
		calls_start();
	idle = idle_ns();
	cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	wall = dlfs_now_ns();
	run_workers(request);
	wall = dlfs_now_ns() - wall;
	cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	idle = idle_ns() - idle;
	calls = calls_stop();
	all_cpus = wall * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);

	printf("{\"seconds\": %.9f, \"cpu_seconds\": %.9f, \"machine_cpu_seconds\": %.9f, ",
	       (double)wall / 1e9, (double)cpu / 1e9,
	       (double)MAX(all_cpus - MIN(idle, all_cpus), cpu) / 1e9);
	print_workers(request, calls);
	if (way->count_reads) {
		way->count_reads(&reads[1], &bytes[1]);
		printf(", \"commands\": %" PRIu64 ", \"device_bytes\": %" PRIu64,
		       reads[1] - reads[0], bytes[1] - bytes[0]);
	}
	puts("}");
}

static void parse(const char *line, struct request *request)
{
	memset(request, 0, sizeof(*request));
	if (sscanf(line, "%63s %u %u %u %u %u %u %u %u %u %u %u", request->folder,
		   &request->is_exact, &request->batch, &request->depth, &request->window,
		   &request->threads, &request->cpus, &request->shares, &request->compute_us,
		   &request->seed, &request->limit_ms, &request->counts_calls) != 12 ||
	    !request->batch || !request->shares || !request->threads ||
	    request->threads > MAX_THREADS)
		errx(2, "not a request: %s", line);
}

static void serve(const char *place)
{
	const struct sample **order = allocate(sample_count, sizeof(void *));
	static struct request request, last;
	char line[256];

	while (fgets(line, sizeof(line), stdin)) {
		parse(line, &request);
		if (memcmp(&request, &last, offsetof(struct request, seed)) != 0) {
			use_cpus(request.cpus);
			way->set_up(place, &request);
		}
		last = request;
		deal(&request, order);
		measure(&request);
		fflush(stdout);
	}
	free(order);
}

/*
 * The first counter of system calls and the last make the kernel patch its own code, which QEMU
 * gets wrong if another CPU is running it. So a guest keeps one open, until the end of the input.
 */
static int hold_counter(void)
{
	calls_start();
	puts("holding");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}

int main(int argc, char **argv)
{
	const struct way *const ways[] = { &posix_way, &redis_way, &loader_way, &single_way };

	if (argc == 2 && strcmp(argv[1], "hold") == 0)
		return hold_counter();
	if (argc == 3 && strcmp(argv[1], "manifest") == 0) {
		manifest_write(argv[2]);
		return 0;
	}
	for (size_t i = 0; argc == 4 && i < ARRAY_SIZE(ways); i++)
		if (strcmp(argv[1], ways[i]->name) == 0)
			way = ways[i];
	if (!way)
		errx(2, "usage: compare-read posix|redis|loader|single PLACE MANIFEST");
	if (sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus))
		err(1, "sched_getaffinity");
	all_samples = manifest_read(argv[3], &sample_count);
	serve(argv[2]);
	return 0;
}
