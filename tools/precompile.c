// kiln-precompile OUTPUT: writes the file that jit/cache/precompiled.h describes.
//
// A microkernel depends on a layer's kind and not on its sizes, so this plans one layer of each
// common kind, for each ISA of the architecture, and compiles the microkernels that result.
#include "driver/compile.h"
#include "driver/options.h"
#include "jit/cache/precompiled.h"
#include "kiln/kiln.h"
#include "target/host.h"
#include "target/topology.h"

#include <stdio.h>

enum epilogue { BIAS, RELU, RELU6, HARD_SWISH, SILU, ADD, ADD_RELU, EPILOGUE_COUNT };

#define BIT(epilogue) (1 << (epilogue))
enum {
    COLOUR_COUNT = 3,
    ACTIVATIONS = BIT(BIAS) | BIT(RELU) | BIT(RELU6) | BIT(HARD_SWISH) | BIT(SILU),
    RESIDUALS = BIT(ADD) | BIT(ADD_RELU),
};

/// A convolution of a square image. It is channels-last, except for a network's first layer.
struct layer {
    int image_size, input_count, output_count, window, stride;
    bool is_depthwise;
    unsigned epilogues; ///< A bit mask.
    bool is_quantized;  ///< Whether its tensors and weights have 8 bits.
    bool is_rectified;  ///< Whether its input comes from a relu.
};

// The register tile depends on the output count's divisors, and the number of loops on the window.
static const struct layer layers[] = {
    {56, 64, 256, 1, 1, .epilogues = ACTIVATIONS | RESIDUALS},
    {56, 16, 96, 1, 1, .epilogues = ACTIVATIONS},
    {56, 64, 72, 1, 1, .epilogues = ACTIVATIONS | BIT(ADD)},
    {28, 1024, 256, 1, 1, .epilogues = ACTIVATIONS | RESIDUALS},
    {28, 1024, 1000, 1, 1, .epilogues = BIT(BIAS)},
    {1, 64, 256, 1, 1, .epilogues = BIT(BIAS) | BIT(RELU)},
    {28, 1024, 72, 1, 1, .epilogues = BIT(BIAS)},
    {56, 128, 256, 1, 2, .epilogues = BIT(BIAS) | BIT(ADD_RELU)},
    {56, 32, 64, 3, 2, .epilogues = BIT(RELU) | BIT(SILU)},
    {56, 64, 128, 3, 2, .epilogues = BIT(RELU)},
    {56, 256, 256, 3, 2, .epilogues = BIT(RELU)},
    {56, 256, 64, 1, 1, .epilogues = BIT(BIAS), .is_rectified = true},
    {56, 256, 96, 1, 1, .epilogues = BIT(BIAS), .is_rectified = true},
    {56, 256, 160, 1, 1, .epilogues = BIT(BIAS), .is_rectified = true},
    {56, 256, 512, 1, 1, .epilogues = ACTIVATIONS | RESIDUALS, .is_rectified = true},
    {224, 3, 32, 3, 2, .epilogues = ACTIVATIONS},
    {224, 3, 64, 7, 2, .epilogues = BIT(RELU)},
    // Winograd's algorithm, with large and with small tiles.
    {56, 64, 64, 3, 1, .epilogues = ACTIVATIONS | RESIDUALS},
    {56, 48, 48, 3, 1, .epilogues = BIT(RELU)},
    {56, 96, 24, 3, 1, .epilogues = BIT(RELU)},
    {7, 256, 256, 3, 1, .epilogues = BIT(RELU)},
    {56, 64, 64, 3, 1, true, ACTIVATIONS},
    {14, 64, 64, 3, 1, true, ACTIVATIONS},
    {112, 64, 64, 3, 2, true, ACTIVATIONS},
    {28, 64, 64, 3, 2, true, ACTIVATIONS},
    {28, 64, 64, 5, 1, true, ACTIVATIONS},
    {28, 64, 64, 5, 2, true, ACTIVATIONS},
    {56, 64, 256, 1, 1, .epilogues = BIT(BIAS), .is_quantized = true},
    {56, 144, 24, 1, 1, .epilogues = BIT(BIAS), .is_quantized = true},
    {56, 128, 128, 3, 2, .epilogues = BIT(BIAS), .is_quantized = true},
    {56, 64, 64, 3, 1, .epilogues = BIT(BIAS), .is_quantized = true},
    {56, 64, 64, 3, 1, true, BIT(BIAS), true},
    {14, 64, 64, 3, 1, true, BIT(BIAS), true},
    {112, 64, 64, 3, 2, true, BIT(BIAS), true},
    {28, 64, 64, 3, 2, true, BIT(BIAS), true},
};

/// Returns a constant whose elements all differ from their neighbours, as trained weights do.
static kiln_var add_weights(kiln_program *p, kiln_dims shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        count *= shape.at[axis];
    float *data = NEW_ARRAY(get_scratch_arena(), float, count);
    for (size_t i = 0; i < count; i++)
        data[i] = 1 + (float)(i % 7) / 8;
    return kiln_constant(p, KILN_F32, shape, data);
}

static kiln_var add_epilogue(kiln_program *p, kiln_var y, enum epilogue epilogue) {
    if (BIT(epilogue) & RESIDUALS)
        y = kiln_add(p, y, kiln_input(p, "residual", KILN_F32, kiln_var_shape(p, y)));
    switch (epilogue) {
    case RELU:
    case ADD_RELU: return kiln_relu(p, y);
    case RELU6: return kiln_relu6(p, y);
    case HARD_SWISH: return kiln_hard_swish(p, y);
    case SILU: return kiln_silu(p, y);
    default: return y;
    }
}

static kiln_var add_image(kiln_program *p, kiln_dim batch, int size, int channel_count) {
    if (channel_count > COLOUR_COUNT)
        return kiln_input(p, "x", KILN_F32, KILN_SHAPE(batch, size, size, channel_count));
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(batch, channel_count, size, size));
    return kiln_transpose(p, x, KILN_DIMS(0, 2, 3, 1));
}

/// Returns `x` quantised to `dtype`, and dequantised again unless `is_output`.
static kiln_var add_quantization(kiln_program *p, kiln_var x, kiln_var scale, kiln_dtype dtype,
                                 bool is_output) {
    kiln_var zero_point = kiln_constant(p, dtype, KILN_SCALAR, &(uint8_t){0});
    x = kiln_quantize(p, x, scale, zero_point, 0, 0, false);
    return is_output ? x : kiln_dequantize(p, x, scale, zero_point, 0, 0);
}

static void build_layer(kiln_program *p, const struct layer *layer, enum epilogue epilogue,
                        kiln_dim batch) {
    int size = layer->image_size, window = layer->window;
    kiln_var x = add_image(p, batch, size, layer->input_count);
    x = layer->is_rectified ? kiln_relu(p, x) : x;
    kiln_var filter =
        add_weights(p, KILN_SHAPE(layer->output_count, layer->is_depthwise ? 1 : layer->input_count,
                                  window, window));
    kiln_var scale = kiln_constant(p, KILN_F32, KILN_SCALAR, &(float){0.3F});
    if (layer->is_quantized) {
        x = add_quantization(p, x, scale, KILN_U8, false);
        filter = add_quantization(p, filter, add_weights(p, KILN_SHAPE(layer->output_count)),
                                  KILN_I8, false);
    }
    kiln_var y = kiln_conv2d(p, x, filter,
                             &(kiln_conv_options){.stride = KILN_DIMS(layer->stride, layer->stride),
                                                  .padding = KILN_DIMS(window / 2, window / 2),
                                                  .data_format = KILN_NHWC});
    y = kiln_add(p, y, add_weights(p, KILN_SHAPE(layer->output_count)));
    y = add_epilogue(p, y, epilogue);
    kiln_output(p, "y", layer->is_quantized ? add_quantization(p, y, scale, KILN_U8, true) : y);
}

struct collection {
    LIST(struct cache_request) requests;
    struct table codes;
};

static void collect_microkernels(struct collection *collection, const kiln_program *p,
                                 const struct target *target) {
    struct arena *arena = get_scratch_arena();
    kiln_options options = options_resolve(p, NULL);
    options.target = target->name;
    const struct plan *plan = compile_plan(p, &options, arena, NULL, NULL);
    FOR_EACH (microkernel, plan->microkernels.list) {
        struct bytes code = microkernel->code;
        void **entry = table_find_or_insert(&collection->codes, arena, code.data, code.size);
        if (!*entry)
            PUSH(arena, collection->requests, (struct cache_request){code});
        *entry = collection;
    }
}

/// The portable target is left out where the architecture has a better one.
static bool is_precompiled(const struct target *target) {
    feature_set features = host_get_architecture_features();
    return target_runs_on(target, features) && (target->features || !features);
}

static void collect_layer(struct collection *collection, const struct layer *layer,
                          enum epilogue epilogue, bool has_dynamic_batch) {
    kiln_program *p = kiln_program_create();
    build_layer(p, layer, epilogue, has_dynamic_batch ? kiln_symbol(p, "batch") : 1);
    const struct target *target = NULL;
    for (int i = 0; (target = target_get(i)); i++) // Integer dot products change no f32 code.
        if (is_precompiled(target) && (layer->is_quantized || !target->has_integer_dot))
            collect_microkernels(collection, p, target);
    kiln_program_destroy(p);
}

static void write_precompiled_file(const char *path) {
    struct collection collection = {0};
    for (const struct layer *layer = layers; layer < layers + COUNT_OF(layers); layer++)
        for (int epilogue = 0; epilogue < EPILOGUE_COUNT; epilogue++)
            for (int is_dynamic = 0; layer->epilogues & BIT(epilogue) && is_dynamic < 2;
                 is_dynamic++)
                collect_layer(&collection, layer, epilogue, is_dynamic);
    cache_fetch(collection.requests.items, collection.requests.count,
                &(struct cache_options){count_available_processors()});
    LIST(struct bytes) entries = {0};
    FOR_EACH (request, collection.requests)
        PUSH(get_scratch_arena(), entries,
             precompiled_encode_entry(request->code, request->library));
    file_commit(file_write_replacement(path, path, entries.items, entries.count), path);
}

int main(int argc, char **argv) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        fprintf(stderr, "kiln-precompile: %s\n", kiln_last_error());
        return 1;
    }
    REQUIRE(argc == 2, "expected 1 argument, the output path, but got %d", argc - 1);
    write_precompiled_file(argv[1]);
    return error_scope_leave(&scope);
}
