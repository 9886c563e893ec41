// Reading the text in boxes with a CTC (connectionist temporal classification) model.
#include "ocr.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// PaddleOCR's defaults. It pads with what normalises to zero.
enum { HEIGHT = 48, MIN_WIDTH = 320, MAX_WIDTH = 3200, MAX_BATCH = 6, PADDING = 128 };
static const float mean[CHANNEL_COUNT] = {0.5f, 0.5f, 0.5f},
                   deviation[CHANNEL_COUNT] = {0.5f, 0.5f, 0.5f};
static const double tall_ratio = 1.5, min_confidence = 0.5;

/// The classes are the blank, then the alphabet, then the space.
enum { BLANK = 0, EXTRA_CLASSES = 2 };

struct recogniser recogniser_load(const char *directory, const char *keys) {
    kiln_program *p = kiln_program_create();
    kiln_dims shape =
        KILN_SHAPE(kiln_symbol(p, "batch"), HEIGHT, kiln_symbol(p, "width"), CHANNEL_COUNT);
    kiln_var probabilities = model_append(p, directory, shape, mean, deviation);
    kiln_dims result = kiln_var_shape(p, probabilities);
    if (kiln_var_dtype(p, probabilities) != KILN_F32 || result.count != 3 ||
        !kiln_dim_is_constant(result.at[2]))
        fail("%s is not a recogniser: its output is %s, not f32[batch, steps, classes]", directory,
             kiln_var_print(p, probabilities));

    struct alphabet alphabet =
        keys ? alphabet_load_keys(keys) : alphabet_load_from_model(directory);
    long classes = result.at[2];
    if (alphabet.count + EXTRA_CLASSES != classes)
        fail("%s lists %d characters, but the recogniser needs %ld: its %ld classes, less the "
             "blank and the space",
             keys ? keys : directory, alphabet.count, classes - EXTRA_CLASSES, classes);

    // With only these as outputs, the thousands of probabilities of a step never leave the cache.
    kiln_output(p, "best", kiln_argmax(p, probabilities, -1, false));
    kiln_output(p, "confidence", kiln_reduce_max(p, probabilities, KILN_DIMS(-1), false));
    return (struct recogniser){model_compile(p, directory), alphabet};
}

void recogniser_destroy(struct recogniser recogniser) {
    kiln_context_destroy(recogniser.model);
    alphabet_destroy(recogniser.alphabet);
}

// ---- Decoding

static const char *get_character(struct alphabet alphabet, int64_t class) {
    return class <= alphabet.count ? alphabet.characters[class - 1] : " ";
}

/// A run of steps with one class is one character. Returns NULL for no text, or below
/// min_confidence.
static char *decode_ctc(struct alphabet alphabet, const int64_t *best, const float *confidence,
                        int64_t step_count) {
    char *text = NULL;
    double sum = 0;
    int count = 0;
    for (int64_t i = 0; i < step_count; i++) {
        if (best[i] == BLANK || (i > 0 && best[i] == best[i - 1]))
            continue;
        char *extended = format_string("%s%s", text ? text : "", get_character(alphabet, best[i]));
        free(text);
        text = extended;
        sum += confidence[i];
        count++;
    }
    if (sum >= min_confidence * count)
        return text;
    free(text);
    return NULL;
}

// ---- Batches

struct crop {
    struct box box;
    int width; ///< Once it is scaled to HEIGHT.
    char **text;
};

/// A tall box is treated as a vertical line of text.
static struct crop make_crop(const struct box *box, char **text) {
    struct crop crop = {.text = text};
    int quarter_turns = box_get_height(box) >= tall_ratio * box_get_width(box);
    for (int c = 0; c < CORNER_COUNT; c++)
        crop.box.corners[c] = box->corners[(c + quarter_turns) % CORNER_COUNT];
    double width = ceil(HEIGHT * box_get_width(&crop.box) / box_get_height(&crop.box));
    crop.width = (int)fmin(fmax(width, 1), MAX_WIDTH);
    return crop;
}

static int compare_by_width(const void *a, const void *b) {
    return ((const struct crop *)a)->width - ((const struct crop *)b)->width;
}

static int get_padded_width(const struct crop *crop) {
    return crop->width > MIN_WIDTH ? crop->width : MIN_WIDTH;
}

/// How many of the crops, which go from narrow to wide, to read at once. All are padded to the
/// widest, so that may be only a quarter wider than the first.
static int choose_batch_size(const struct crop *crops, int count) {
    int size = 1, max_width = get_padded_width(crops) * 5 / 4;
    while (size < count && size < MAX_BATCH && crops[size].width <= max_width)
        size++;
    return size;
}

static void read_batch(const struct recogniser *recogniser, struct image image,
                       const struct crop *crops, int count) {
    int width = get_padded_width(&crops[count - 1]);
    size_t crop_bytes = (size_t)HEIGHT * width * CHANNEL_COUNT;
    uint8_t *pixels = memset(allocate(count, crop_bytes), PADDING, count * crop_bytes);
    for (int i = 0; i < count; i++) {
        struct image target = {crops[i].width, HEIGHT, width, pixels + i * crop_bytes};
        image_extract(image, &crops[i].box, target);
    }

    model_run(recogniser->model, pixels, count, HEIGHT, width);
    kiln_tensor best = model_get_output(recogniser->model, "best");
    const int64_t *classes = best.data, step_count = best.shape.at[1];
    const float *confidence = model_get_output(recogniser->model, "confidence").data;
    for (int i = 0; i < count; i++)
        *crops[i].text = decode_ctc(recogniser->alphabet, classes + i * step_count,
                                    confidence + i * step_count, step_count);
    free(pixels);
}

char **recognise_lines(const struct recogniser *recogniser, struct image image,
                       struct boxes boxes) {
    char **texts = allocate(boxes.count, sizeof *texts);
    struct crop *crops = allocate(boxes.count, sizeof *crops);
    for (int i = 0; i < boxes.count; i++)
        crops[i] = make_crop(&boxes.items[i], &texts[i]);
    qsort(crops, boxes.count, sizeof *crops, compare_by_width);
    for (int begin = 0; begin < boxes.count;) {
        int size = choose_batch_size(crops + begin, boxes.count - begin);
        read_batch(recogniser, image, crops + begin, size);
        begin += size;
    }
    free(crops);
    return texts;
}
