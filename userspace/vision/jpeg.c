// SPDX-License-Identifier: MIT
/* Decodes a JPEG file's crop with libjpeg-turbo, at the smallest scale that looks the same. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "vision.h"

/*
 * Scaling in the DCT aliases and rounds, so it leaves at least this factor to the antialiasing
 * resize. With a factor of 2, a classifier changes its answer for one scaled crop in twenty.
 */
#define LEAST_RESIZE 4.0
#define MOST_DCT_SHRINK 8
/* Chroma is interpolated, so the columns at the edge of a partial decode are not exact. */
#define EDGE_COLUMNS 2
/* Encoders write about ten. Each one costs a pass over the image, however few bytes it has. */
#define MAX_SCANS 500
#define ROWS_AT_ONCE 16

struct decoder {
	struct jpeg_decompress_struct jpeg;
	struct jpeg_error_mgr errors;
	struct jpeg_progress_mgr progress;
	struct image *image;
	jmp_buf escape;
	int error;
};

static void fail(j_common_ptr jpeg)
{
	struct decoder *decoder = (struct decoder *)jpeg;
	char reason[JMSG_LENGTH_MAX];

	jpeg->err->format_message(jpeg, reason);
	decoder->error = jpeg->err->msg_code == JERR_OUT_OF_MEMORY ?
				 -ENOMEM :
				 refuse(decoder->image, "a bad JPEG file: %s", reason);
	longjmp(decoder->escape, 1);
}

/* libjpeg only warns where it makes pixels up. Its other warnings are about harmless oddities. */
static void fail_if_pixels_are_lost(j_common_ptr jpeg, int level)
{
	int code = jpeg->err->msg_code;

	if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
			  code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
		fail(jpeg);
}

static void limit_scans(j_common_ptr jpeg)
{
	struct decoder *decoder = (struct decoder *)jpeg;

	if (decoder->jpeg.input_scan_number > MAX_SCANS) {
		decoder->error = refuse(decoder->image, "a JPEG file of over %d scans", MAX_SCANS);
		longjmp(decoder->escape, 1);
	}
}

/* Decoding stops below the crop, but a file that was cut short must fail in every epoch. */
static bool has_end_marker(const struct jpeg_source_mgr *scans)
{
	static const uint8_t marker[] = { 0xff, JPEG_EOI };
	const uint8_t *bytes = scans->next_input_byte;
	size_t size = scans->bytes_in_buffer;

	return size >= sizeof(marker) &&
	       (!memcmp(bytes + size - sizeof(marker), marker, sizeof(marker)) ||
		memmem(bytes, size, marker, sizeof(marker)));
}

static int choose_shrink(const struct crop *crop)
{
	double reduction =
		MIN(crop->x.length / crop->x.target.length, crop->y.length / crop->y.target.length);
	int shrink = MOST_DCT_SHRINK;

	while (shrink > 1 && shrink * LEAST_RESIZE > reduction)
		shrink /= 2;
	return shrink;
}

static void shrink_axis(struct axis *axis, int shrink)
{
	int end = howmany(axis->source.start + axis->source.length, shrink);

	axis->source.start /= shrink;
	axis->source.length = end - axis->source.start;
	axis->start /= shrink;
	axis->length /= shrink;
}

/* Inks are stored inverted, as Adobe writes them and as Pillow reads them. */
static void cmyk_to_rgb(uint8_t *pixel, size_t count)
{
	for (; count--; pixel += 4)
		for (int channel = 0; channel < 3; channel++)
			pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
}

static int read_crop(struct image *image, struct jpeg_decompress_struct *jpeg)
{
	const struct span x = image->crop.x.source, y = image->crop.y.source;
	JDIMENSION left = MAX(x.start - EDGE_COLUMNS, 0);
	JDIMENSION width = MIN(x.start + x.length + EDGE_COLUMNS, (int)jpeg->output_width) - left;
	uint32_t *pixels;
	size_t stride;

	jpeg_crop_scanline(jpeg, &left, &width);
	stride = roundup(width, SCRATCH_ALIGNMENT / sizeof(*pixels));
	pixels = scratch_reserve(&image->decoded, stride * y.length * sizeof(*pixels));
	if (!pixels)
		return -ENOMEM;
	jpeg_skip_scanlines(jpeg, y.start);
	for (int done = 0; done < y.length;) {
		int count = MIN(y.length - done, ROWS_AT_ONCE);
		JSAMPROW rows[ROWS_AT_ONCE];

		for (int i = 0; i < count; i++)
			rows[i] = (JSAMPROW)(pixels + stride * (done + i));
		done += (int)jpeg_read_scanlines(jpeg, rows, count);
	}
	if (jpeg->out_color_space == JCS_CMYK)
		cmyk_to_rgb((uint8_t *)pixels, stride * y.length);
	image->pixels = pixels + (x.start - left);
	image->stride = stride;
	return 0;
}

static int decode(struct decoder *decoder)
{
	struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
	struct image *image = decoder->image;
	int error, shrink;

	jpeg_create_decompress(jpeg);
	jpeg->progress = &decoder->progress;
	jpeg_mem_src(jpeg, image->sample.bytes, image->sample.size);
	jpeg_read_header(jpeg, TRUE);
	if (!has_end_marker(jpeg->src))
		return refuse(image, "a JPEG file that was cut short");
	error = choose_crop(image, jpeg->image_width, jpeg->image_height);
	if (error || !image->wants_pixels)
		return error;
	shrink = choose_shrink(&image->crop);
	shrink_axis(&image->crop.x, shrink);
	shrink_axis(&image->crop.y, shrink);
	jpeg->scale_num = 1;
	jpeg->scale_denom = shrink;
	if (jpeg->out_color_space != JCS_CMYK)
		jpeg->out_color_space = JCS_EXT_RGBX;
	jpeg_start_decompress(jpeg);
	return read_crop(image, jpeg);
}

/* The decoder lies outside this frame, so longjmp() keeps what was written to it. */
static int decode_or_escape(struct decoder *decoder)
{
	if (setjmp(decoder->escape))
		return decoder->error;
	return decode(decoder);
}

int decode_jpeg(struct image *image)
{
	struct decoder decoder = { .image = image, .progress.progress_monitor = limit_scans };
	int error;

	decoder.jpeg.err = jpeg_std_error(&decoder.errors);
	decoder.errors.error_exit = fail;
	decoder.errors.emit_message = fail_if_pixels_are_lost;
	error = decode_or_escape(&decoder);
	jpeg_destroy_decompress(&decoder.jpeg);
	return error;
}
