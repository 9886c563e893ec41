// Kernels in a tile pipeline must give the same bits as when they run in sequence.
#include "tests/support/run.h"

#include <string.h>

struct plan_stats {
    bool has_pipeline;
    size_t bytes;
};

static struct plan_stats collect_plan_stats(const kiln_program *p, const kiln_options *options,
                                            const kiln_tensor *inputs) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = create_bound_context(executable, p, inputs);
    char *text = kiln_explain(context);
    struct plan_stats stats = {strstr(text, "row tiles") != NULL};
    cr_assert_eq(kiln_context_bytes(context, &stats.bytes), KILN_OK);
    kiln_free(text);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return stats;
}

/// Returns whether the plan has a tile pipeline.
static bool expect_same_bits(const kiln_program *p, const kiln_tensor *inputs, int thread_count) {
    kiln_tensor *expected = run_program(p, &(kiln_options){1, .disable = "chain"}, inputs);
    kiln_tensor *actual = run_program(p, &(kiln_options){thread_count}, inputs);
    for (int i = 0; i < kiln_output_count(p); i++) {
        const char *difference = tensor_find_difference(actual[i], expected[i], 0);
        if (difference)
            cr_assert_fail("output %d on %d threads: %s, in\n%s", i, thread_count, difference,
                           kiln_program_print(p));
    }
    return collect_plan_stats(p, &(kiln_options){thread_count}, inputs).has_pipeline;
}

static kiln_var add_convolution(kiln_program *p, kiln_var x, int64_t output_channels,
                                int kernel_size, int stride, bool depthwise) {
    int64_t input_channels = kiln_var_shape(p, x).at[1];
    kiln_var filter = add_random_weights(
        p, KILN_SHAPE(output_channels, depthwise ? 1 : input_channels, kernel_size, kernel_size));
    return kiln_conv2d(
        p, x, filter,
        &(kiln_conv_options){KILN_DIMS(stride, 1), KILN_DIMS(kernel_size / 2, kernel_size / 2)});
}

static kiln_var add_random_layer(kiln_program *p, kiln_var x) {
    int64_t channels = kiln_var_shape(p, x).at[1], output_channels = 17 + random_below(60);
    kiln_pool_options pool = {KILN_POOL_MAX, KILN_DIMS(3, 3), .padding_size = KILN_DIMS(1, 1)};
    switch (random_below(10)) {
    case 0: return add_convolution(p, x, output_channels, 3, 1, false);
    case 1: return add_convolution(p, x, output_channels, 1 + 2 * random_below(2), 2, false);
    case 2:
        return kiln_add(p, x,
                        add_convolution(p, add_convolution(p, x, output_channels, 1, 1, false),
                                        channels, 3, 1, false));
    case 3:
        return kiln_concat(p,
                           VARS(add_convolution(p, x, 16, 1, 1, false),
                                add_convolution(p, x, channels, 3, 1, true)),
                           1);
    case 4: return kiln_multiply(p, x, kiln_reduce_max(p, x, KILN_DIMS(2, 3), true));
    case 5: return random_below(2) ? kiln_softmax(p, x, 1) : kiln_pool2d(p, x, &pool);
    case 6:
    case 7:
        return add_convolution(p, x, channels, 3 + 2 * random_below(2), 1 + random_below(2), true);
    default: return kiln_relu(p, add_convolution(p, x, output_channels, 1, 1, false));
    }
}

static void check_random_stacks(int first_seed) {
    enum { STACK_COUNT = 4, LAYER_COUNT = 4 };
    int pipeline_count = 0;
    for (int seed = first_seed; seed < first_seed + STACK_COUNT; seed++) {
        seed_random(seed);
        kiln_program *p = create_test_program();
        int batch = 1 + random_below(3), height = 90 + random_below(90);
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(batch, 5, height, 20000 / height));
        kiln_dims sizes =
            KILN_SHAPE(kiln_symbol(p, "n"), 5, kiln_symbol(p, "h"), kiln_symbol(p, "w"));
        kiln_var y = add_convolution(p, kiln_input(p, "x", KILN_F32, seed % 2 ? sizes : x.shape),
                                     48, 1, 1, false);
        for (int layer = 0; layer < LAYER_COUNT; layer++) {
            if (random_below(6) == 0)
                add_output(p, y);
            y = add_random_layer(p, y);
        }
        add_output(p, y);
        pipeline_count += expect_same_bits(p, &x, 1 + seed % 3);
        kiln_program_destroy(p);
        release_test_memory();
    }
    cr_expect_geq(pipeline_count, STACK_COUNT / 2);
}

Test(tile_pipeline, random_stacks_of_layers) {
    check_random_stacks(0);
}

Test(tile_pipeline, more_random_stacks_of_layers) {
    check_random_stacks(100);
}

Test(tile_pipeline, an_inverted_residual_block_never_materializes_its_wide_tensors) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 16, 200, 100));
    kiln_var input = add_input_like(p, x),
             wide = kiln_relu6(p, add_convolution(p, input, 96, 1, 1, false));
    wide = kiln_relu6(p, add_convolution(p, wide, 96, 3, 1, true));
    add_output(p, kiln_reduce_max(p, kiln_add(p, add_convolution(p, wide, 16, 1, 1, false), input),
                                  KILN_DIMS(1), false));
    cr_expect(expect_same_bits(p, &x, 2));
    cr_expect_lt(collect_plan_stats(p, &(kiln_options){2}, &x).bytes,
                 sizeof(float) * 96 * 200 * 100 / 2);
}

static kiln_var add_heads_input(kiln_program *p, const char *name, kiln_dim tokens) {
    kiln_var x = kiln_input(p, name, KILN_F32, KILN_SHAPE(1, tokens, 32));
    return kiln_transpose(p, kiln_reshape(p, x, KILN_SHAPE(1, tokens, 2, 16)),
                          KILN_DIMS(0, 2, 1, 3));
}

Test(tile_pipeline, masked_attention_never_materializes_the_score_matrix) {
    enum { TOKENS = 1500 };
    kiln_program *p = create_test_program();
    kiln_dim tokens = kiln_symbol(p, "tokens");
    kiln_var q = add_heads_input(p, "q", tokens), k = add_heads_input(p, "k", tokens),
             v = add_heads_input(p, "v", tokens);
    kiln_var mask = kiln_input(p, "mask", KILN_F32, KILN_SHAPE(1, 1, tokens, tokens));
    kiln_var scores = kiln_add(p, kiln_matmul(p, q, k, false, true, 0.25), mask);
    kiln_var attention = kiln_matmul(p, kiln_softmax(p, scores, -1), v, false, false, 1);
    add_output(p, kiln_reshape(p, kiln_transpose(p, attention, KILN_DIMS(0, 2, 1, 3)),
                               KILN_SHAPE(1, tokens, 32)));

    kiln_tensor inputs[4];
    for (int i = 0; i < 3; i++)
        inputs[i] = tensor_random(KILN_F32, KILN_SHAPE(1, TOKENS, 32));
    inputs[3] = tensor_zeros(KILN_F32, KILN_SHAPE(1, 1, TOKENS, TOKENS));
    for (int i = 0; i < TOKENS * TOKENS; i++)
        tensor_set(inputs[3], i, i % TOKENS > i / TOKENS ? -INFINITY : 0);
    const size_t mask_bytes = sizeof(float) * TOKENS * TOKENS;
    kiln_options unfused = {2, .disable = "attention"};
    cr_expect_null(tensor_find_difference(
        run_program(p, &unfused, inputs)[0],
        run_program(p, &(kiln_options){2, .disable = "attention,chain"}, inputs)[0], 0));
    cr_expect_eq(count_program_kernels(p, "attention"), 3, "the heads should need no copies");
    cr_expect_lt(collect_plan_stats(p, &unfused, inputs).bytes, mask_bytes / 2);
    // Fused attention rearranges the mask once for all heads.
    cr_expect_lt(collect_plan_stats(p, &(kiln_options){2}, inputs).bytes, mask_bytes * 5 / 4);
}

Test(tile_pipeline, a_wide_softmax_runs_in_row_tiles) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(3, 230, 10));
    kiln_var input = kiln_input(p, "x", KILN_F32,
                                KILN_SHAPE(kiln_symbol(p, "batch"), kiln_symbol(p, "steps"), 10));
    kiln_var scores =
        kiln_matmul(p, input, add_random_weights(p, KILN_SHAPE(10, 3001)), false, false, 1);
    kiln_var probabilities = kiln_softmax(p, scores, -1);
    add_output(p, kiln_argmax(p, probabilities, -1, false));
    add_output(p, kiln_reduce_max(p, probabilities, KILN_DIMS(-1), false));
    cr_expect(expect_same_bits(p, &x, 2));
}

Test(tile_pipeline, an_output_may_overwrite_the_input) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 300, 200, 32));
    kiln_conv_options same = {.padding = KILN_DIMS(1, 1), .data_format = KILN_NHWC};
    kiln_var y =
        kiln_conv2d(p, add_input_like(p, x), add_random_weights(p, KILN_SHAPE(32, 1, 3, 3)), &same);
    kiln_output(
        p, "y",
        kiln_conv2d(p, kiln_relu(p, y), add_random_weights(p, KILN_SHAPE(32, 1, 3, 3)), &same));
    cr_assert(collect_plan_stats(p, NULL, &x).has_pipeline);
    kiln_tensor expected = run_program(p, NULL, &x)[0];

    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!kiln_bind_input(context, kiln_input_at(p, 0).name, &x) &&
              !kiln_bind_output(context, "y", (void *)x.data, kiln_tensor_bytes(&x)) &&
              !kiln_run(context));
    cr_expect_null(tensor_find_difference(x, expected, 0));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

// Winograd computes several rows at once, so a pipeline cannot give it one row and tile the
// columns.
Test(tile_pipeline, a_wide_image_keeps_the_rows_of_a_winograd_tile_together) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 96, 184, 504));
    kiln_var narrow = kiln_relu(p, add_convolution(p, add_input_like(p, x), 24, 3, 1, false));
    kiln_var filter = add_random_weights(p, KILN_SHAPE(24, 24, 2, 2));
    kiln_var upsampled = kiln_conv2d_transpose(p, narrow, filter,
                                               &(kiln_conv_options){KILN_DIMS(2, 2)}, KILN_NO_DIMS);
    add_output(p, kiln_reduce_max(p, upsampled, KILN_DIMS(2, 3), false));
    for (int thread_count = 1; thread_count <= 2; thread_count++)
        expect_same_bits(p, &x, thread_count);
}
