// Kernel counts. Each fused program must also agree with the evaluator.
#include "tests/hlir/layers.h"

#include <string.h>

Test(fusion, conv_batchnorm_add_relu_is_one_kernel) {
    kiln_program *p = create_test_program();
    kiln_tensor x = make_random_image(8), shortcut = make_random_image(24);
    kiln_var y = build_batchnorm(p, build_conv(p, add_input_like(p, x), 24, 3));
    add_output(p, kiln_relu(p, kiln_add(p, y, add_input_like(p, shortcut))));
    expect_fused(p, TENSORS(x, shortcut), 1);
    cr_expect_gt(count_program_kernels(p, "fusion"), 4);
}

Test(fusion, a_chain_of_twenty_ops_is_one_kernel) {
    kiln_program *p = create_test_program();
    kiln_tensor a = tensor_random(KILN_F32, KILN_SHAPE(5, 67)),
                b = tensor_random(KILN_F32, KILN_SHAPE(67));
    kiln_var x = add_input_like(p, a), y = add_input_like(p, b), value = x;
    for (int i = 0; i < 4; i++)
        value = kiln_primitive_subtract(
            p, kiln_primitive_tanh(p, kiln_add(p, kiln_multiply(p, value, y), x)),
            kiln_sigmoid(p, value));
    add_output(p, value);
    cr_assert_eq(kiln_program_size(p), 20);
    expect_fused(p, TENSORS(a, b), 1);
}

Test(fusion, convolutions_write_directly_into_a_concat) {
    kiln_program *p = create_test_program();
    kiln_tensor x = make_random_image(4);
    kiln_var input = add_input_like(p, x), left = kiln_relu(p, build_conv(p, input, 20, 1));
    kiln_var concat = kiln_concat(p, VARS(left, build_conv(p, input, 5, 3)), 1);
    kiln_var first = build_conv(p, concat, 3, 1);
    add_output(p, kiln_add(p, first, build_conv(p, concat, 3, 3)));
    expect_fused(p, &x, 4);
    cr_expect_eq(count_program_kernels(p, "placement"),
                 6); // The concat, and the output's transpose.
}

Test(fusion, a_gate_fuses_into_the_next_convolution_operand) {
    kiln_program *p = create_test_program();
    kiln_tensor x = make_random_image(4);
    kiln_var features = kiln_hard_swish(p, build_conv(p, add_input_like(p, x), 20, 3));
    kiln_var mean =
        kiln_pool2d(p, features, &(kiln_pool_options){KILN_POOL_AVG, .global_pooling = true});
    kiln_var gate = kiln_hard_sigmoid(p, build_conv(p, mean, 20, 1), 0.2, 0.5);
    add_output(p, build_conv(p, kiln_multiply(p, features, gate), 6, 1));
    expect_fused(p, &x, 4);
}

Test(fusion, softmax_is_one_kernel_along_any_axis) {
    for (int axis = 0; axis < 3; axis++) {
        kiln_program *p = create_test_program();
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(3, 19, 70));
        add_output(p, kiln_softmax(p, kiln_scale(p, add_input_like(p, x), 3, 0, true), axis));
        expect_fused(p, &x, 1);
    }
}

Test(fusion, outputs_with_a_common_producer_share_a_kernel) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(7, 33));
    kiln_var product = kiln_matmul(p, add_input_like(p, x),
                                   add_random_weights(p, KILN_SHAPE(33, 40)), false, false, 1);
    add_output(p, kiln_relu(p, product));
    add_output(p, product);
    add_output(p, kiln_sigmoid(p, product));
    expect_fused(p, &x, 1);
}

static kiln_var build_row_mean(kiln_program *p, kiln_var x) {
    return kiln_reduce_mean(p, x, KILN_DIMS(-1), true);
}

/// x / sqrt(mean(x * x) + epsilon), scaled.
static kiln_var build_rms_norm(kiln_program *p, kiln_var x) {
    kiln_var mean_square = kiln_scale(p, build_row_mean(p, kiln_multiply(p, x, x)), 1, 1e-5, true);
    return kiln_multiply(p, kiln_multiply(p, x, kiln_primitive_rsqrt(p, mean_square)),
                         add_random_weights(p, KILN_SHAPE(70)));
}

static kiln_var build_layer_norm(kiln_program *p, kiln_var x) {
    kiln_var centred = kiln_primitive_subtract(p, x, build_row_mean(p, x));
    return kiln_add(p, build_rms_norm(p, centred), add_random_weights(p, KILN_SHAPE(70)));
}

/// With reductions that drop their axis, as CINN's users write it.
static kiln_var build_softmax(kiln_program *p, kiln_var x) {
    kiln_var row_max = kiln_reduce_max(p, x, KILN_DIMS(2), false);
    kiln_var exponentials = kiln_primitive_exp(p, kiln_elementwise_sub(p, x, row_max, 0));
    kiln_var sums = kiln_reduce_sum(p, exponentials, KILN_DIMS(2), false);
    return kiln_primitive_divide(
        p, exponentials,
        kiln_primitive_broadcast_to(p, sums, kiln_var_shape(p, x), KILN_DIMS(0, 1)));
}

static kiln_var build_layer_norm_op(kiln_program *p, kiln_var x) {
    return kiln_layer_norm(p, x, add_random_weights(p, KILN_SHAPE(70)), KILN_NO_VAR, -1, 1e-5);
}

Test(fusion, normalisations_written_from_primitives_are_one_kernel) {
    kiln_var (*const builders[])(kiln_program *, kiln_var) = {build_softmax, build_layer_norm,
                                                              build_rms_norm, build_layer_norm_op};
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 5, 70));
    for (int i = 0; i < 8; i++) {
        kiln_program *p = create_test_program();
        kiln_dims shape =
            i % 2 ? x.shape : KILN_SHAPE(kiln_symbol(p, "batch"), kiln_symbol(p, "tokens"), 70);
        add_output(p, builders[i / 2](p, kiln_input(p, "x", KILN_F32, shape)));
        expect_fused(p, &x, 1);
    }
}

Test(fusion, views_and_a_concat_copy_nothing) {
    kiln_program *p = create_test_program();
    kiln_tensor a = tensor_random(KILN_F32, KILN_SHAPE(6, 40)),
                b = tensor_random(KILN_F32, KILN_SHAPE(20, 6));
    kiln_var left = kiln_slice(p, kiln_flip(p, add_input_like(p, a), KILN_DIMS(0)), KILN_DIMS(1),
                               KILN_DIMS(3), KILN_DIMS(30), KILN_NO_DIMS);
    kiln_var right = kiln_transpose(p, kiln_relu(p, add_input_like(p, b)), KILN_DIMS(1, 0));
    add_output(p, kiln_sigmoid(p, kiln_concat(p, VARS(left, right), 1)));
    expect_fused(p, TENSORS(a, b), 1);
}

/// The index of `shared` in the concat's domain is one-to-one, but only one input evaluates it.
Test(fusion, a_concat_input_does_not_store_a_shared_producer) {
    kiln_program *p = create_test_program();
    kiln_tensor a = tensor_random(KILN_F32, KILN_SHAPE(2, 4)),
                b = tensor_random(KILN_F32, KILN_SHAPE(2, 2, 4));
    kiln_var left = kiln_relu(p, add_input_like(p, a));
    kiln_var shared = kiln_primitive_sin(p, add_input_like(p, b));
    kiln_var rows = kiln_reshape(p, shared, KILN_SHAPE(2, 8));
    kiln_var half = kiln_slice(p, rows, KILN_DIMS(1), KILN_DIMS(4), KILN_DIMS(8), KILN_NO_DIMS);
    add_output(p, kiln_concat(p, VARS(left, kiln_sigmoid(p, half)), 1));
    add_output(p, kiln_cumsum(p, shared, 2, false, false));
    expect_fused(p, TENSORS(a, b), 3);
}

Test(fusion, only_a_cheap_producer_is_recomputed) {
    kiln_tensor row = tensor_random(KILN_F32, KILN_SHAPE(70)),
                rows = tensor_random(KILN_F32, KILN_SHAPE(50, 70));
    for (int is_expensive = 0; is_expensive < 2; is_expensive++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, row);
        add_output(p, kiln_add(p, is_expensive ? kiln_primitive_sin(p, x) : kiln_relu(p, x),
                               add_input_like(p, rows)));
        expect_fused(p, TENSORS(row, rows), 1 + is_expensive);
    }
}

Test(fusion, a_long_chain_is_split_into_kernels_of_bounded_cost) {
    int kernel_counts[2];
    for (int i = 0; i < 2; i++) {
        kiln_program *p = create_test_program();
        kiln_tensor start = tensor_random(KILN_I32, KILN_SHAPE(19));
        kiln_var x = add_input_like(p, start), value = x;
        for (int step = 0; step < (i ? 10000 : 1000); step++)
            value = kiln_add(p, value, x);
        add_output(p, value);
        kernel_counts[i] = count_program_kernels(p, NULL);
        cr_expect_eq(tensor_get(run_program(p, NULL, &start)[0], 18),
                     tensor_get(start, 18) * (kiln_program_size(p) + 1));
    }
    cr_expect(kernel_counts[0] > 1 && kernel_counts[1] > 8 * kernel_counts[0] &&
                  kernel_counts[1] <= 10 * kernel_counts[0],
              "kernel counts are %d and %d", kernel_counts[0], kernel_counts[1]);
}

Test(fusion, a_reduction_is_both_an_output_and_an_operand) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(2, 2), 1, 2, 3, 4);
    kiln_var sums = kiln_reduce_sum(p, add_input_like(p, x), KILN_DIMS(0), false);
    add_output(p, kiln_multiply(p, sums, sums));
    add_output(p, sums);
    expect_outputs(p, &x, TENSORS(F32(KILN_SHAPE(2), 16, 36), F32(KILN_SHAPE(2), 4, 6)), 0);
}

Test(fusion, an_expensive_chain_before_a_contraction_stores_one_value) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(9, 33));
    add_output(p, kiln_matmul(p, kiln_primitive_round(p, add_input_like(p, x)),
                              add_random_weights(p, KILN_SHAPE(33, 40)), false, false, 1));
    expect_fused(p, &x, 2);
    char *dump = kiln_dump(p, NULL, "fusion");
    cr_expect(!strstr(dump, "tile of"), "%s", dump);
    kiln_free(dump);
}
