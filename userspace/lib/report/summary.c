// SPDX-License-Identifier: MIT
/* A report as a summary for the terminal. */
#include <inttypes.h>
#include <math.h>

#include "rendering.h"

#define MEMBERS_SHOWN 16
#define CHART_COLUMNS 60
#define TEXT_COLUMNS 68

static struct dlfs_size_text format_rate(const struct dlfs_moment *whole, enum dlfs_figure figure)
{
	double rate = dlfs_figure(whole, figure);

	return dlfs_format_size(rate > 0 ? (uint64_t)rate : 0);
}

/* The first bucket by which this share of all values has been counted. */
static unsigned int quantile_bucket(const uint64_t *histogram, double share)
{
	uint64_t all = 0, so_far = 0;
	unsigned int bucket;

	for (bucket = 0; bucket < DLFS_BUCKETS; bucket++)
		all += histogram[bucket];
	for (bucket = 0; bucket < DLFS_BUCKETS - 1; bucket++) {
		so_far += histogram[bucket];
		if ((double)so_far >= share * (double)all)
			break;
	}
	return bucket;
}

static struct dlfs_size_text format_value(enum dlfs_histogram kind, uint64_t value)
{
	return kind == DLFS_READ_LATENCIES ? dlfs_format_seconds((double)value / 1e9) :
					     dlfs_format_size(value);
}

void dlfs_print_spread(FILE *out, const char *title, const struct dlfs_reading *total,
		       enum dlfs_histogram kind, uint64_t sum)
{
	const uint64_t *histogram = total->histograms[kind];
	uint64_t count = 0;

	for (unsigned int bucket = 0; bucket < DLFS_BUCKETS; bucket++)
		count += histogram[bucket];
	if (!count)
		return;
	fprintf(out, DLFS_TITLE, title);
	if (sum != DLFS_NO_SUM)
		fprintf(out, "mean %s, ", format_value(kind, sum / count).text);
	fprintf(out, "half below %s, 99%% below %s\n",
		format_value(kind, 1ULL << quantile_bucket(histogram, 0.5)).text,
		format_value(kind, 1ULL << quantile_bucket(histogram, 0.99)).text);
}

void dlfs_print_chart(FILE *out, const struct dlfs_timeline *timeline)
{
	static const char *const bars[] = { "_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	size_t stretches = timeline->moment_count - 1, columns = MIN(stretches, CHART_COLUMNS);
	double rates[CHART_COLUMNS], peak = 0;

	for (size_t i = 0; i < columns; i++) {
		struct dlfs_moment stretch =
			dlfs_stretch_between(&timeline->moments[i * stretches / columns],
					     &timeline->moments[(i + 1) * stretches / columns]);

		rates[i] = stretch.ns ? dlfs_figure(&stretch, DLFS_SAMPLE_RATE) : 0;
		peak = MAX(peak, rates[i]);
	}
	if (columns < 8 || peak <= 0)
		return;
	fprintf(out, DLFS_TITLE, "over time");
	for (size_t i = 0; i < columns; i++)
		fputs(bars[rates[i] > 0 ? 1 + (size_t)(rates[i] / peak * 7.99) : 0], out);
	fprintf(out, " up to %.0f/s\n", peak);
}

static void print_members(FILE *out, const struct dlfs_reading *total)
{
	for (size_t row = 0; row < MIN(total->member_count, MEMBERS_SHOWN); row++) {
		const struct dlfs_member_load *member = &total->members[row];
		const uint64_t *counts = member->counts;

		fprintf(out,
			DLFS_TITLE "%u: %s in %" PRIu64 " reads of %s each, %" PRIu64 " errors  ",
			row ? "" : "members", member->label.index,
			dlfs_format_size(counts[DLFS_MEMBER_BYTES]).text, counts[DLFS_MEMBER_READS],
			dlfs_format_seconds(dlfs_member_latency(member)).text,
			counts[DLFS_MEMBER_IO_ERRORS] + counts[DLFS_MEMBER_CHECKSUM_ERRORS]);
		dlfs_print_text(out, member->label.device, strlen(member->label.device));
		fputc('\n', out);
	}
	if (total->member_count > MEMBERS_SHOWN)
		fprintf(out, DLFS_TITLE "and %zu more\n", "", total->member_count - MEMBERS_SHOWN);
}

static void print_wrapped(FILE *out, const char *title, const char *text)
{
	for (; *text; title = "") {
		size_t length = strlen(text);
		const char *space = length > TEXT_COLUMNS ? memrchr(text, ' ', TEXT_COLUMNS) : NULL;

		length = length <= TEXT_COLUMNS ? length :
			 space			? (size_t)(space - text) :
						  strcspn(text, " ");
		fprintf(out, DLFS_TITLE, title);
		dlfs_print_text(out, text, length);
		fputc('\n', out);
		text += length + (text[length] == ' ');
	}
}

void dlfs_print_advice(FILE *out, const struct dlfs_report *report)
{
	struct dlfs_advice advice;

	dlfs_advise(report, &advice);
	for (size_t i = 0; i < advice.count; i++)
		print_wrapped(out, "advice", advice.items[i].text);
}

void dlfs_write_summary(FILE *out, const struct dlfs_report *report)
{
	const struct dlfs_reading *total = &report->total;
	const struct dlfs_moment *whole = &total->moment;
	const uint64_t *counts = whole->counts;

	if (report->extra) {
		dlfs_write_folder_summary(out, report);
		return;
	}
	fprintf(out, DLFS_TITLE "%s of %s", "profile",
		dlfs_format_seconds((double)whole->ns / 1e9).text,
		report->mount ? "the mount " : "the job");
	if (report->mount)
		dlfs_print_text(out, report->mount, strlen(report->mount));
	if (!counts[DLFS_COUNT_WAIT_NS] && !counts[DLFS_COUNT_BYTES] && !total->member_count) {
		fputs(": nothing was read from a volume\n", out);
		if (!report->mount)
			print_wrapped(
				out, "advice",
				"For a job that reads ordinary files, use `dlfs profile --folder DIR`.");
		return;
	}
	fprintf(out, "\n" DLFS_TITLE "%s of the consumers' time (%s)\n", "waited",
		dlfs_format_share(dlfs_figure(whole, DLFS_WAIT_SHARE)).text,
		dlfs_format_seconds((double)counts[DLFS_COUNT_WAIT_NS] / 1e9).text);
	fprintf(out, DLFS_TITLE "%" PRIu64 " samples, %s: %.0f samples/s, %s/s\n", "delivered",
		counts[DLFS_COUNT_SAMPLES], dlfs_format_size(counts[DLFS_COUNT_BYTES]).text,
		dlfs_figure(whole, DLFS_SAMPLE_RATE), format_rate(whole, DLFS_BYTE_RATE).text);
	dlfs_print_chart(out, &report->timeline);
	fprintf(out, DLFS_TITLE "%" PRIu64 " reads, %s: %.0f reads/s, %s/s\n", "devices",
		counts[DLFS_COUNT_DEVICE_READS],
		dlfs_format_size(counts[DLFS_COUNT_DEVICE_BYTES]).text,
		dlfs_figure(whole, DLFS_DEVICE_READ_RATE),
		format_rate(whole, DLFS_DEVICE_BYTE_RATE).text);
	if (!isnan(dlfs_figure(whole, DLFS_CACHE_HIT_RATE)))
		fprintf(out, DLFS_TITLE "%s hits\n", "cache",
			dlfs_format_share(dlfs_figure(whole, DLFS_CACHE_HIT_RATE)).text);
	dlfs_print_spread(out, "sample size", total, DLFS_SAMPLE_SIZES, counts[DLFS_COUNT_BYTES]);
	dlfs_print_spread(out, "read size", total, DLFS_READ_SIZES,
			  counts[DLFS_COUNT_DEVICE_BYTES]);
	dlfs_print_spread(out, "latency", total, DLFS_READ_LATENCIES,
			  counts[DLFS_COUNT_LATENCY_NS]);
	print_members(out, total);
	dlfs_print_advice(out, report);
}
