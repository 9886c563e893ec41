// Finding the lines of text with a DB (differentiable binarisation) model.
#include "ocr.h"

#include <math.h>
#include <stdlib.h>

/// The model halves the image five times.
enum { SIDE_MULTIPLE = 32 };

/// PaddleOCR applies these in this order to blue, green and red.
static const float mean[CHANNEL_COUNT] = {0.485f, 0.456f, 0.406f};
static const float deviation[CHANNEL_COUNT] = {0.229f, 0.224f, 0.225f};

kiln_context *detector_load(const char *directory) {
    kiln_program *p = kiln_program_create();
    kiln_dims shape =
        KILN_SHAPE(1, kiln_symbol(p, "height"), kiln_symbol(p, "width"), CHANNEL_COUNT);
    kiln_var map = model_append(p, directory, shape, mean, deviation);
    kiln_dims result = kiln_var_shape(p, map);
    if (kiln_var_dtype(p, map) != KILN_F32 || result.count != 4 || result.at[1] != 1)
        fail("%s is not a detector: its output is %s, not f32[1, 1, height, width]", directory,
             kiln_var_print(p, map));
    kiln_output(p, "map", map);
    return model_compile(p, directory);
}

static int round_side(double side) {
    return SIDE_MULTIPLE * (int)fmax(1, round(side / SIDE_MULTIPLE));
}

static struct image resize_for_detector(struct image image, int max_side) {
    double width = image.width, height = image.height;
    double scale = fmin(1, max_side / fmax(width, height));
    struct box whole = {{{0, 0}, {width, 0}, {width, height}, {0, height}}};
    struct image result = image_create(round_side(scale * width), round_side(scale * height));
    image_extract(image, &whole, result);
    return result;
}

/// Converts `coordinate` from the map to the image, and clamps it to [0, image_side].
static double map_to_image(double coordinate, int map_side, int image_side) {
    return image_side * fmin(fmax(coordinate / map_side, 0), 1);
}

struct boxes detect_lines(kiln_context *detector, struct image image, int max_side) {
    struct image input = resize_for_detector(image, max_side);
    model_run(detector, input.pixels, 1, input.height, input.width);
    kiln_tensor map = model_get_output(detector, "map");
    int height = (int)map.shape.at[2], width = (int)map.shape.at[3];

    struct boxes boxes = find_boxes(map.data, width, height);
    for (int i = 0; i < boxes.count; i++) {
        for (int c = 0; c < CORNER_COUNT; c++) {
            struct point *corner = &boxes.items[i].corners[c];
            corner->x = map_to_image(corner->x, width, image.width);
            corner->y = map_to_image(corner->y, height, image.height);
        }
    }
    sort_in_reading_order(boxes);
    free(input.pixels);
    return boxes;
}
