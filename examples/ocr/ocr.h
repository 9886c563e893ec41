// The parts of kiln-ocr. None returns an error: a failure prints its cause and ends the program.
#pragma once

#include <kiln/kiln.h>

// ---- support.c

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/// Zeroed memory, and formatted text. The caller frees both.
void *allocate(size_t count, size_t size);
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));

// ---- boxes.c

/// Pixel (x, y) is the square from the point (x, y) to the point (x + 1, y + 1).
struct point {
    double x, y;
};

enum { TOP_LEFT, TOP_RIGHT, BOTTOM_RIGHT, BOTTOM_LEFT, CORNER_COUNT };

struct box {
    struct point corners[CORNER_COUNT];
};

/// The caller frees `items`.
struct boxes {
    struct box *items;
    int count;
};

double get_distance(struct point a, struct point b);

/// Returns a + fraction * (b - a).
struct point interpolate_points(struct point a, struct point b, double fraction);

double box_get_width(const struct box *box);
double box_get_height(const struct box *box);

/// The lines in a map of each pixel's probability of being text. They may reach past its edges.
struct boxes find_boxes(const float *map, int width, int height);

/// Top to bottom, and left to right within a row.
void sort_in_reading_order(struct boxes boxes);

// ---- image.c

enum { CHANNEL_COUNT = 3 };

/// Red, green and blue bytes, with `stride` pixels from one row to the next.
struct image {
    int width, height, stride;
    uint8_t *pixels;
};

/// The caller frees the pixels of these two.
struct image image_create(int width, int height);
struct image image_read(const char *path);

void image_write(struct image image, const char *path);

/// Fills `target` with what lies in a box of `source`, set upright and scaled.
void image_extract(struct image source, const struct box *box, struct image target);

void image_draw_box(struct image image, const struct box *box);

// ---- model.c

/// Loads a model, and appends it to `p` behind an input of u8 pixels in the shape [N, H, W, 3]. The
/// model sees (pixel / 255 - mean) / deviation, as blue, green and red planes. Returns its result.
kiln_var model_append(kiln_program *p, const char *directory, kiln_dims shape,
                      const float mean[CHANNEL_COUNT], const float deviation[CHANNEL_COUNT]);

/// Compiles the program, and destroys it.
kiln_context *model_compile(kiln_program *p, const char *directory);

void model_run(kiln_context *model, const uint8_t *pixels, int count, int height, int width);

/// Lasts until the next run.
kiln_tensor model_get_output(kiln_context *model, const char *name);

/// Shows the kernels on standard error.
void model_explain(kiln_context *model, const char *title);

// ---- detect.c

kiln_context *detector_load(const char *directory);

/// The lines of text, in reading order. The detector sees the image shrunk to `max_side`.
struct boxes detect_lines(kiln_context *detector, struct image image, int max_side);

// ---- alphabet.c

/// Each character is a UTF-8 string.
struct alphabet {
    char **characters;
    int count;
};

/// From a file with a character on each line, or from the inference.yml in a model's directory.
struct alphabet alphabet_load_keys(const char *path);
struct alphabet alphabet_load_from_model(const char *directory);

void alphabet_destroy(struct alphabet alphabet);

// ---- recognise.c

struct recogniser {
    kiln_context *model;
    struct alphabet alphabet;
};

/// `keys` is the file of characters, or NULL for the list in `directory`.
struct recogniser recogniser_load(const char *directory, const char *keys);
void recogniser_destroy(struct recogniser recogniser);

/// The text in each box, or NULL where the confidence is too low. The caller frees each, and the
/// list.
char **recognise_lines(const struct recogniser *recogniser, struct image image, struct boxes boxes);
