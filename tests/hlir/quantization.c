// The "quantize" pass on chains of quantize and dequantize ops, against the evaluator, which runs
// them in f32 without the pass. Scales are powers of two, so both are exact and must be equal.
#include "tests/support/quantized.h"
#include "tests/support/system.h"
#include "tests/support/vnni.h"

#include <string.h>

struct encoding {
    kiln_dtype dtype;
    double scale;
    int zero_point;
};

static kiln_var add_dequantize(kiln_program *p, kiln_var x, struct encoding e) {
    kiln_var scale = add_scalar(p, KILN_F32, e.scale);
    return kiln_dequantize(p, x, scale, add_scalar(p, e.dtype, e.zero_point), 0, 0);
}

static kiln_var add_quantize(kiln_program *p, kiln_var x, struct encoding e) {
    kiln_var scale = add_scalar(p, KILN_F32, e.scale);
    return kiln_quantize(p, x, scale, add_scalar(p, e.dtype, e.zero_point), 0, 0, false);
}

static kiln_var add_round_trip(kiln_program *p, kiln_var x, struct encoding e) {
    return add_dequantize(p, add_quantize(p, x, e), e);
}

/// Adds i8 weights in [-20, 20], with a scale for each index of `axis`.
static kiln_var add_weights(kiln_program *p, kiln_dims shape, int axis) {
    kiln_var values = add_tensor_constant(p, tensor_random(KILN_I8, shape));
    kiln_var scales = add_tensor_constant(p, make_scales(KILN_SHAPE(shape.at[axis])));
    scales = kiln_scale(p, scales, 0.125, 0, true);
    return kiln_dequantize(p, values, scales, add_scalar(p, KILN_I8, 0), axis, 0);
}

/// Adds a convolution with a bias, which preserves the spatial sizes.
static kiln_var add_layer(kiln_program *p, kiln_var x, int output_count, int window,
                          int group_count) {
    int64_t input_count = kiln_var_shape(p, x).at[1] / group_count;
    kiln_var filter = add_weights(p, KILN_SHAPE(output_count, input_count, window, window), 0);
    kiln_conv_options options = {.padding = KILN_DIMS(window / 2, window / 2),
                                 .groups = group_count};
    kiln_var bias = add_tensor_constant(p, tensor_random(KILN_I32, KILN_SHAPE(output_count, 1, 1)));
    bias = add_dequantize(p, bias, (struct encoding){KILN_I32, 0x1p-6});
    return kiln_add(p, kiln_conv2d(p, x, filter, &options), bias);
}

static kiln_var add_max_pool(kiln_program *p, kiln_var x) {
    return kiln_pool2d(
        p, x,
        &(kiln_pool_options){KILN_POOL_MAX, KILN_DIMS(3, 3), KILN_DIMS(2, 2), KILN_DIMS(1, 1)});
}

static void expect_evaluator_output(const kiln_program *p, const kiln_tensor *inputs) {
    const kiln_tensor *expected = evaluate_program(p, inputs);
    cr_assert(expected, "%s", kiln_last_error());
    expect_exact_output(p, inputs, expected[0], NULL);
}

/// Checks that `p` has `layer_count` integer GEMMs, and that its kernels store only 8-bit tensors.
static void expect_8_bit_kernels(const kiln_program *p, int layer_count) {
    char *dump = kiln_dump(p, NULL, "fusion");
    cr_expect_eq(count_method(p, NULL, "int8"), layer_count, "%s", dump);
    for (const char *store = strstr(dump, "store "); store; store = strstr(store + 1, "store ")) {
        const char *line = test_format("%.*s", (int)strcspn(store, "\n"), store);
        cr_expect(strstr(line, "u8[") || strstr(line, "i8["), "%s, in\n%s", line, dump);
    }
    kiln_free(dump);
}

static struct encoding make_encoding(kiln_dtype dtype, double scale, int unsigned_zero_point) {
    return (struct encoding){dtype, scale, unsigned_zero_point + (dtype == KILN_I8 ? INT8_MIN : 0)};
}

/// Six convolutions, around a max pool, a residual sum and a concat.
static kiln_program *build_network(kiln_tensor input) {
    struct encoding a = make_encoding(input.dtype, 0x1p-5, 121),
                    b = make_encoding(input.dtype, 0x1p-4, 37);
    kiln_program *p = create_test_program();
    kiln_var x = add_dequantize(p, add_input_like(p, input), a);
    x = add_round_trip(p, kiln_relu(p, add_layer(p, x, 12, 3, 1)), b);
    x = add_round_trip(p, add_max_pool(p, x), b);
    kiln_var branch = add_round_trip(p, kiln_relu6(p, add_layer(p, x, 12, 3, 12)), a);
    branch = add_round_trip(p, add_layer(p, branch, 12, 1, 1), a);
    x = add_round_trip(p, kiln_relu(p, kiln_add(p, x, branch)), b);
    kiln_var left = add_round_trip(p, add_layer(p, x, 5, 1, 1), a);
    kiln_var right = add_round_trip(p, add_layer(p, x, 7, 3, 1), a);
    x = add_round_trip(p, kiln_concat(p, VARS(left, right), 1), a);
    add_output(p, add_quantize(p, add_layer(p, x, 9, 1, 1), a));
    return p;
}

static void expect_8_bit_network(kiln_dtype dtype) {
    enable_avx_vnni();
    kiln_tensor x = make_bytes(dtype, KILN_SHAPE(1, 3, 11, 9), UNIFORM);
    kiln_program *p = build_network(x);
    expect_8_bit_kernels(p, 5);
    cr_expect_leq(count_program_kernels(p, NULL), 8, "%s", kiln_dump(p, NULL, "fusion"));
    expect_evaluator_output(p, &x);
}

Test(quantization, u8_network_stores_8_bit_tensors) {
    expect_8_bit_network(KILN_U8);
}

Test(quantization, i8_network_stores_8_bit_tensors) {
    expect_8_bit_network(KILN_I8);
}

Test(quantization, saved_network_and_bundle_stay_8_bit) {
    kiln_tensor x = make_bytes(KILN_U8, KILN_SHAPE(1, 3, 11, 9), UNIFORM);
    kiln_program *p = build_network(x);
    const char *directory = create_test_directory();
    const char *paths[] = {test_format("%s/saved.json", directory),
                           test_format("%s/bundle.kiln", directory)};
    cr_assert(!kiln_save(p, paths[0]) && !kiln_save_bundle(p, NULL, get_test_target(0), paths[1]),
              "%s", kiln_last_error());
    for (int i = 0; i < COUNT_OF(paths); i++) {
        kiln_program *loaded = kiln_load(paths[i]);
        cr_assert(loaded, "%s", kiln_last_error());
        expect_8_bit_kernels(loaded, 5);
        expect_exact_run(loaded, &(kiln_options){0}, &x, evaluate_program(p, &x)[0]);
        kiln_program_destroy(loaded);
    }
}

Test(quantization, tile_pipeline_gives_the_same_bits) {
    struct encoding e = {KILN_U8, 0x1p-5, 90};
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(1, 16, 390, 171), NARROW_OUTLIERS);
    kiln_program *p = create_test_program();
    kiln_var x = add_round_trip(
        p, add_layer(p, add_dequantize(p, add_input_like(p, input), e), 16, 1, 1), e);
    x = add_round_trip(p, kiln_relu6(p, add_layer(p, x, 96, 1, 1)), e);
    x = add_round_trip(p, kiln_relu6(p, add_layer(p, x, 96, 3, 96)), e);
    add_output(p, add_quantize(p, add_layer(p, x, 16, 1, 1), e));
    expect_8_bit_kernels(p, 3);
    kiln_tensor expected = run_program(p, &(kiln_options){.disable = "quantize,chain"}, &input)[0];
    cr_expect(explanation_contains(p, &(kiln_options){2}, &input, "row tiles"));
    for (int thread_count = 1; thread_count <= 3; thread_count++)
        expect_exact_run(p, &(kiln_options){thread_count}, &input, expected);
}

// ---- Patterns that resemble a rule's, but are not equivalent to its result

static const struct encoding activations = {KILN_U8, 0x1p-5, 121};

Test(quantization, scales_that_vary_within_a_sum) {
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(4, 20), UNIFORM);
    for (int varies_in_weights = 0; varies_in_weights < 2; varies_in_weights++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, input);
        kiln_var scales =
            add_tensor_constant(p, make_scales(KILN_SHAPE(varies_in_weights ? 1 : 20)));
        x = kiln_dequantize(p, x, scales, add_scalar(p, KILN_U8, 3), 1, 0);
        add_output(p, kiln_matmul(p, x, add_weights(p, KILN_SHAPE(20, 20), !varies_in_weights),
                                  false, false, 1));
        cr_expect_eq(count_method(p, NULL, "int8"), 0);
        expect_evaluator_output(p, &input);
    }
}

Test(quantization, padding_is_the_zero_point_only_if_it_is_zero) {
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(1, 3, 4, 5), UNIFORM);
    for (int value = 0; value < 2; value++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_dequantize(p, add_input_like(p, input), activations);
        x = kiln_pad(p, x, KILN_DIMS(0, 0, 1, 0), KILN_DIMS(0, 0, 0, 2), KILN_PAD_CONSTANT, value);
        add_output(p, add_layer(p, x, 4, 3, 1));
        cr_expect_eq(count_method(p, NULL, "int8"), value == 0);
        expect_evaluator_output(p, &input);
    }
}

Test(quantization, padded_activations_with_parameters_for_each_image_or_channel) {
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(3, 3, 4, 5), UNIFORM);
    for (int axis = 0; axis < 2; axis++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, input),
                 scales = add_tensor_constant(p, make_scales(KILN_SHAPE(3)));
        x = kiln_dequantize(p, x, scales,
                            add_tensor_constant(p, TENSOR(KILN_U8, KILN_SHAPE(3), 0, 99, 255)),
                            axis, 0);
        add_output(p, add_layer(p, x, 3, 3, axis ? 3 : 1));
        expect_evaluator_output(p, &input);
    }
}

Test(quantization, max_pool_between_different_encodings) {
    const struct encoding pairs[][2] = {{activations, {KILN_U8, 0x1p-4, 121}},
                                        {activations, {KILN_U8, 0x1p-5, 120}},
                                        {activations, {KILN_I8, 0x1p-5, 121}},
                                        {{KILN_U8, -0x1p-5, 121}, {KILN_U8, -0x1p-5, 121}},
                                        {{KILN_U8, 0, 121}, {KILN_U8, 0, 121}}};
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(1, 2, 7, 6), UNIFORM);
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_dequantize(p, add_input_like(p, input), pairs[i][0]);
        add_output(p, add_quantize(p, add_max_pool(p, x), pairs[i][1]));
        expect_evaluator_output(p, &input);
    }
}

Test(quantization, concat_of_different_encodings) {
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(4, 10), UNIFORM);
    kiln_program *p = create_test_program();
    kiln_var x = add_input_like(p, input), left = add_dequantize(p, x, activations);
    kiln_var right = add_dequantize(p, x, (struct encoding){KILN_U8, 0x1p-4, 7});
    x = add_round_trip(p, kiln_concat(p, VARS(left, right), 1), activations);
    add_output(p, kiln_matmul(p, x, add_weights(p, KILN_SHAPE(20, 9), 1), false, false, 1));
    cr_expect_eq(count_method(p, NULL, "int8"), 1);
    expect_evaluator_output(p, &input);
}

Test(quantization, bounds_before_quantizing_with_any_scale) {
    const struct encoding outputs[] = {
        {KILN_U8, -0x1p-5, 121}, {KILN_I8, 0x1p-4, -5}, {KILN_I16, 0x1p-12, 300}};
    kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(5, 20), UNIFORM);
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_dequantize(p, add_input_like(p, input), activations);
        x = kiln_matmul(p, x, add_weights(p, KILN_SHAPE(20, 19), 1), false, false, 1);
        add_output(p, add_quantize(p, kiln_clip(p, x, -0.3, 1.1), outputs[i]));
        cr_expect_eq(count_method(p, NULL, "int8"), 1);
        expect_evaluator_output(p, &input);
    }
}

// 255 * 255 * 33026 exceeds INT32_MAX.
Test(quantization, scaled_sums_that_could_overflow_stay_in_f32) {
    for (int k_size = 33025; k_size <= 33026; k_size++) {
        kiln_tensor input = make_bytes(KILN_U8, KILN_SHAPE(1, k_size), ALL_HIGHEST);
        kiln_program *p = create_test_program();
        kiln_var x = add_dequantize(p, add_input_like(p, input), (struct encoding){KILN_U8, 1});
        kiln_var w =
            add_tensor_constant(p, make_bytes(KILN_I8, KILN_SHAPE(k_size, 2), ALL_HIGHEST));
        add_output(p, kiln_matmul(p, x, add_dequantize(p, w, (struct encoding){KILN_I8, 1, -128}),
                                  false, false, 1));
        cr_expect_eq(count_method(p, NULL, "int8"), k_size == 33025);
        const char *difference = tensor_find_difference(
            run_program(p, NULL, &input)[0], F32(KILN_SHAPE(1, 2), 255.0 * 255 * k_size), 1e-5);
        cr_expect_null(difference, "%s", difference);
    }
}
