// f32 matmuls and gathers whose constant operand stays f16, bf16, int8 or int4. The activations are
// small integers and the scales are powers of two, so that every order of summation is exact.
// The matrices have over 8192 elements, as constant folding widens smaller ones.
#include "tests/support/narrow_matrices.h"

static kiln_tensor make_activations(int64_t row_count, int64_t k_size) {
    kiln_tensor x = tensor_zeros(KILN_F32, KILN_SHAPE(row_count, k_size));
    for (int64_t i = 0; i < row_count * k_size; i++)
        tensor_set(x, i, random_below(9) - 4);
    return x;
}

static kiln_program *build_matmul(const struct narrow_matrix *w) {
    kiln_program *p = create_test_program();
    kiln_var x =
        kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), w->values.shape.at[0]));
    add_output(p, kiln_matmul(p, x, add_narrow_matrix(p, w), false, w->format.is_transposed, 1));
    return p;
}

static void expect_exact_matmul(struct narrow_format format, int k_size, int column_count,
                                const char *method) {
    static const int row_counts[] = {1, 2, 29};
    struct narrow_matrix w = make_narrow_matrix(format, k_size, column_count);
    kiln_program *p = build_matmul(&w);
    for (int i = 0; i < COUNT_OF(row_counts); i++) {
        kiln_tensor x = make_activations(row_counts[i], k_size);
        expect_exact_output(p, &x, multiply_matrices(x, w.decoded), method);
    }
}

Test(narrow_weights, f16_and_bf16) {
    expect_exact_matmul((struct narrow_format){KILN_F16}, 1301, 35, "narrow weights");
    expect_exact_matmul((struct narrow_format){KILN_BF16, .is_transposed = true}, 2800, 3,
                        "narrow weights");
}

Test(narrow_weights, every_f16_value) {
    enum { COUNT = 1 << 16 };
    struct narrow_matrix w = {{KILN_F16}, tensor_zeros(KILN_F16, KILN_SHAPE(2, COUNT))};
    kiln_tensor expected = tensor_zeros(KILN_F32, KILN_SHAPE(1, COUNT));
    for (int bits = 0; bits < COUNT; bits++) {
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                           : exponent == 0 ? ldexp(fraction, -24)
                                           : ldexp(1024 + fraction, exponent - 25);
        ((uint16_t *)w.values.data)[bits] = bits;
        tensor_set(expected, bits, bits >> 15 ? -magnitude : magnitude);
    }
    expect_exact_output(build_matmul(&w), TENSORS(F32(KILN_SHAPE(1, 2), 1)), expected,
                        "narrow weights");
}

Test(narrow_weights, int8) {
    expect_exact_matmul((struct narrow_format){KILN_I8, PER_TENSOR, UNIFORM_ZERO_POINT}, 37, 35,
                        "narrow weights");
    expect_exact_matmul((struct narrow_format){KILN_U8, PER_COLUMN, VARYING_ZERO_POINT}, 1304, 35,
                        "narrow weights");
    expect_exact_matmul((struct narrow_format){KILN_I8, 24, NO_ZERO_POINT, .is_transposed = true},
                        1301, 35, "narrow weights");
}

Test(narrow_weights, int4) {
    expect_exact_matmul((struct narrow_format){KILN_U8, 32, VARYING_ZERO_POINT, true, true}, 1304,
                        35, "narrow weights");
    expect_exact_matmul((struct narrow_format){KILN_I8, 16, NO_ZERO_POINT, true}, 232, 36,
                        "narrow weights");
    expect_exact_matmul((struct narrow_format){KILN_U8, PER_COLUMN, UNIFORM_ZERO_POINT, true, true},
                        238, 35, "narrow weights");
}

Test(narrow_weights, blocks_that_the_kernels_cannot_decode) {
    expect_exact_matmul((struct narrow_format){KILN_I8, 12, VARYING_ZERO_POINT}, 48, 35, NULL);
    expect_exact_matmul((struct narrow_format){KILN_U8, 1, VARYING_ZERO_POINT, true, true}, 240, 35,
                        NULL);
}

static const struct narrow_format stored_formats[] = {{KILN_F16},
                                                      {KILN_BF16, .is_transposed = true},
                                                      {KILN_I8, PER_COLUMN, .is_transposed = true},
                                                      {KILN_U8, 64, VARYING_ZERO_POINT, true, true},
                                                      {KILN_I8, 64, NO_ZERO_POINT, true}};

/// Allows 25% for the scales, the zero points and padding. The next wider type would take 100%.
static void expect_narrow_storage(const kiln_program *p, const struct narrow_matrix *w) {
    size_t bytes = kiln_tensor_bytes(&w->values) / (w->format.is_int4 ? 2 : 1);
    for (int i = 0; get_test_target(i); i++) {
        kiln_executable *executable =
            kiln_compile(p, &(kiln_options){.target = get_test_target(i)});
        cr_assert(executable, "%s", kiln_last_error());
        size_t weight_bytes = kiln_executable_describe(executable).weight_bytes;
        cr_expect(weight_bytes >= bytes && weight_bytes <= bytes + bytes / 4,
                  "%zu bytes of weights take %zu on %s, in\n%s", bytes, weight_bytes,
                  get_test_target(i), kiln_program_print(p));
        kiln_executable_destroy(executable);
    }
}

Test(narrow_weights, matmul_with_a_scale_and_a_bias_keeps_them_narrow) {
    for (int i = 0; i < COUNT_OF(stored_formats); i++) {
        struct narrow_matrix w = make_narrow_matrix(stored_formats[i], 256, 384);
        kiln_program *p = create_test_program();
        kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), 256));
        kiln_var y =
            kiln_matmul(p, x, add_narrow_matrix(p, &w), false, w.format.is_transposed, 0.5);
        add_output(p, kiln_add(p, y, add_random_weights(p, KILN_SHAPE(384))));
        expect_narrow_storage(p, &w);
    }
}

static kiln_tensor gather_rows(kiln_tensor table, kiln_tensor indices) {
    int64_t length = table.shape.at[1];
    kiln_tensor rows = tensor_zeros(KILN_F32, KILN_SHAPE(indices.shape.at[0], length));
    for (int64_t i = 0; i < tensor_count_elements(rows); i++) {
        int64_t row =
            ((int64_t)tensor_get(indices, i / length) + table.shape.at[0]) % table.shape.at[0];
        tensor_set(rows, i, tensor_get(table, row * length + i % length));
    }
    return rows;
}

static kiln_program *build_gather(const struct narrow_matrix *w, int axis) {
    kiln_program *p = create_test_program();
    kiln_var indices = kiln_input(p, "indices", KILN_I64, KILN_SHAPE(kiln_symbol(p, "count")));
    add_output(p, kiln_gather(p, add_narrow_matrix(p, w), indices, axis));
    return p;
}

Test(narrow_weights, gather_keeps_its_table_narrow) {
    kiln_tensor indices = TENSOR(KILN_I64, KILN_SHAPE(5), 0, 249, -1, 65, 65);
    for (int i = 0; i < COUNT_OF(stored_formats); i++) {
        struct narrow_matrix w = make_narrow_matrix(stored_formats[i], 250, 300);
        kiln_program *p = build_gather(&w, 0);
        kiln_tensor table = w.format.is_transposed ? transpose_matrix(w.decoded) : w.decoded;
        expect_exact_output(p, &indices, gather_rows(table, indices), NULL);
        expect_narrow_storage(p, &w);
        const char *error = NULL;
        cr_expect_null(try_run(p, NULL, TENSORS(TENSOR(KILN_I64, KILN_SHAPE(1), 300)), &error));
    }
}

Test(narrow_weights, gather_along_the_packed_axis) {
    kiln_tensor indices = TENSOR(KILN_I64, KILN_SHAPE(4), 3, 0, -1, 8);
    struct narrow_matrix w = make_narrow_matrix(
        (struct narrow_format){KILN_I8, 8, VARYING_ZERO_POINT, true, true}, 20, 420);
    expect_exact_output(build_gather(&w, 1), &indices,
                        transpose_matrix(gather_rows(w.decoded, indices)), NULL);
}
