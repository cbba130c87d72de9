// SPDX-License-Identifier: MIT
/* Opens the volume, mounts it, and runs the threads that answer the kernel. */
#include "server.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "chunk_filler.h"
#include "fit.h"
#include "log.h"
#include "operations.h"
#include "prefetcher.h"

/* Each thread waits for one read at a time. Two are the least: see note_miss(). */
#define LEAST_THREADS 2
#define MOST_THREADS 128
/* The kernel wakes an idle thread for each request, so spare ones only add context switches. */
#define THREADS_PER_CORE 4
#define LONGEST_SOURCE 2048

static int open_with_flags(const struct server_settings *settings, uint32_t flags,
			   struct served *served)
{
	struct dlfs_open_options options = settings->open;
	struct dlfs_volume *earlier = served->volume;
	int error;

	options.flags |= flags;
	error = dlfs_open(settings->source, &options, &served->volume);
	dlfs_close(earlier);
	return error ?: dlfs_get_info(served->volume, &served->info);
}

/*
 * The kernel caches each file's pages, so the library's cache of chunks is a second copy. That pays
 * for small samples, which share one device read, and wherever there is room for both.
 */
static int open_volume(const struct server_settings *settings, struct served *served)
{
	struct dlfs_info *info = &served->info;
	struct dlfs_stat root = { .size = sizeof(root) };
	int error = open_with_flags(settings, DLFS_OPEN_CACHE, served);

	if (!error && !has_small_samples(info) && !fits_in_memory(info))
		error = open_with_flags(settings, 0, served);
	if (!error)
		error = dlfs_stat_path(served->volume, "", &root);
	if (error)
		return error;
	served->root = root.node;
	served->inodes_fit = inodes_fit_in_memory(info);
	info->uid = settings->uid == AS_PACKED ? info->uid : settings->uid;
	info->gid = settings->gid == AS_PACKED ? info->gid : settings->gid;
	info->mode = (settings->mode == AS_PACKED ? info->mode : settings->mode) & 0555;
	return 0;
}

static bool is_remote(const struct served *served)
{
	return strcmp(served->info.backend, "http") == 0;
}

/*
 * The table of mounts shows the source, and dlfs_open() of the mount point finds it there. Anyone
 * can read that table, so a URL is shown as its member's name, which has no query or password.
 */
static int add_source(char **options, const char *source, const struct served *served)
{
	struct dlfs_member_info member = { .size = sizeof(member) };
	char option[sizeof("fsname=") + LONGEST_SOURCE];

	if (is_remote(served) || strlen(source) > LONGEST_SOURCE) {
		for (uint32_t index = 0; index < served->info.members && !*member.name; index++)
			dlfs_get_member(served->volume, index, &member);
		source = member.name;
	}
	snprintf(option, sizeof(option), "fsname=%s", source);
	return fuse_opt_add_opt_escaped(options, option);
}

/* A private mount checks no permissions, since its one user can read the members anyway. */
static struct fuse_session *new_session(const struct server_settings *settings,
					struct served *served)
{
	struct fuse_args arguments = FUSE_ARGS_INIT(0, NULL);
	struct fuse_session *session = NULL;
	char *options = NULL;

	if (fuse_opt_add_opt(&options, "ro,nosuid,nodev,noatime,subtype=dlfs") ||
	    add_source(&options, settings->source, served) ||
	    (settings->allows_others &&
	     fuse_opt_add_opt(&options, "allow_other,default_permissions")) ||
	    (settings->forbids_exec && fuse_opt_add_opt(&options, "noexec")) ||
	    fuse_opt_add_arg(&arguments, "dlfs") || fuse_opt_add_arg(&arguments, "-o") ||
	    fuse_opt_add_arg(&arguments, options))
		log_line("out of memory");
	else
		session = fuse_session_new(&arguments, &operations, sizeof(operations), served);
	fuse_opt_free_args(&arguments);
	free(options);
	return session;
}

static void *answer_requests(void *session)
{
	struct fuse_buf request = { 0 };
	int result;

	while ((result = fuse_session_receive_buf(session, &request)) > 0 || result == -EINTR)
		if (result > 0)
			fuse_session_process_buf(session, &request);
	kill(getpid(), SIGTERM);
	return NULL;
}

static int threads_wanted(const struct served *served)
{
	cpu_set_t cores;

	if (is_remote(served) || sched_getaffinity(0, sizeof(cores), &cores))
		return MOST_THREADS;
	return MIN(THREADS_PER_CORE * MAX(CPU_COUNT(&cores), 2), MOST_THREADS);
}

/* libfuse's own pool has ten threads at most in some releases, and no bound in others. */
static int start_threads(struct fuse_session *session, int wanted)
{
	pthread_t thread;
	int count = 0;

	while (count < wanted && pthread_create(&thread, NULL, answer_requests, session) == 0)
		count++;
	return count;
}

static _Noreturn void serve(const struct server_settings *settings, struct served *served,
			    struct fuse_session *session, const sigset_t *endings)
{
	int threads = start_threads(session, threads_wanted(served));
	int ending;

	if (threads < LEAST_THREADS) {
		log_line("cannot start the threads that serve the mount");
	} else {
		if (settings->detach) {
			log_to_syslog();
			settings->detach();
		}
		sigwait(endings, &ending);
	}
	fuse_session_unmount(session);
	/* Threads may still be reading, so nothing is freed. */
	_exit(threads < LEAST_THREADS ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* One thread waits for these signals. It does not for a hang-up that nohup has it ignore. */
static void block_endings(sigset_t *endings)
{
	sigemptyset(endings);
	sigaddset(endings, SIGINT);
	sigaddset(endings, SIGTERM);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) {
		sigaddset(endings, SIGHUP);
		signal(SIGHUP, SIG_DFL);
	}
	pthread_sigmask(SIG_BLOCK, endings, NULL);
	signal(SIGPIPE, SIG_IGN);
}

void server_run(const struct server_settings *settings)
{
	struct served served = { .info.size = sizeof(served.info) };
	struct fuse_session *session;
	sigset_t endings;

	if (open_volume(settings, &served)) {
		log_line("%s", dlfs_error());
		return;
	}
	prefetcher_start(settings->folder);
	session = new_session(settings, &served);
	block_endings(&endings);
	if (!session || chdir("/") || fuse_session_mount(session, settings->folder)) {
		log_line("%s: not mounted. `dlfs run` shows a volume without FUSE",
			 settings->folder);
		return;
	}
	if (served.info.cached)
		chunk_filler_start(served.volume);
	serve(settings, &served, session, &endings);
}
