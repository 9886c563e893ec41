// Matrix products, against three plain loops in double precision.
#include "tests/support/run.h"

struct matmul_case {
    int batch, m, n, k;
    bool transpose_a, transpose_b;
    kiln_dtype dtype;
};

static kiln_tensor make_operand(struct matmul_case c, int first, int second, bool transposed) {
    return tensor_random(
        c.dtype, KILN_SHAPE(c.batch, transposed ? second : first, transposed ? first : second));
}

static kiln_tensor compute_reference(struct matmul_case c, kiln_tensor a, kiln_tensor b) {
    kiln_tensor result = tensor_zeros(c.dtype, KILN_SHAPE(c.batch, c.m, c.n));
    for (int i = 0; i < tensor_count_elements(result); i++) {
        int column = i % c.n, row = i / c.n % c.m, batch = i / c.n / c.m;
        double sum = 0;
        for (int k = 0; k < c.k; k++)
            sum +=
                tensor_get(a, batch * c.m * c.k + (c.transpose_a ? k * c.m + row : row * c.k + k)) *
                tensor_get(b, batch * c.n * c.k +
                                  (c.transpose_b ? column * c.k + k : k * c.n + column));
        tensor_set(result, i, sum);
    }
    return result;
}

/// With constant weights, with two inputs, and with every size dynamic.
static void check_matmul(struct matmul_case c) {
    kiln_tensor a = make_operand(c, c.m, c.k, c.transpose_a),
                b = make_operand(c, c.k, c.n, c.transpose_b);
    kiln_tensor expected = compute_reference(c, a, b);
    kiln_program *p = create_test_program();
    kiln_var first = add_input_like(p, a), second = add_input_like(p, b);
    add_output(p,
               kiln_matmul(p, first, add_tensor_constant(p, b), c.transpose_a, c.transpose_b, 1));
    add_output(p, kiln_matmul(p, first, second, c.transpose_a, c.transpose_b, 1));
    kiln_dim batch = kiln_symbol(p, "b"), m = kiln_symbol(p, "m"), n = kiln_symbol(p, "n"),
             k = kiln_symbol(p, "k");
    first = kiln_input(p, "a", c.dtype,
                       c.transpose_a ? KILN_SHAPE(batch, k, m) : KILN_SHAPE(batch, m, k));
    second = kiln_input(p, "b", c.dtype,
                        c.transpose_b ? KILN_SHAPE(batch, n, k) : KILN_SHAPE(batch, k, n));
    add_output(p, kiln_matmul(p, first, second, c.transpose_a, c.transpose_b, 1));
    expect_outputs(p, TENSORS(a, b, a, b), TENSORS(expected, expected, expected),
                   c.dtype == KILN_F64 ? 1e-14 : 2e-6);
}

Test(matmul, sizes_around_the_register_tile) {
    static const int sizes[][3] = {{1, 2, 2},   {5, 15, 3},  {6, 64, 16},
                                   {7, 65, 17}, {13, 97, 9}, {1, 200, 33}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        check_matmul(
            (struct matmul_case){1, sizes[i][0], sizes[i][1], sizes[i][2], .dtype = KILN_F32});
}

Test(matmul, degenerate_sizes) {
    static const int sizes[][3] = {{9, 1, 40}, {4, 20, 1}, {2, 3, 0}, {0, 3, 2}, {2, 0, 3}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        check_matmul(
            (struct matmul_case){2, sizes[i][0], sizes[i][1], sizes[i][2], .dtype = KILN_F32});
}

Test(matmul, long_reductions_on_several_threads) {
    check_matmul((struct matmul_case){2, 50, 150, 777, .dtype = KILN_F32});
}

Test(matmul, transposes) {
    check_matmul((struct matmul_case){3, 11, 21, 18, true, false, KILN_F32});
    check_matmul((struct matmul_case){3, 11, 21, 18, false, true, KILN_F32});
}

Test(matmul, other_types) {
    check_matmul((struct matmul_case){2, 7, 19, 5, .dtype = KILN_F64});
    check_matmul((struct matmul_case){2, 7, 19, 5, .dtype = KILN_I32});
}

Test(matmul, vectors_keep_their_unit_axis_and_batches_broadcast) {
    kiln_program *p = create_test_program();
    kiln_tensor v = F32(KILN_SHAPE(2), 1, 2), m = F32(KILN_SHAPE(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8);
    kiln_var vector = add_input_like(p, v), matrices = add_input_like(p, m);
    add_output(p, kiln_matmul(p, vector, matrices, false, false, 1));
    add_output(p, kiln_matmul(p, matrices, vector, false, false, -2));
    expect_outputs(p, TENSORS(v, m),
                   TENSORS(F32(KILN_SHAPE(2, 1, 2), 7, 10, 19, 22),
                           F32(KILN_SHAPE(2, 2, 1), -10, -22, -34, -46)),
                   0);
}

Test(matmul, one_row_times_a_run_time_matrix_matches_the_evaluator) {
    const kiln_dtype dtypes[] = {KILN_F32, KILN_I32};
    for (int variant = 0; variant < 4; variant++) {
        bool is_transposed = variant & 1;
        kiln_dtype dtype = dtypes[variant / 2];
        const kiln_tensor inputs[] = {tensor_random(dtype, KILN_SHAPE(2, 1, 1, 67)),
                                      tensor_random(dtype, is_transposed
                                                               ? KILN_SHAPE(2, 3, 61, 67)
                                                               : KILN_SHAPE(2, 3, 67, 61))};
        kiln_program *p = create_test_program();
        kiln_var row = add_input_like(p, inputs[0]);
        add_output(p, kiln_matmul(p, row, add_input_like(p, inputs[1]), false, is_transposed, 1));
        expect_outputs(p, inputs, evaluate_program(p, inputs), 1e-5);
    }
}
