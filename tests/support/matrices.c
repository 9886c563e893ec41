#include "tests/support/matrices.h"

kiln_tensor make_matrix(int seed) {
    kiln_tensor matrix = tensor_zeros(KILN_F32, KILN_SHAPE(MATRIX_ROWS, MATRIX_COLUMNS));
    for (int64_t i = 0; i < tensor_count_elements(matrix); i++)
        ((float *)matrix.data)[i] = (float)((i * 7919 + seed) % 251 - 125);
    return matrix;
}

void add_matrix_product(kiln_program *p, kiln_var matrix) {
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(2, MATRIX_ROWS));
    kiln_output(p, "y", kiln_matmul(p, x, matrix, false, false, 1));
}

kiln_program *create_product_program(int seed) {
    kiln_program *p = kiln_program_create();
    add_matrix_product(p, add_tensor_constant(p, make_matrix(seed)));
    return p;
}

bool computes_product(kiln_executable *executable, int seed) {
    kiln_tensor x = F32(KILN_SHAPE(2, MATRIX_ROWS), 1, -2, 3), matrix = make_matrix(seed);
    kiln_tensor expected = tensor_zeros(KILN_F32, KILN_SHAPE(2, MATRIX_COLUMNS));
    for (int64_t i = 0; i < tensor_count_elements(expected); i++)
        for (int64_t k = 0; k < MATRIX_ROWS; k++)
            ((float *)expected.data)[i] +=
                (float)(tensor_get(x, i / MATRIX_COLUMNS * MATRIX_ROWS + k) *
                        tensor_get(matrix, k * MATRIX_COLUMNS + i % MATRIX_COLUMNS));
    kiln_context *context = kiln_context_create(executable);
    bool is_correct = !kiln_bind_input(context, "x", &x) && !kiln_run(context) &&
                      !tensor_find_difference(copy_context_output(context, "y"), expected, 0);
    kiln_context_destroy(context);
    return is_correct;
}

void expect_product(kiln_program *p, int seed) {
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_assert(executable, "%s", kiln_last_error());
    kiln_program_destroy(p);
    cr_expect(computes_product(executable, seed), "%s", kiln_last_error());
    kiln_executable_destroy(executable);
}
