#include "decoder.h"

#include <err.h>
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TOKEN_AXIS = 2 }; // A cache is [batch, heads, tokens, width].

static const char past_prefix[] = "past_key_values.";

struct cache {
    const char *input_name;
    kiln_tensor past;
};

struct decoder {
    kiln_program *program; ///< Owns the inputs' names.
    kiln_context *context;
    int64_t length, capacity;
    int64_t *mask, *positions; ///< `positions` is NULL if the model has no such input.
    struct cache *caches;
    int cache_count;
};

static void require_success(bool succeeded) {
    if (!succeeded)
        errx(EXIT_FAILURE, "%s", kiln_last_error());
}

static void *allocate_zeros(size_t count, size_t size) {
    void *data = calloc(count, size);
    if (!data)
        err(EXIT_FAILURE, "cannot allocate %zu elements of %zu bytes", count, size);
    return data;
}

/// Adds the output "next_token": the index of the last token's largest logit.
static void add_greedy_output(kiln_program *p) {
    for (int i = 0; i < kiln_output_count(p); i++) {
        kiln_port output = kiln_output_at(p, i);
        if (strcmp(output.name, "logits") != 0)
            continue;
        kiln_var last = kiln_slice(p, output.value, KILN_DIMS(1), KILN_DIMS(-1),
                                   KILN_DIMS(INT64_MAX), KILN_NO_DIMS);
        kiln_output(p, "next_token", kiln_argmax(p, kiln_cast(p, last, KILN_F32), -1, false));
        return;
    }
    errx(EXIT_FAILURE, "the model has no output \"logits\"");
}

/// Allocates one array for both `input` and its `present` output, and binds the output.
static struct cache create_cache(const struct decoder *decoder, kiln_port input) {
    kiln_dims shape = kiln_var_shape(decoder->program, input.value);
    if (shape.count != 4 || !kiln_dim_is_constant(shape.at[1]) ||
        !kiln_dim_is_constant(shape.at[3]))
        errx(EXIT_FAILURE, "%s must be [batch, heads, tokens, width], with fixed heads and width",
             input.name);
    kiln_tensor past = {kiln_var_dtype(decoder->program, input.value),
                        KILN_SHAPE(1, shape.at[1], decoder->capacity, shape.at[3])};
    size_t size = kiln_tensor_bytes(&past);
    void *data = allocate_zeros(size, 1);
    past.data = data;

    char output_name[128];
    snprintf(output_name, sizeof output_name, "present.%s", input.name + strlen(past_prefix));
    require_success(kiln_bind_output_strided(decoder->context, output_name, data, size, TOKEN_AXIS,
                                             decoder->capacity) == KILN_OK);
    return (struct cache){input.name, past};
}

static int64_t *create_sequence(int64_t count, int64_t first, int64_t step) {
    int64_t *sequence = allocate_zeros(count, sizeof *sequence);
    for (int64_t i = 0; i < count; i++)
        sequence[i] = first + i * step;
    return sequence;
}

struct decoder *decoder_create(const char *path, int64_t capacity) {
    kiln_program *p = kiln_load(path);
    require_success(p);
    add_greedy_output(p);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    require_success(context);
    kiln_executable_destroy(executable);

    struct decoder *decoder = allocate_zeros(1, sizeof *decoder);
    *decoder = (struct decoder){p, context, .capacity = capacity};
    decoder->mask = create_sequence(capacity, 1, 0);
    decoder->caches = allocate_zeros(kiln_input_count(p), sizeof *decoder->caches);
    for (int i = 0; i < kiln_input_count(p); i++) {
        kiln_port input = kiln_input_at(p, i);
        if (strncmp(input.name, past_prefix, strlen(past_prefix)) == 0)
            decoder->caches[decoder->cache_count++] = create_cache(decoder, input);
        else if (strcmp(input.name, "position_ids") == 0)
            decoder->positions = create_sequence(capacity, 0, 1);
    }
    if (!decoder->cache_count)
        errx(EXIT_FAILURE, "the model has no input \"%s*\": export it with a cache", past_prefix);
    return decoder;
}

void decoder_destroy(struct decoder *decoder) {
    kiln_context_destroy(decoder->context);
    kiln_program_destroy(decoder->program);
    for (int i = 0; i < decoder->cache_count; i++)
        free((void *)decoder->caches[i].past.data);
    free(decoder->caches);
    free(decoder->positions);
    free(decoder->mask);
    free(decoder);
}

static void bind_row(kiln_context *context, const char *name, const int64_t *data, int64_t count) {
    kiln_tensor row = {KILN_I64, KILN_SHAPE(1, count), data};
    require_success(kiln_bind_input(context, name, &row) == KILN_OK);
}

int64_t decoder_predict_token(struct decoder *decoder, const int64_t *tokens, int64_t count) {
    kiln_context *context = decoder->context;
    bind_row(context, "input_ids", tokens, count);
    bind_row(context, "attention_mask", decoder->mask, decoder->length + count);
    if (decoder->positions)
        bind_row(context, "position_ids", decoder->positions + decoder->length, count);
    for (int i = 0; i < decoder->cache_count; i++) {
        struct cache *cache = &decoder->caches[i];
        cache->past.shape.at[TOKEN_AXIS] = decoder->length;
        require_success(kiln_bind_input_strided(context, cache->input_name, &cache->past,
                                                TOKEN_AXIS, decoder->capacity) == KILN_OK);
    }
    kiln_tensor next_token;
    require_success(kiln_run(context) == KILN_OK &&
                    kiln_get_output(context, "next_token", &next_token) == KILN_OK);
    decoder->length += count;
    return *(const int64_t *)next_token.data;
}
