// The rewrites that each pass must apply, and those that it must not.
#include "tests/hlir/layers.h"

#include <string.h>

Test(passes, constants_are_folded_at_compile_time) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(4, 6));
    kiln_var left = add_random_weights(p, KILN_SHAPE(4, 5));
    kiln_var constant = kiln_softmax(
        p, kiln_matmul(p, left, add_random_weights(p, KILN_SHAPE(5, 6)), false, false, 1), 0);
    add_output(p, kiln_add(p, add_input_like(p, x), constant));
    expect_fused(p, &x, 1);
    cr_expect_gt(count_program_kernels(p, "fold"), 1);
}

Test(passes, consecutive_layers_need_no_transposes) {
    kiln_program *p = create_test_program();
    kiln_tensor x = make_random_image(3);
    kiln_var first = kiln_relu(p, build_conv(p, add_input_like(p, x), 16, 3));
    kiln_var pooled = kiln_pool2d(
        p, first, &(kiln_pool_options){KILN_POOL_MAX, KILN_DIMS(2, 2), KILN_DIMS(2, 2)});
    add_output(p, kiln_add(p, build_batchnorm(p, build_conv(p, pooled, 16, 3)), pooled));
    expect_fused(p, &x, 3);
}

Test(passes, batchnorm_folds_into_the_weights) {
    kiln_program *p = create_test_program();
    add_output(p, build_batchnorm(p, build_conv(p, add_input_like(p, make_random_image(4)), 4, 1)));
    char *folded = kiln_dump(p, NULL, "fusion"),
         *unfolded = kiln_dump(p, &(kiln_options){.disable = "affine"}, "fusion");
    cr_expect(!strstr(folded, "mul("), "%s", folded);
    cr_expect(strstr(unfolded, "mul("), "%s", unfolded);
    kiln_free(folded);
    kiln_free(unfolded);
}

Test(passes, an_infinite_scale_is_not_folded_into_the_weights) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(1, 2), 3, -1);
    kiln_var product = kiln_matmul(
        p, add_input_like(p, x), add_tensor_constant(p, F32(KILN_SHAPE(2, 2), 1)), false, false, 1);
    add_output(p,
               kiln_multiply(p, product, add_tensor_constant(p, F32(KILN_SHAPE(2), INFINITY, 2))));
    expect_outputs(p, &x, TENSORS(F32(KILN_SHAPE(1, 2), INFINITY, 4)), 0);
}

Test(passes, global_pooling_is_hoisted_above_a_pointwise_convolution) {
    kiln_program *p = create_test_program();
    kiln_tensor x = make_random_image(6);
    kiln_var expanded = build_conv(p, add_input_like(p, x), 40, 1);
    kiln_var pooled =
        kiln_pool2d(p, expanded, &(kiln_pool_options){KILN_POOL_AVG, .global_pooling = true});
    add_output(p, kiln_multiply(p, expanded, kiln_sigmoid(p, pooled)));
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    char *dump = kiln_dump(p, NULL, "fusion");
    cr_expect(strstr(dump, "1, 1, 6] = reduce_add("), "%s", dump);
    kiln_free(dump);
}

/// Returns the number of reduce_add nodes in the graph after the pass "spread".
static int count_sum_nodes(const kiln_program *p, const char *disabled_passes) {
    char *dump = kiln_dump(p, &(kiln_options){.disable = disabled_passes}, "spread");
    cr_assert(dump, "%s", kiln_last_error());
    int count = 0;
    for (const char *match = dump; (match = strstr(match, "reduce_add(")); match++)
        count++;
    kiln_free(dump);
    return count;
}

Test(passes, a_long_reduction_is_split_into_partial_reductions) {
    enum { LONG_EXTENT = (1 << 18) + 5, SHORT_EXTENT = 1000, DYNAMIC_EXTENT = -1 };
    const struct {
        int extent, expected_sum_count;
    } cases[] = {{LONG_EXTENT, 2}, {DYNAMIC_EXTENT, 2}, {SHORT_EXTENT, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_program *p = create_test_program();
        bool is_dynamic = cases[i].extent == DYNAMIC_EXTENT;
        kiln_tensor x =
            tensor_random(KILN_I32, KILN_SHAPE(is_dynamic ? LONG_EXTENT : cases[i].extent));
        kiln_var input =
            kiln_input(p, "x", KILN_I32, is_dynamic ? KILN_SHAPE(kiln_symbol(p, "n")) : x.shape);
        add_output(p, kiln_reduce_sum(p, input, KILN_DIMS(0), false));
        cr_expect_eq(count_sum_nodes(p, NULL), cases[i].expected_sum_count, "extent %d",
                     cases[i].extent);
        cr_expect_eq(count_sum_nodes(p, "spread"), 1, "extent %d", cases[i].extent);
        expect_outputs(p, &x, evaluate_program(p, &x), 0);
    }
}

Test(passes, a_pool_of_a_dynamic_image_with_few_channels_is_split) {
    kiln_program *p = create_test_program();
    kiln_dim height = kiln_symbol(p, "height"), width = kiln_symbol(p, "width");
    kiln_var x =
        kiln_input(p, "x", KILN_I32, KILN_SHAPE(kiln_symbol(p, "batch"), height, width, 12));
    add_output(p, kiln_reduce_sum(p, x, KILN_DIMS(1, 2), false));
    cr_expect_eq(count_sum_nodes(p, NULL), 2);
    const int heights[] = {0, 1, 45};
    for (size_t i = 0; i < sizeof heights / sizeof *heights; i++) {
        kiln_tensor image = tensor_random(KILN_I32, KILN_SHAPE(2, heights[i], 37, 12));
        expect_outputs(p, &image, evaluate_program(p, &image), 0);
    }
}

Test(passes, a_product_with_few_rows_and_columns_is_split_along_k) {
    const struct {
        int row_count, k_size, column_count;
        bool transposes_a, has_weights, is_split;
    } cases[] = {{3, 9 * 1031, 10, .has_weights = true, .is_split = true},
                 {7, 8192, 9, .transposes_a = true, .is_split = true},
                 {1, 8209, 4}, // A prime.
                 {5, 8192, 48}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_program *p = create_test_program();
        int m = cases[i].row_count, k = cases[i].k_size;
        kiln_tensor inputs[] = {
            tensor_random(KILN_F32, cases[i].transposes_a ? KILN_SHAPE(k, m) : KILN_SHAPE(m, k)),
            tensor_random(KILN_F32, KILN_SHAPE(k, cases[i].column_count))};
        kiln_var a = add_input_like(p, inputs[0]);
        kiln_var b = cases[i].has_weights
                         ? kiln_constant(p, KILN_F32, inputs[1].shape, inputs[1].data)
                         : add_input_like(p, inputs[1]);
        add_output(p, kiln_relu(p, kiln_matmul(p, a, b, cases[i].transposes_a, false, 1)));
        cr_expect_eq(count_sum_nodes(p, NULL), cases[i].is_split, "case %zu", i);
        if (!cases[i].is_split)
            continue;
        expect_outputs(p, inputs, evaluate_program(p, inputs), 1e-4);
        cr_expect_null(tensor_find_difference(*run_program(p, &(kiln_options){1}, inputs),
                                              *run_program(p, &(kiln_options){5}, inputs), 0));
    }
}

/// Repeats each of the two heads of `cache` three times, as exporters do.
static kiln_var repeat_heads(kiln_program *p, kiln_var cache, kiln_dim length) {
    kiln_var heads = kiln_reshape(p, cache, KILN_DIMS(1, 2, 1, length, 16));
    heads = kiln_primitive_broadcast_to(p, heads, KILN_DIMS(1, 2, 3, length, 16),
                                        KILN_DIMS(0, 1, 2, 3, 4));
    return kiln_reshape(p, heads, KILN_DIMS(1, 6, length, 16));
}

Test(passes, query_heads_that_share_a_repeated_head_are_rows_of_one_product) {
    for (int query_count = 1; query_count <= 9; query_count += 8) {
        kiln_program *p = create_test_program();
        kiln_dim length = kiln_symbol(p, "length");
        kiln_tensor inputs[] = {tensor_random(KILN_F32, KILN_SHAPE(1, 6, query_count, 16)),
                                tensor_random(KILN_F32, KILN_SHAPE(1, 2, 37, 16)),
                                tensor_random(KILN_F32, KILN_SHAPE(1, 2, 37, 16)),
                                tensor_random(KILN_F32, KILN_SHAPE(6, 1, 37))};
        kiln_var queries = add_input_like(p, inputs[0]);
        kiln_var keys =
            repeat_heads(p, kiln_input(p, "k", KILN_F32, KILN_SHAPE(1, 2, length, 16)), length);
        kiln_var values =
            repeat_heads(p, kiln_input(p, "v", KILN_F32, KILN_SHAPE(1, 2, length, 16)), length);
        kiln_var bias = kiln_input(p, "bias", KILN_F32, KILN_SHAPE(6, 1, length));
        kiln_var scores = kiln_add(p, kiln_matmul(p, queries, keys, false, true, 1), bias);
        add_output(p, kiln_matmul(p, kiln_softmax(p, scores, -1), values, false, false, 1));
        expect_outputs(p, inputs, evaluate_program(p, inputs), 1e-5);
        char *dump = kiln_dump(p, NULL, "heads");
        cr_expect(strstr(dump, test_format("f32[1, 2, 3, %d, 16] = contract(", query_count)), "%s",
                  dump);
        cr_expect(strstr(dump, test_format("f32[1, 2, 3, %d, length] = exp(", query_count)), "%s",
                  dump);
        kiln_free(dump);
    }
}

Test(passes, reductions_of_one_operand_share_a_kernel) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(2, 3), 4, -1, 2, 0, 7, 3);
    kiln_var input = add_input_like(p, x);
    add_output(p, kiln_reduce_min(p, input, KILN_DIMS(1), true));
    add_output(p, kiln_reduce_max(p, input, KILN_DIMS(1), true));
    expect_outputs(p, &x, TENSORS(F32(KILN_SHAPE(2, 1), -1, 0), F32(KILN_SHAPE(2, 1), 4, 7)), 0);
    cr_expect_eq(count_program_kernels(p, NULL), 1);
}
