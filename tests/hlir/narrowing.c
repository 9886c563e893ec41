// The pass "narrow", against the evaluator, which runs no pass.
#include "tests/hlir/layers.h"

#include <string.h>

enum { WIDTH = 24, HIDDEN_WIDTH = 40 };

static kiln_var project(kiln_program *p, kiln_var x, int input_count, int output_count) {
    return kiln_matmul(p, x, add_random_weights(p, KILN_SHAPE(input_count, output_count)), false,
                       false, 1);
}

/// Attention and a perceptron with residuals, on [batch, length, WIDTH].
static kiln_var build_encoder_layer(kiln_program *p, kiln_var x) {
    kiln_var queries = project(p, x, WIDTH, WIDTH), keys = project(p, x, WIDTH, WIDTH);
    kiln_var weights = kiln_softmax(p, kiln_matmul(p, queries, keys, false, true, 0.1), -1);
    x = kiln_add(p, x, kiln_matmul(p, weights, x, false, false, 1));
    kiln_var hidden =
        project(p, kiln_layer_norm(p, x, KILN_NO_VAR, KILN_NO_VAR, 2, 1e-5), WIDTH, HIDDEN_WIDTH);
    return kiln_add(p, x, project(p, kiln_relu(p, hidden), HIDDEN_WIDTH, WIDTH));
}

static kiln_var slice_axis(kiln_program *p, kiln_var x, int axis, kiln_dim begin, kiln_dim end) {
    return kiln_slice(p, x, KILN_DIMS(axis), KILN_DIMS(begin), KILN_DIMS(end), KILN_DIMS(1));
}

static void expect_in_dump(const kiln_program *p, const char *text) {
    char *dump = kiln_dump(p, NULL, "narrow");
    cr_expect(strstr(dump, text), "%s is not in %s", text, dump);
    kiln_free(dump);
}

Test(narrowing, only_the_sliced_rows_of_a_layer_are_computed) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 9, WIDTH));
    kiln_program *p = create_test_program();
    add_output(p, slice_axis(p, build_encoder_layer(p, add_input_like(p, x)), 1, 3, 5));
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    expect_in_dump(p, "f32[2, 2, 40] = contract(");
    expect_in_dump(p, "f32[2, 2, 9] = contract(");
    expect_in_dump(p, "f32[2, 9, 24] = contract("); // The keys.
}

Test(narrowing, the_last_row_of_a_dynamic_length_may_not_exist) {
    kiln_program *p = create_test_program();
    kiln_var input = kiln_input(p, "x", KILN_F32, KILN_SHAPE(2, kiln_symbol(p, "length"), WIDTH));
    add_output(p, slice_axis(p, build_encoder_layer(p, input), 1, -1, INT64_MAX));
    for (int length = 0; length <= 4; length = 3 * length + 1) {
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, length, WIDTH));
        expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    }
    char *dump = kiln_dump(p, NULL, "narrow");
    cr_expect(!strstr(dump, "f32[2, length, 40]"), "%s", dump);
    kiln_free(dump);
}

Test(narrowing, consumers_of_different_ranges_keep_the_whole_axis) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(4, 9, WIDTH));
    kiln_program *p = create_test_program();
    kiln_var y = slice_axis(p, build_encoder_layer(p, add_input_like(p, x)), 0, 2, 3);
    add_output(p, slice_axis(p, y, 1, 0, 1));
    add_output(p, slice_axis(p, y, 1, 7, 9));
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    expect_in_dump(p, "f32[1, 9, 40] = contract(");
}

Test(narrowing, a_window_still_reads_its_neighbours) {
    kiln_tensor x = make_random_image(3);
    kiln_program *p = create_test_program();
    kiln_var y = build_conv(p, kiln_relu(p, build_conv(p, add_input_like(p, x), 8, 3)), 8, 1);
    add_output(p, slice_axis(p, slice_axis(p, y, 2, 1, 3), 1, 2, 4));
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
}
