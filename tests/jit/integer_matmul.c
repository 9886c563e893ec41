// Matmuls of 8-bit integers must be exact on every target, whatever their values.
#include "tests/support/quantized.h"
#include "tests/support/vnni.h"

/// (a - a_zero_point) @ (w - w_zero_point). A zero point is a scalar, or a matrix that broadcasts.
struct product {
    kiln_tensor a, a_zero_point, w, w_zero_point;
};

static struct product make_product(kiln_tensor a, kiln_tensor w) {
    return (struct product){a, tensor_zeros(a.dtype, KILN_SCALAR), w,
                            tensor_zeros(w.dtype, KILN_SCALAR)};
}

static struct product make_random_product(int64_t row_count, int64_t k_size, int64_t column_count) {
    kiln_tensor a = make_bytes(KILN_U8, KILN_SHAPE(row_count, k_size), NARROW_OUTLIERS);
    return make_product(a, make_bytes(KILN_I8, KILN_SHAPE(k_size, column_count), UNIFORM));
}

static kiln_tensor compute_product(const struct product *m) {
    int64_t row_count = m->a.shape.at[0], k_size = m->w.shape.at[0],
            column_count = m->w.shape.at[1];
    kiln_tensor y = tensor_zeros(KILN_I32, KILN_SHAPE(row_count, column_count));
    uint32_t *sums = (uint32_t *)y.data;
    int *weights = test_allocate(column_count * sizeof *weights);
    for (int64_t k = 0; k < k_size; k++) {
        for (int64_t column = 0; column < column_count; column++)
            weights[column] = (int)(tensor_get(m->w, k * column_count + column) -
                                    get_broadcast_element(m->w_zero_point, k, column));
        for (int64_t row = 0; row < row_count; row++) {
            int a = (int)(tensor_get(m->a, row * k_size + k) -
                          get_broadcast_element(m->a_zero_point, row, k));
            for (int64_t column = 0; column < column_count; column++)
                sums[row * column_count + column] += (uint32_t)(a * weights[column]);
        }
    }
    return y;
}

static kiln_var add_activations(kiln_program *p, const struct product *m) {
    kiln_dims shape = KILN_SHAPE(kiln_symbol(p, "rows"), m->a.shape.at[1]);
    kiln_var a = kiln_input(p, "a", m->a.dtype, shape);
    return add_centered(p, a, add_tensor_constant(p, m->a_zero_point));
}

static kiln_var add_weights(kiln_program *p, const struct product *m) {
    return add_centered(p, add_tensor_constant(p, m->w), add_tensor_constant(p, m->w_zero_point));
}

static kiln_program *build_product(const struct product *m) {
    kiln_program *p = create_test_program();
    kiln_var a = add_activations(p, m);
    add_output(p, kiln_matmul(p, a, add_weights(p, m), false, false, 1));
    return p;
}

static void expect_exact_product(struct product m) {
    expect_exact_output(build_product(&m), &m.a, compute_product(&m), "int8");
}

Test(integer_matmul, extreme_weights_and_activations) {
    enable_avx_vnni();
    for (int row_count = 1; row_count <= 6; row_count += 5)
        for (int a = 0; a < BYTE_PATTERN_COUNT; a++)
            for (int w = 0; w < BYTE_PATTERN_COUNT; w++)
                expect_exact_product(make_product(make_bytes(KILN_U8, KILN_SHAPE(row_count, 64), a),
                                                  make_bytes(KILN_I8, KILN_SHAPE(64, 40), w)));
}

/// Returns weights that are 0, except that one 16-bit sum of `column` has `term_count` terms from
/// `first_k` on, which add up to `total`.
static kiln_tensor make_limit_weights(int column, int first_k, int term_count, int total) {
    kiln_tensor w = tensor_zeros(KILN_I8, KILN_SHAPE(64, 40));
    for (int i = 0; i < term_count; i++) {
        int weight = total / (term_count - i);
        tensor_set(w, (first_k + i / 2 * 4 + i % 2) * 40 + column, weight);
        total -= weight;
    }
    return w;
}

// 127 * 258 is the largest such product that fits i16. Activations of 254 have a low part of 127.
Test(integer_matmul, sums_at_the_limit_of_16_bits) {
    static const int totals[] = {258, 259, -258, -259};
    static const struct {
        int column, first_k, term_count;
    } sums[] = {{0, 0, 8}, {39, 50, 8}, {7, 16, 4}, {24, 26, 4}, {33, 36, 4}};
    kiln_tensor a = TENSOR(KILN_U8, KILN_SHAPE(4, 64), 254);
    for (int i = 0; i < COUNT_OF(totals); i++)
        for (int j = 0; j < COUNT_OF(sums); j++)
            expect_exact_product(
                make_product(a, make_limit_weights(sums[j].column, sums[j].first_k,
                                                   sums[j].term_count, totals[i])));
}

/// Returns rows of `background`, in which `count` words, `word_stride` apart, are `word`.
static kiln_tensor make_outliers(int background, uint32_t word, int count, int word_stride) {
    enum { ROW_COUNT = 12, WORD_COUNT = ROW_COUNT * 16 };
    kiln_tensor a = TENSOR(KILN_U8, KILN_SHAPE(ROW_COUNT, 64), background);
    for (int i = 0; i < count; i++)
        ((uint32_t *)a.data)[WORD_COUNT - 1 - i * word_stride % WORD_COUNT] = word;
    return a;
}

// The list holds fewer than 8 of these 192 words for 40 columns, and 24 for 200 columns. It is also
// abandoned early if the first rows have more than their share.
Test(integer_matmul, outlier_counts_around_the_limit_of_the_list) {
    static const struct {
        int background;
        uint32_t word;
    } cases[] = {{0, 0xffffffff}, {255 - 1, 0}, {128, 0xff0000ff}};
    static const int counts[] = {1, 7, 8, 9, 23, 24, 25, 40}, word_strides[] = {1, 7, 191};
    for (int column_count = 40; column_count <= 200; column_count += 160) {
        kiln_tensor w = make_bytes(KILN_I8, KILN_SHAPE(64, column_count), UNIFORM);
        for (int k = 0; k < 64; k++)
            for (int column = 0; column < 3; column++)
                tensor_set(w, k * column_count + column,
                           column == 0 || (column == 1 && k % 2) ? -128 : 127);
        for (int i = 0; i < COUNT_OF(cases); i++)
            for (int j = 0; j < COUNT_OF(counts); j++)
                expect_exact_product(
                    make_product(make_outliers(cases[i].background, cases[i].word, counts[j],
                                               word_strides[(i + j) % 3]),
                                 w));
    }
}

Test(integer_matmul, odd_and_empty_sizes) {
    static const int sizes[][2] = {{1, 1}, {3, 35}, {17, 7}, {83, 67}, {0, 5}, {5, 0}};
    static const int row_counts[] = {0, 1, 2, 9};
    enable_avx_vnni();
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        for (int j = 0; j < COUNT_OF(row_counts); j++) {
            struct product m = make_random_product(row_counts[j], sizes[i][0], sizes[i][1]);
            m.a_zero_point = TENSOR(KILN_U8, KILN_SCALAR, 131);
            bool is_trivial = sizes[i][0] * sizes[i][1] <= 1;
            expect_exact_output(build_product(&m), &m.a, compute_product(&m),
                                is_trivial ? NULL : "int8");
        }
    }
}

static struct product make_offset_product(kiln_dtype a_dtype, kiln_dims a_zero_point_shape,
                                          kiln_dtype w_dtype, kiln_dims w_zero_point_shape) {
    struct product m = {make_bytes(a_dtype, KILN_SHAPE(5, 37), UNIFORM)};
    m.a_zero_point = make_bytes(a_dtype, a_zero_point_shape, UNIFORM);
    m.w = make_bytes(w_dtype, KILN_SHAPE(37, 35), UNIFORM);
    m.w_zero_point = make_bytes(w_dtype, w_zero_point_shape, UNIFORM);
    return m;
}

Test(integer_matmul, signedness_and_constant_zero_points) {
    enable_avx_vnni();
    for (int i = 0; i < 4; i++)
        expect_exact_product(make_offset_product(i & 1 ? KILN_I8 : KILN_U8, KILN_SCALAR,
                                                 i & 2 ? KILN_U8 : KILN_I8,
                                                 i % 3 ? KILN_SHAPE(1, 35) : KILN_SCALAR));
}

Test(integer_matmul, run_time_zero_points_of_activations) {
    for (int is_vector = 0; is_vector < 2; is_vector++) {
        struct product m = make_offset_product(
            is_vector ? KILN_I8 : KILN_U8, is_vector ? KILN_SHAPE(5, 1) : KILN_SCALAR,
            is_vector ? KILN_U8 : KILN_I8, is_vector ? KILN_SHAPE(1, 35) : KILN_SCALAR);
        kiln_program *p = create_test_program();
        kiln_var a = add_input_like(p, m.a);
        a = add_centered(p, a, add_input_like(p, m.a_zero_point));
        add_output(p, kiln_matmul(p, a, add_weights(p, &m), false, false, 1));
        expect_exact_output(p, TENSORS(m.a, m.a_zero_point), compute_product(&m), "int8");
    }
}

Test(integer_matmul, run_time_zero_point_of_weights) {
    struct product m = make_offset_product(KILN_U8, KILN_SCALAR, KILN_I8, KILN_SHAPE(1, 35));
    kiln_program *p = create_test_program();
    kiln_var a = add_activations(p, &m);
    kiln_var w = add_centered(p, add_tensor_constant(p, m.w), add_input_like(p, m.w_zero_point));
    add_output(p, kiln_matmul(p, a, w, false, false, 1));
    expect_exact_output(p, TENSORS(m.a, m.w_zero_point), compute_product(&m), NULL);
}

Test(integer_matmul, zero_points_that_vary_within_a_sum) {
    for (int i = 0; i < 2; i++) {
        struct product m = make_offset_product(KILN_U8, i ? KILN_SHAPE(1, 37) : KILN_SCALAR,
                                               KILN_I8, i ? KILN_SCALAR : KILN_SHAPE(37, 1));
        kiln_program *p = build_product(&m);
        cr_expect_eq(count_method(p, NULL, "int8"), 0);
        expect_exact_output(p, &m.a, compute_product(&m), NULL);
    }
}

Test(integer_matmul, transposed_operands) {
    struct product m = make_offset_product(KILN_U8, KILN_SCALAR, KILN_I8, KILN_SCALAR);
    kiln_tensor expected = compute_product(&m);
    m.a = transpose_matrix(m.a);
    m.w = transpose_matrix(m.w);
    kiln_program *p = create_test_program();
    kiln_var a = add_activations(p, &m);
    add_output(p, kiln_matmul(p, a, add_weights(p, &m), true, true, 1));
    expect_exact_output(p, &m.a, expected, "int8");
}

Test(integer_matmul, long_sums_wrap) {
    enum { K_SIZE = 70000 };
    for (int row_count = 1; row_count <= 3; row_count += 2)
        expect_exact_product(
            make_product(make_bytes(KILN_U8, KILN_SHAPE(row_count, K_SIZE), ALL_HIGHEST),
                         make_bytes(KILN_I8, KILN_SHAPE(K_SIZE, 2), ALL_LOWEST)));
}

Test(integer_matmul, any_thread_count) {
    struct product m = make_random_product(257, 200, 131);
    for (int i = 100 * 200; i < 130 * 200; i++) // Some tasks have too many outliers to list.
        tensor_set(m.a, i, random_below(256));
    kiln_program *p = build_product(&m);
    kiln_tensor expected = compute_product(&m);
    for (int i = 0; get_test_target(i); i++)
        for (int thread_count = 1; thread_count <= 7; thread_count += 3)
            expect_exact_run(p, &(kiln_options){thread_count, get_test_target(i)}, &m.a, expected);
}

static void expect_product_after_replacement(kiln_executable *executable, kiln_context *context,
                                             const struct product *m) {
    cr_assert(!kiln_set_parameter(executable, "w", &m->w) &&
                  !kiln_set_parameter(executable, "zero_point", &m->w_zero_point) &&
                  !kiln_bind_input(context, "a", &m->a) && !kiln_run(context),
              "%s", kiln_last_error());
    const char *difference =
        tensor_find_difference(copy_context_output(context, "y0"), compute_product(m), 0);
    cr_expect_null(difference, "%s", difference);
}

// The first weights are zeros, whose overflow plans and column sums are wrong for the later ones.
Test(integer_matmul, parameters_replaced_between_runs) {
    struct product m = make_random_product(6, 64, 40);
    m.a_zero_point = TENSOR(KILN_U8, KILN_SCALAR, 9);
    kiln_program *p = create_test_program();
    kiln_var a = add_activations(p, &m);
    kiln_var w = kiln_parameter(p, "w", KILN_I8, m.w.shape, tensor_zeros(KILN_I8, m.w.shape).data);
    w = add_centered(p, w,
                     kiln_parameter(p, "zero_point", KILN_I8, KILN_SCALAR, m.w_zero_point.data));
    add_output(p, kiln_matmul(p, a, w, false, false, 1));
    cr_expect_eq(count_method(p, NULL, "int8"), 1);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    for (int pattern = BYTE_PATTERN_COUNT - 1; pattern >= 0; pattern--) {
        m.w = make_bytes(KILN_I8, m.w.shape, pattern);
        m.w_zero_point = make_bytes(KILN_I8, KILN_SCALAR, pattern);
        expect_product_after_replacement(executable, context, &m);
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}
