// SPDX-License-Identifier: MIT
#include "pack.h"

#include <time.h>
#include <unistd.h>

#include "arrange.h"
#include "cli.h"
#include "mail.h"
#include "parallel.h"
#include "path.h"
#include "share.h"
#include "source.h"
#include "writer.h"

/* One run: scan the sources into a catalog, arrange it, plan the volume, and write it. */
struct job {
	const struct pack_options *options;
	struct team team;
	struct pack_log log;
	struct catalog catalog;
	struct sources sources;
	ARRAY_OF(struct origin) origins;
	struct arrangement arrangement;
	struct writer writer;
	bool is_reproducible;
	int64_t time;
	struct pack_contents contents;
	double cpu_seconds[2]; /* of scanning and of planning */
};

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int check_options(const struct pack_options *options)
{
	if (!options->sources.count)
		return dlfs_fail(EINVAL, "no source is given; name one with --from");
	if (options->webdataset && options->fields.count)
		return dlfs_fail(EINVAL, "--webdataset and --field exclude each other");
	if (options->replace && options->keep_both)
		return dlfs_fail(EINVAL, "--replace and --keep-both exclude each other");
	if (options->no_classes && options->class_depth)
		return dlfs_fail(EINVAL, "--no-classes and --class-depth exclude each other");
	if (options->rows && (options->webdataset || options->fields.count))
		return dlfs_fail(
			EINVAL,
			"--rows makes fields of columns, so it excludes --webdataset and --field");
	if (options->last_dot && !options->webdataset)
		return dlfs_fail(EINVAL, "--last-dot needs --webdataset");
	if (options->into != options->sources.items[options->sources.count - 1].into)
		return dlfs_fail(EINVAL, "--into must come before the --from that it applies to");
	if (options->members.count > DLFS_MAX_MEMBERS)
		return dlfs_fail(E2BIG, "%zu members are more than the limit, %u",
				 options->members.count, DLFS_MAX_MEMBERS);
	if (options->team && options->team->size > PACK_MAX_RANKS)
		return dlfs_fail(E2BIG, "%u ranks are more than the limit, %u", options->team->size,
				 PACK_MAX_RANKS);
	return 0;
}

static int choose_time(struct job *job)
{
	const char *fixed = getenv("SOURCE_DATE_EPOCH");
	uint64_t seconds = (uint64_t)time(NULL);
	int error = 0;

	job->is_reproducible = fixed && *fixed;
	if (job->is_reproducible)
		error = dlfs_parse_count("SOURCE_DATE_EPOCH", fixed, INT64_MAX, &seconds);
	job->time = (int64_t)seconds;
	return error;
}

static int start(struct job *job)
{
	int error = check_options(job->options);

	if (!error)
		error = choose_time(job);
	if (!error)
		error = catalog_init(&job->catalog);
	for (size_t index = 0; index < job->options->members.count && !error; index++) {
		const char *member = job->options->members.items[index];

		error = refuse_url(member);
		if (!error)
			error = refuse_source_as_member(member);
	}
	if (error || job->options->dry_run || job->options->survey_only)
		return error;
	return writer_open(&job->writer);
}

static int read_range(void *sources, const struct pack_file *file, uint64_t offset, void *buffer,
		      size_t length)
{
	return sources_read(sources, file, offset, buffer, length);
}

static int read_whole_file(void *sources, const struct pack_file *file, void *buffer)
{
	return sources_read(sources, file, 0, buffer, file->size);
}

/* The place among the named sources of the last one that is, or holds, this source. */
static uint32_t position_of(const struct sources *sources, uint32_t index)
{
	const struct pack_source *list = sources->list.items;
	uint32_t position = index;

	for (uint32_t named = 0; list[index].was_found && !list[named].was_found; named++)
		if (name_has_prefix(name_of_text(list[index].path), list[named].path) &&
		    list[index].path[strlen(list[named].path)] == '/')
			position = named;
	return position;
}

/* Tells the catalog's steps of the sources as they are now. */
static int update_origins(struct job *job)
{
	int error = 0;

	job->origins.count = 0;
	for (uint32_t index = 0; index < job->sources.list.count && !error; index++) {
		const struct pack_source *source = &job->sources.list.items[index];

		error = array_push(&job->origins,
				   (struct origin){ source->path, source->volume, source->folder,
						    position_of(&job->sources, index) });
	}
	job->arrangement.origins = job->origins.items;
	job->arrangement.origin_count = job->origins.count;
	return error;
}

/* The steps that need each archive's files on one rank. */
static int prepare_catalog(struct job *job)
{
	int error = update_origins(job);

	if (!error && job->options->webdataset)
		error = examine_shards(&job->arrangement, read_whole_file, &job->sources);
	if (!error)
		mark_wrapped_files(&job->arrangement);
	return error;
}

static int arrange_catalog(struct job *job)
{
	const struct arrangement *work = &job->arrangement;
	int error = update_origins(job);

	if (!error)
		error = job->options->webdataset ? separate_shard_samples(work) :
						   catalog_sort(&job->catalog);
	if (!error)
		error = settle_duplicates(work);
	if (!error && job->options->webdataset)
		error = join_by_key(work);
	if (!error && job->options->fields.count)
		error = join_by_stem(work);
	if (!error)
		error = apply_label_files(&job->sources);
	job->log.ranks_agree = true;
	if (!error)
		error = decide_labels(work);
	job->log.ranks_agree = false;
	return error;
}

static int join_scans(struct job *job)
{
	uint32_t *folders = NULL;
	size_t *counts;
	int error = team_gather(&job->team, &job->sources.list.count, sizeof(*counts),
				(void **)&counts);

	for (uint32_t rank = 0; rank < job->team.size && !error; rank++)
		if (counts[rank] != counts[0])
			error = dlfs_fail(EINVAL, "ranks 0 and %u see different sources", rank);
	if (!error)
		error = share_tables(&job->team, &job->catalog, &folders);
	for (size_t index = 0; !error && index < job->sources.list.count; index++)
		job->sources.list.items[index].folder =
			folders[job->sources.list.items[index].folder];
	free(folders);
	free(counts);
	return error;
}

static int sum_over_ranks(void *team, uint64_t *counts, size_t count)
{
	return team_sum(team, counts, count);
}

/* Each rank arranges a share of the files, unless the options need all of them on one. */
static int arrange_in_team(struct job *job)
{
	bool is_shared = !arrangement_needs_all_files(job->options);
	int error = share_deal_files(&job->team, &job->catalog, is_shared);

	job->arrangement.sum = is_shared ? sum_over_ranks : NULL;
	job->arrangement.sum_context = &job->team;
	if (!error && (is_shared || !job->team.rank))
		error = arrange_catalog(job);
	return error || is_shared ? error : share_tables_of_first_rank(&job->team, &job->catalog);
}

static int make_catalog(struct job *job)
{
	double started = cpu_seconds();
	int error;

	job->catalog.class_file = job->options->class_file;
	error = sources_scan(&job->sources);
	if (!error)
		error = sources_check(&job->sources);
	if (!error)
		error = prepare_catalog(job);
	job->cpu_seconds[0] = cpu_seconds() - started;
	started = cpu_seconds();
	if (!error && job->team.size > 1)
		error = join_scans(job);
	if (!error)
		error = sources_settle(&job->sources);
	if (!error)
		error = job->team.size > 1 ? arrange_in_team(job) : arrange_catalog(job);
	job->cpu_seconds[1] = cpu_seconds() - started;
	return error;
}

static void name_volume(const struct job *job, char name[DLFS_VOLUME_NAME_BYTES])
{
	char *source = realpath(job->options->sources.items[0].path, NULL);
	struct dlfs_name stem = name_of_text("data");

	if (job->options->name)
		stem = name_of_text(job->options->name);
	else if (job->sources.inherited_name[0])
		stem = name_of_text(job->sources.inherited_name);
	else if (source && S_ISDIR(job->sources.list.items[0].status.st_mode))
		stem = path_last_name(name_of_text(source));
	else if (source && S_ISREG(job->sources.list.items[0].status.st_mode))
		stem = name_stem(path_last_name(name_of_text(source)), false);
	if (stem.length >= DLFS_VOLUME_NAME_BYTES) {
		stem.length = DLFS_VOLUME_NAME_BYTES - 1;
		while (stem.length && (stem.bytes[stem.length] & 0xc0) == 0x80)
			stem.length--; /* not within a UTF-8 character */
	}
	memcpy(name, stem.bytes, stem.length);
	for (char *comma = name; (comma = strchr(comma, ','));)
		*comma = '_';
	free(source);
}

/* Rank 0 decides all but the mode: what is private to any rank is private. */
static int identify_volume(struct job *job, struct volume_identity *identity)
{
	const struct pack_options *options = job->options;
	struct audience *audience = &job->sources.audience;
	int error = team_combine(&job->team, &audience->denied, sizeof(audience->denied));
	bool is_derived = options->mode == PACK_UNSET;

	if (!job->team.rank) {
		name_volume(job, identity->name);
		identity->is_reproducible = job->is_reproducible;
		identity->time = job->time;
		identity->mode = is_derived ? audience_mode(audience) : (uint32_t)options->mode;
		identity->gid = audience->gid;
		identity->uid = audience->uid;
		/* The first source's owner must not gain the files of another. */
		if (audience->denied & S_IRUSR && options->uid == PACK_UNSET &&
		    !(identity->mode & S_IROTH))
			identity->uid = geteuid();
	}
	return error ? error : team_combine(&job->team, identity, sizeof(*identity));
}

/* Returns 1 if it has dropped bad files, and must be called again. */
static int write_volume(struct job *job, struct pack_summary *summary)
{
	struct plan plan = { .catalog = &job->catalog,
			     .options = job->options,
			     .topology = &job->writer.topology,
			     .team = &job->team };
	struct volume_identity identity = { 0 };
	double started = cpu_seconds();
	int result = describe_contents(&job->arrangement, &job->contents);

	if (!result)
		result = plan_make(&plan);
	job->cpu_seconds[1] += cpu_seconds() - started;
	if (!result)
		result = writer_fill(&job->writer, &plan);
	if (!result)
		result = identify_volume(job, &identity);
	if (!result)
		result = writer_finish(&job->writer, &plan, &identity, summary);
	plan_free(&plan);
	return result;
}

static int write_until_complete(struct job *job, struct pack_summary *summary)
{
	int result = write_volume(job, summary);

	while (result > 0) {
		result = catalog_sort(&job->catalog);
		if (!result)
			result = write_volume(job, summary);
	}
	return result;
}

static int summarise_dry_run(struct job *job, struct pack_summary *summary)
{
	struct volume_identity identity = { 0 };
	int error = identify_volume(job, &identity);

	*summary = (struct pack_summary){ .mode = identity.mode, .is_dry_run = true };
	memcpy(summary->name, identity.name, sizeof(summary->name));
	return error ? error : describe_contents(&job->arrangement, &job->contents);
}

static int complete_summary(struct job *job, struct pack_summary *summary)
{
	double(*all)[2];
	int error = team_gather(&job->team, job->cpu_seconds, sizeof(*all), (void **)&all);

	for (uint32_t rank = 0; rank < job->team.size && !error; rank++) {
		summary->scanning_cpu_seconds = MAX(summary->scanning_cpu_seconds, all[rank][0]);
		summary->planning_cpu_seconds = MAX(summary->planning_cpu_seconds, all[rank][1]);
	}
	free(all);
	summary->contents = job->contents;
	summary->tally = job->log.tally;
	return error ? error :
		       team_sum(&job->team, (uint64_t *)&summary->tally,
				sizeof(summary->tally) / sizeof(uint64_t));
}

static void job_free(struct job *job)
{
	writer_close(&job->writer);
	sources_close(&job->sources);
	catalog_free(&job->catalog);
	free(job->origins.items);
}

static int pack(struct job *job, struct pack_summary *summary)
{
	int error = make_catalog(job);

	if (!error)
		error = job->options->dry_run ? summarise_dry_run(job, summary) :
						write_until_complete(job, summary);
	return error ? error : complete_summary(job, summary);
}

int pack_run(const struct pack_options *options, struct pack_summary *summary)
{
	uint64_t started = dlfs_now_ns();
	uint32_t threads = options->threads ? options->threads : parallel_default_threads();
	struct job job = { .options = options, .team = team_of(options->team) };
	int result;

	job.sources = (struct sources){
		.options = options,
		.catalog = &job.catalog,
		.log = &job.log,
		.threads = threads,
		.team = &job.team,
	};
	job.arrangement = (struct arrangement){ .catalog = &job.catalog,
						.options = options,
						.log = &job.log };
	job.writer = (struct writer){
		.options = options,
		.log = &job.log,
		.team = &job.team,
		.threads = threads,
		.read = read_range,
		.read_context = &job.sources,
	};
	job.log.rank = job.team.rank;
	job.log.skips_bad = options->skip_bad;
	job.log.progress.enabled =
		!job.team.rank && (options->progress || (!options->quiet && isatty(STDERR_FILENO)));
	result = start(&job);
	if (!result)
		result = options->survey_only ? sources_scan(&job.sources) : pack(&job, summary);
	result = team_agree(&job.team, result);
	memcpy(summary->notes, job.log.notes, sizeof(summary->notes));
	summary->source_version = job.sources.version;
	job_free(&job);
	summary->seconds = (double)(dlfs_now_ns() - started) / 1e9;
	return result;
}
