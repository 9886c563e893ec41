// Reading, resampling, drawing on and writing images.
#include "ocr.h"

#include <errno.h>
#include <math.h>
#include <stb_image.h>
#include <stb_image_write.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MEGAPIXELS = 100, ALPHA = CHANNEL_COUNT, WHITE = 255 };

struct image image_create(int width, int height) {
    return (struct image){width, height, width, allocate((size_t)width * height, CHANNEL_COUNT)};
}

/// Coordinates outside the image are clamped.
static uint8_t *get_pixel(struct image image, int x, int y) {
    x = x < 0 ? 0 : x < image.width ? x : image.width - 1;
    y = y < 0 ? 0 : y < image.height ? y : image.height - 1;
    return image.pixels + CHANNEL_COUNT * ((size_t)y * image.stride + x);
}

// ---- Files

static struct image composite_on_white(const uint8_t *rgba, int width, int height) {
    struct image image = image_create(width, height);
    for (size_t i = 0; i < (size_t)width * height; i++, rgba += CHANNEL_COUNT + 1)
        for (int c = 0; c < CHANNEL_COUNT; c++)
            image.pixels[CHANNEL_COUNT * i + c] =
                WHITE - (WHITE - rgba[c]) * rgba[ALPHA] / UINT8_MAX;
    return image;
}

struct image image_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot open %s: %s", path, strerror(errno));
    int width = 0, height = 0, channels = 0;
    if (stbi_info_from_file(file, &width, &height, &channels) &&
        1e-6 * width * height > MAX_MEGAPIXELS)
        fail("%s is %d x %d, which is over %d megapixels", path, width, height, MAX_MEGAPIXELS);
    // stb converts every depth and kind of colour to this one.
    uint8_t *rgba = stbi_load_from_file(file, &width, &height, &channels, STBI_rgb_alpha);
    if (!rgba)
        fail("cannot read %s as a PNG or JPEG: %s", path, stbi_failure_reason());
    fclose(file);
    struct image image = composite_on_white(rgba, width, height);
    stbi_image_free(rgba);
    return image;
}

/// stb's own writing to a file would not report a full disk.
static void write_bytes(void *file, void *bytes, int count) {
    fwrite(bytes, 1, count, file);
}

void image_write(struct image image, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file ||
        !stbi_write_png_to_func(write_bytes, file, image.width, image.height, CHANNEL_COUNT,
                                image.pixels, CHANNEL_COUNT * image.stride) ||
        ferror(file) || fclose(file) != 0)
        fail("cannot write %s: %s", path, strerror(errno));
}

// ---- Resampling

/// Adds the colour at a point, interpolated between the four nearest pixels.
static void add_sample(struct image image, struct point point, double sum[CHANNEL_COUNT]) {
    double x = point.x - 0.5, y = point.y - 0.5;
    int left = (int)floor(x), top = (int)floor(y);
    for (int row = top; row <= top + 1; row++) {
        for (int column = left; column <= left + 1; column++) {
            const uint8_t *pixel = get_pixel(image, column, row);
            double weight = (1 - fabs(x - column)) * (1 - fabs(y - row));
            for (int c = 0; c < CHANNEL_COUNT; c++)
                sum[c] += weight * pixel[c];
        }
    }
}

/// Interpolates the corners of `box`, with horizontal `u` and vertical `v` in [0, 1].
static struct point get_point_in_box(const struct box *box, double u, double v) {
    return interpolate_points(
        interpolate_points(box->corners[TOP_LEFT], box->corners[TOP_RIGHT], u),
        interpolate_points(box->corners[BOTTOM_LEFT], box->corners[BOTTOM_RIGHT], u), v);
}

void image_extract(struct image source, const struct box *box, struct image target) {
    // A pixel averages a sample for each one that it covers, so that thin strokes survive
    // shrinking.
    int columns = (int)fmax(1, round(box_get_width(box) / target.width));
    int rows = (int)fmax(1, round(box_get_height(box) / target.height));
    for (int y = 0; y < target.height; y++) {
        for (int x = 0; x < target.width; x++) {
            double sum[CHANNEL_COUNT] = {0};
            for (int row = 0; row < rows; row++) {
                for (int column = 0; column < columns; column++) {
                    double u = (x + (column + 0.5) / columns) / target.width;
                    double v = (y + (row + 0.5) / rows) / target.height;
                    add_sample(source, get_point_in_box(box, u, v), sum);
                }
            }
            for (int c = 0; c < CHANNEL_COUNT; c++)
                get_pixel(target, x, y)[c] = (uint8_t)lround(sum[c] / (rows * columns));
        }
    }
}

// ---- Drawing

static void draw_dot(struct image image, struct point point, int size) {
    static const uint8_t magenta[CHANNEL_COUNT] = {255, 0, 255};
    int left = (int)lround(point.x - size / 2.0), top = (int)lround(point.y - size / 2.0);
    for (int y = top; y < top + size; y++)
        for (int x = left; x < left + size; x++)
            memcpy(get_pixel(image, x, y), magenta, CHANNEL_COUNT);
}

void image_draw_box(struct image image, const struct box *box) {
    // Thick enough to be seen when the whole image is on a screen.
    int thickness = 2 + (int)fmin(image.width, image.height) / 1000;
    for (int c = 0; c < CORNER_COUNT; c++) {
        struct point from = box->corners[c], to = box->corners[(c + 1) % CORNER_COUNT];
        int dot_count = (int)ceil(get_distance(from, to));
        for (int i = 0; i < dot_count; i++)
            draw_dot(image, interpolate_points(from, to, (double)i / dot_count), thickness);
    }
}
