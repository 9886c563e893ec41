// A kernel may write its result over an operand that nothing reads later.
#include "tests/support/run.h"

enum { WIDTH = 32, ROWS = 512, TENSOR_BYTES = sizeof(float) * ROWS * WIDTH };

static kiln_var add_dense_layer(kiln_program *p, kiln_var x, int64_t columns) {
    kiln_var weights = add_random_weights(p, KILN_SHAPE(kiln_var_shape(p, x).at[1], columns));
    return kiln_matmul(p, x, weights, false, false, 1);
}

/// Checks the results against the evaluator's, and returns how many wide tensors are live at once.
static size_t count_live_tensors(kiln_program *p, kiln_tensor x) {
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    kiln_executable *executable = kiln_compile(p, &(kiln_options){1, .disable = "chain"});
    kiln_context *context = kiln_context_create(executable);
    size_t bytes = 0;
    cr_assert(!kiln_bind_input(context, kiln_input_at(p, 0).name, &x) &&
              !kiln_context_bytes(context, &bytes));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return bytes / TENSOR_BYTES;
}

Test(memory_layout, a_residual_sum_overwrites_its_shortcut) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(ROWS, 2));
    kiln_var y = add_dense_layer(p, add_input_like(p, x), WIDTH);
    for (int block = 0; block < 3; block++)
        y = kiln_relu(p, kiln_add(p, y, add_dense_layer(p, add_dense_layer(p, y, 2), WIDTH)));
    add_output(p, add_dense_layer(p, y, 2));
    cr_expect_eq(count_live_tensors(p, x), 1);
}

Test(memory_layout, a_shortcut_that_is_also_a_matmul_operand_is_preserved) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(ROWS, 2));
    kiln_var y = add_dense_layer(p, add_input_like(p, x), WIDTH);
    add_output(p, add_dense_layer(p, kiln_add(p, y, add_dense_layer(p, y, WIDTH)), 2));
    cr_expect_eq(count_live_tensors(p, x), 2);
}
