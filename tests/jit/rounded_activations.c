// Products that round f32 activations to 8 bits: quantized_matmul, and the int8 precision.
// The 4-bit matrices have over 8192 elements, as constant folding widens smaller ones.
#include "tests/support/narrow_matrices.h"
#include "tests/support/system.h"
#include "tests/support/vnni.h"

#include <float.h>

enum { GROUP_LENGTH = 32 };

/// A program of one product, with the options under which it rounds.
struct product {
    kiln_program *p;
    kiln_tensor w;
    kiln_options options;
    const char *method;
};

static kiln_var add_rows(kiln_program *p, int k_size) {
    return kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), k_size));
}

static struct product build_int4_product(struct narrow_format format, int k_size,
                                         int column_count) {
    struct narrow_matrix w = make_narrow_matrix(format, k_size, column_count);
    kiln_program *p = create_test_program();
    kiln_var x = add_rows(p, k_size);
    add_output(p,
               kiln_quantized_matmul(p, x, add_narrow_matrix(p, &w), false, format.is_transposed));
    return (struct product){p, w.decoded, .method = "int4"};
}

static struct product build_int8_product(kiln_tensor w) {
    kiln_program *p = create_test_program();
    kiln_var x = add_rows(p, (int)w.shape.at[0]);
    add_output(p, kiln_matmul(p, x, add_tensor_constant(p, w), false, false, 1));
    return (struct product){p, w, {.precision = KILN_PRECISION_INT8}, "int8"};
}

/// Returns the product that `index` selects, of the two kinds.
static struct product build_product(int index, int k_size, int column_count) {
    return index ? build_int8_product(tensor_random(KILN_F32, KILN_SHAPE(k_size, column_count)))
                 : build_int4_product(
                       (struct narrow_format){KILN_U8, 32, VARYING_ZERO_POINT, true, true}, k_size,
                       column_count);
}

static kiln_tensor run_product(const struct product *m, const char *target, int thread_count,
                               kiln_tensor x) {
    kiln_options options = {thread_count, target, .precision = m->options.precision};
    cr_assert_eq(count_method(m->p, &options, m->method), 1, "%s",
                 kiln_dump(m->p, &options, "fusion"));
    return run_program(m->p, &options, &x)[0];
}

// ---- Error bounds

/// The smallest interval that holds some values and 0.
struct range {
    double low, high;
};

static struct range find_range(const float *values, int64_t count, int64_t stride) {
    struct range range = {0};
    for (int64_t i = 0; i < count; i++)
        range = (struct range){fmin(range.low, values[i * stride]),
                               fmax(range.high, values[i * stride])};
    return range;
}

static double get_symmetric_error(struct range range) {
    return fmax(-range.low, range.high) / INT8_MAX / 2;
}

/// Bounds the error of an output, if each rounded factor is within half a step of its value.
static double compute_error_bound(const struct product *m, const float *row, int64_t column) {
    int64_t k_size = m->w.shape.at[0], stride = m->w.shape.at[1];
    const float *w = (const float *)m->w.data + column;
    bool is_int8 = m->options.precision == KILN_PRECISION_INT8;
    struct range range = find_range(row, k_size, 1);
    double x_error = (range.high - range.low) / UINT8_MAX / 2, bound = 0;
    double w_error = is_int8 ? get_symmetric_error(find_range(w, k_size, stride)) : 0;
    for (int64_t k = 0; k < k_size; k++) {
        if (!is_int8 && k % GROUP_LENGTH == 0)
            x_error = get_symmetric_error(find_range(row + k, GROUP_LENGTH, 1));
        bound += x_error * (fabsf(w[k * stride]) + w_error) + fabsf(row[k]) * w_error;
    }
    return bound;
}

/// Where the exact result is not finite, the rounded one must not be finite either.
static void expect_bounded_error(const struct product *m, kiln_tensor x) {
    kiln_tensor exact = multiply_matrices(x, m->w);
    int64_t k_size = m->w.shape.at[0], column_count = m->w.shape.at[1];
    for (int t = 0; get_test_target(t); t++) {
        kiln_tensor y = run_product(m, get_test_target(t), 0, x);
        for (int64_t i = 0; i < tensor_count_elements(exact); i++) {
            double expected = tensor_get(exact, i), actual = tensor_get(y, i);
            double bound = compute_error_bound(m, (const float *)x.data + i / column_count * k_size,
                                               i % column_count);
            if (isnan(expected)   ? !isnan(actual)
                : isinf(expected) ? isfinite(actual)
                                  : !(fabs(actual - expected) <= bound))
                cr_assert_fail("%s on %s: element %d is %g, but expected %g within %g", m->method,
                               get_test_target(t), (int)i, actual, expected, bound);
        }
    }
}

/// Returns random rows whose magnitudes differ widely. Row 1 is zeros, 2 positive and 3 negative.
static kiln_tensor make_activations(int64_t row_count, int64_t k_size) {
    static const double row_scales[] = {1, 0, 3, -3, 1e25, 1e-25};
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(row_count, k_size));
    for (int64_t i = 0; i < row_count * k_size; i++) {
        int64_t row = i / k_size % COUNT_OF(row_scales);
        tensor_set(x, i, row_scales[row] * (tensor_get(x, i) + (row == 2 || row == 3 ? 2 : 0)));
    }
    return x;
}

Test(rounded_activations, int4_error_is_within_half_a_step) {
    static const struct narrow_format formats[] = {
        {KILN_U8, 32, VARYING_ZERO_POINT, true, true},
        {KILN_I8, 64, UNIFORM_ZERO_POINT, true},
        {KILN_I8, PER_COLUMN, VARYING_ZERO_POINT, true, true}};
    enable_avx_vnni();
    for (int i = 0; i < COUNT_OF(formats); i++) {
        int k_size = i == 2 ? 2752 : 224;
        struct product m = build_int4_product(formats[i], k_size, i == 2 ? 3 : 38);
        for (int row_count = 0; row_count <= 6; row_count += row_count ? 5 : 1)
            expect_bounded_error(&m, make_activations(row_count, k_size));
    }
}

// Integers in [-127, 127] survive rounding if each group has a magnitude of 127.
Test(rounded_activations, int4_sums_of_extreme_values_are_exact) {
    enable_avx_vnni();
    struct narrow_matrix w =
        make_narrow_matrix((struct narrow_format){KILN_U8, 32, NO_ZERO_POINT, true, true}, 96, 90);
    for (int64_t k = 0; k < 96; k++) {
        tensor_set(w.values, k * 90, 15);
        tensor_set(w.decoded, k * 90, 15 * get_broadcast_element(w.scales, k / 32, 0));
    }
    kiln_tensor x = make_bytes(KILN_I8, KILN_SHAPE(4, 96), NARROW),
                rows = tensor_zeros(KILN_F32, x.shape);
    for (int i = 0; i < 4 * 96; i++)
        tensor_set(rows, i,
                   i < 96                                          ? 127
                   : i < 2 * 96 || i % 33 == i / 96 || i % 32 == 5 ? -127
                                                                   : tensor_get(x, i));
    kiln_program *p = create_test_program();
    kiln_var input = add_rows(p, 96);
    add_output(p, kiln_quantized_matmul(p, input, add_narrow_matrix(p, &w), false, true));
    expect_exact_output(p, &rows, multiply_matrices(rows, w.decoded), "int4");
}

Test(rounded_activations, int8_error_is_within_half_a_step) {
    enable_avx_vnni();
    struct product m = build_int8_product(transpose_matrix(make_activations(67, 70)));
    for (int row_count = 0; row_count <= 4; row_count += row_count ? 3 : 1)
        expect_bounded_error(&m, make_activations(row_count, 70));
    m = build_product(1, 70, 67);
    expect_bounded_error(&m, make_activations(6, 70));
}

Test(rounded_activations, nan_and_infinity_reach_only_their_rows) {
    static const double values[] = {NAN, -NAN, INFINITY, -INFINITY};
    for (int kind = 0; kind < 2; kind++) {
        struct product m = build_product(kind, 96, 90);
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(9, 96));
        for (int i = 0; i < COUNT_OF(values); i++)
            tensor_set(x, 2 * i * 96 + 31 * i, values[i]);
        expect_bounded_error(&m, x);
        x.shape.at[0] = 1;
        expect_bounded_error(&m, x);
    }
}

Test(rounded_activations, nan_and_infinite_weights_reach_only_their_columns) {
    kiln_tensor w = tensor_random(KILN_F32, KILN_SHAPE(96, 67));
    tensor_set(w, 5, NAN);
    tensor_set(w, 95 * 67 + 66, -INFINITY);
    struct product m = build_int8_product(w);
    expect_bounded_error(&m, tensor_random(KILN_F32, KILN_SHAPE(3, 96)));
}

Test(rounded_activations, range_of_a_row_may_exceed_f32) {
    for (int kind = 0; kind < 2; kind++) {
        struct narrow_format format = {KILN_I8, PER_TENSOR, NO_ZERO_POINT, true, true};
        struct product m = kind ? build_int8_product(F32(KILN_SHAPE(96, 67), 0x1p-10, -0x1p-11))
                                : build_int4_product(format, 96, 90);
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 96));
        tensor_set(x, 0, kind ? FLT_MAX : FLT_MAX / 4);
        tensor_set(x, 1, kind ? -FLT_MAX : -FLT_MAX / 4);
        expect_bounded_error(&m, x);
    }
}

// ---- Reproducibility

static void expect_same_bits(kiln_tensor actual, kiln_tensor expected) {
    const char *difference = tensor_find_difference(actual, expected, 0);
    cr_expect_null(difference, "%s", difference);
}

Test(rounded_activations, same_bits_on_any_thread_count) {
    for (int kind = 0; kind < 2; kind++) {
        struct product m = build_product(kind, 384, 300);
        for (int row_count = 1; row_count <= 129; row_count += 128) {
            kiln_tensor x = make_activations(row_count, 384),
                        expected = run_product(&m, NULL, 1, x);
            for (int thread_count = 2; thread_count <= 7; thread_count += 5)
                expect_same_bits(run_product(&m, NULL, thread_count, x), expected);
        }
    }
}

Test(rounded_activations, int4_with_transposed_and_batched_rows) {
    struct narrow_matrix w =
        make_narrow_matrix((struct narrow_format){KILN_I8, 32, VARYING_ZERO_POINT, true}, 96, 90);
    kiln_tensor x = make_activations(6, 96), columns = transpose_matrix(x);
    kiln_program *plain = create_test_program(), *p = create_test_program();
    kiln_var rows = add_input_like(plain, x);
    add_output(plain,
               kiln_quantized_matmul(plain, rows, add_narrow_matrix(plain, &w), false, false));
    rows = kiln_transpose(p, kiln_reshape(p, add_input_like(p, columns), KILN_SHAPE(96, 2, 3)),
                          KILN_DIMS(1, 0, 2));
    add_output(
        p, kiln_reshape(p, kiln_quantized_matmul(p, rows, add_narrow_matrix(p, &w), true, false),
                        KILN_SHAPE(6, 90)));
    cr_expect_eq(count_method(p, NULL, "int4"), 1);
    expect_exact_run(p, &(kiln_options){0}, &columns, run_program(plain, NULL, &x)[0]);
}

Test(rounded_activations, int8_pointwise_convolution_with_an_f16_parameter_equals_a_matmul) {
    struct narrow_matrix w = make_narrow_matrix((struct narrow_format){KILN_F16}, 70, 67);
    struct product m = build_int8_product(w.decoded);
    kiln_tensor x = make_activations(12, 70), image = transpose_matrix(x);
    image.shape = KILN_SHAPE(1, 70, 3, 4);
    kiln_program *p = create_test_program();
    kiln_var filter = kiln_parameter(p, "filter", KILN_F16, KILN_SHAPE(67, 70, 1, 1),
                                     transpose_matrix(w.values).data);
    kiln_var y = kiln_conv2d(p, add_input_like(p, image), kiln_cast(p, filter, KILN_F32), NULL);
    add_output(p, kiln_reshape(p, y, KILN_SHAPE(67, 12)));
    cr_expect_eq(count_method(p, &m.options, "int8"), 1);
    expect_exact_run(p, &m.options, &image, transpose_matrix(run_product(&m, NULL, 0, x)));
}

static void expect_loaded_output(const char *path, const kiln_options *options, kiln_tensor x,
                                 kiln_tensor expected) {
    kiln_program *p = kiln_load(path);
    cr_assert(p, "%s", kiln_last_error());
    expect_same_bits(run_program(p, options, &x)[0], expected);
    kiln_program_destroy(p);
}

// A bundle stores its precision, and a saved program does not.
Test(rounded_activations, saved_programs_and_bundles_give_the_same_bits) {
    const char *directory = create_test_directory(), *target = get_test_target(0);
    const char *saved_path = test_format("%s/saved.json", directory),
               *bundle_path = test_format("%s/bundle.kiln", directory);
    for (int kind = 0; kind < 2; kind++) {
        struct product m = build_product(kind, 384, 300);
        kiln_tensor x = make_activations(5, 384), expected = run_product(&m, target, 0, x);
        cr_assert_eq(kiln_save(m.p, saved_path), KILN_OK, "%s", kiln_last_error());
        expect_loaded_output(saved_path, &m.options, x, expected);
        for (int is_packed = 0; is_packed < 2; is_packed++) {
            kiln_status status = (is_packed ? kiln_save_bundle : kiln_save_unpacked_bundle)(
                m.p, &m.options, target, bundle_path);
            cr_assert_eq(status, KILN_OK, "%s", kiln_last_error());
            expect_loaded_output(bundle_path, NULL, x, expected);
        }
    }
}

// ---- Where rounding does not apply

Test(rounded_activations, other_products_keep_f32_activations) {
    struct product products[] = {
        build_int4_product((struct narrow_format){KILN_U8, 16, NO_ZERO_POINT, true, true}, 64, 130),
        build_int4_product((struct narrow_format){KILN_U8, 32, NO_ZERO_POINT, true, true}, 40, 210),
        build_int4_product((struct narrow_format){KILN_I8, 32}, 64, 6),
        build_int8_product(tensor_random(KILN_F32, KILN_SHAPE(63, 64)))};
    for (int i = 0; i < COUNT_OF(products); i++) {
        const struct product *m = &products[i];
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, m->w.shape.at[0]));
        cr_expect_eq(count_method(m->p, &m->options, m->method), 0);
        const char *difference = tensor_find_difference(run_program(m->p, &m->options, &x)[0],
                                                        multiply_matrices(x, m->w), 1e-6);
        cr_expect_null(difference, "product %d: %s", i, difference);
    }
}

// Two layers of 8-bit factors give a relative RMS error near 1%.
Test(rounded_activations, int8_precision_rounds_only_the_products_of_a_network) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 64, 5, 3));
    kiln_program *p = create_test_program();
    kiln_var h = kiln_conv2d(p, kiln_primitive_tanh(p, add_input_like(p, x)),
                             add_random_weights(p, KILN_SHAPE(72, 64, 1, 1)), NULL);
    h = kiln_reduce_max(p, kiln_relu(p, h), KILN_DIMS(2, 3), false);
    h = kiln_matmul(p, h, add_random_weights(p, KILN_SHAPE(72, 80)), false, false, 1);
    add_output(p, kiln_matmul(p, h, add_random_weights(p, KILN_SHAPE(80, 9)), false, false, 1));
    kiln_options options = {.precision = KILN_PRECISION_INT8};
    cr_expect_eq(count_method(p, &options, "int8"), 2);
    kiln_tensor expected = evaluate_program(p, &x)[0], actual = run_program(p, &options, &x)[0];
    double error = 0, norm = 0;
    for (int64_t i = 0; i < tensor_count_elements(expected); i++) {
        error = hypot(error, tensor_get(actual, i) - tensor_get(expected, i));
        norm = hypot(norm, tensor_get(expected, i));
    }
    cr_expect_lt(error, 0.02 * norm);
}
