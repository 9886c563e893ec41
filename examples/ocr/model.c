// What the detector and the recogniser share: a loaded model, extended to take an image's bytes.
#include "ocr.h"

#include <stdio.h>

/// These steps are instructions, so that Kiln can fuse them with the model's first layer.
static kiln_var normalise(kiln_program *p, kiln_var pixels, const float mean[CHANNEL_COUNT],
                          const float deviation[CHANNEL_COUNT]) {
    float scale[CHANNEL_COUNT], shift[CHANNEL_COUNT];
    for (int c = 0; c < CHANNEL_COUNT; c++) {
        scale[c] = 1 / (255 * deviation[c]);
        shift[c] = -mean[c] / deviation[c];
    }
    kiln_var bgr = kiln_cast(p, kiln_flip(p, pixels, KILN_DIMS(3)), KILN_F32);
    kiln_var scaled =
        kiln_multiply(p, bgr, kiln_constant(p, KILN_F32, KILN_SHAPE(CHANNEL_COUNT), scale));
    kiln_var normalised =
        kiln_add(p, scaled, kiln_constant(p, KILN_F32, KILN_SHAPE(CHANNEL_COUNT), shift));
    return kiln_transpose(p, normalised, KILN_DIMS(0, 3, 1, 2));
}

kiln_var model_append(kiln_program *p, const char *directory, kiln_dims shape,
                      const float mean[CHANNEL_COUNT], const float deviation[CHANNEL_COUNT]) {
    kiln_program *model = kiln_load(directory);
    if (!model)
        fail("%s", kiln_last_error());
    if (kiln_input_count(model) != 1 || kiln_output_count(model) != 1)
        fail("%s: the model must have one input and one output, but has %d and %d", directory,
             kiln_input_count(model), kiln_output_count(model));

    kiln_var planes = normalise(p, kiln_input(p, "pixels", KILN_U8, shape), mean, deviation);
    kiln_var result = KILN_NO_VAR;
    kiln_include(p, model, &planes, &result);
    kiln_program_destroy(model);
    if (kiln_program_status(p) != KILN_OK)
        fail("%s: %s", directory, kiln_last_error());
    return result;
}

kiln_context *model_compile(kiln_program *p, const char *directory) {
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *model = kiln_context_create(executable);
    if (!model)
        fail("%s: %s", directory, kiln_last_error());
    kiln_executable_destroy(executable); // It lives on as long as the context.
    kiln_program_destroy(p);
    return model;
}

void model_run(kiln_context *model, const uint8_t *pixels, int count, int height, int width) {
    kiln_tensor input = {KILN_U8, KILN_SHAPE(count, height, width, CHANNEL_COUNT), pixels};
    if (kiln_bind_input(model, "pixels", &input) != KILN_OK || kiln_run(model) != KILN_OK)
        fail("%s", kiln_last_error());
}

kiln_tensor model_get_output(kiln_context *model, const char *name) {
    kiln_tensor output;
    if (kiln_get_output(model, name, &output) != KILN_OK)
        fail("%s", kiln_last_error());
    return output;
}

void model_explain(kiln_context *model, const char *title) {
    char *text = kiln_explain(model);
    if (!text)
        fail("%s", kiln_last_error());
    fprintf(stderr, "%s:\n%s\n", title, text);
    kiln_free(text);
}
