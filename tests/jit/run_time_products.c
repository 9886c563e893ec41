// Products of two run-time operands, against plain loops in double precision.
#include "tests/support/run.h"

#include "base/arena.h"

struct product_sizes {
    int rows, k, columns;
};

static kiln_dims get_matrix_shape(kiln_dim rows, kiln_dim columns, bool is_transposed) {
    return is_transposed ? KILN_SHAPE(2, columns, rows) : KILN_SHAPE(2, rows, columns);
}

static double get_element(kiln_tensor x, int batch, int row, int column, bool is_transposed) {
    const float *matrix = (const float *)x.data + batch * x.shape.at[1] * x.shape.at[2];
    return is_transposed ? matrix[column * x.shape.at[2] + row]
                         : matrix[row * x.shape.at[2] + column];
}

static void expect_product_of_sizes(const kiln_program *p, struct product_sizes sizes,
                                    bool is_transposed) {
    kiln_tensor a = tensor_random(KILN_F32, get_matrix_shape(sizes.rows, sizes.k, is_transposed));
    kiln_tensor b =
        tensor_random(KILN_F32, get_matrix_shape(sizes.k, sizes.columns, is_transposed));
    kiln_tensor expected = tensor_zeros(KILN_F32, KILN_SHAPE(2, sizes.rows, sizes.columns));
    for (int i = 0; i < 2 * sizes.rows * sizes.columns; i++) {
        int batch = i / sizes.columns / sizes.rows, row = i / sizes.columns % sizes.rows;
        double sum = 0;
        for (int k = 0; k < sizes.k; k++)
            sum += get_element(a, batch, row, k, is_transposed) *
                   get_element(b, batch, k, i % sizes.columns, is_transposed);
        tensor_set(expected, i, sum);
    }
    kiln_tensor actual = run_program(p, &(kiln_options){.threads = 1}, TENSORS(a, b))[0];
    const char *difference = tensor_find_difference(actual, expected, 2e-6);
    cr_expect_null(difference, "%d x %d x %d: %s", sizes.rows, sizes.k, sizes.columns, difference);
    cr_expect_null(tensor_find_difference(
        run_program(p, &(kiln_options){.threads = 5}, TENSORS(a, b))[0], actual, 0));
}

Test(run_time_products, dynamic_sizes_cross_every_block_boundary) {
    static const struct product_sizes cases[] = {{1, 2100, 139}, {4, 139, 2123}, {3, 0, 5},
                                                 {2, 3, 1},      {5, 1, 16},     {53, 270, 531},
                                                 {100, 0, 20},   {0, 9, 9}};
    for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
        kiln_program *p = create_test_program();
        kiln_dim k = kiln_symbol(p, "k");
        kiln_var a = kiln_input(p, "a", KILN_F32,
                                get_matrix_shape(kiln_symbol(p, "rows"), k, is_transposed));
        kiln_var b = kiln_input(p, "b", KILN_F32,
                                get_matrix_shape(k, kiln_symbol(p, "columns"), is_transposed));
        add_output(p, kiln_matmul(p, a, b, is_transposed, is_transposed, 1));
        for (int i = 0; i < COUNT_OF(cases); i++)
            expect_product_of_sizes(p, cases[i], is_transposed);
    }
}
