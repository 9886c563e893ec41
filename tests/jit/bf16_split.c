// Contractions split into bf16 terms, against the evaluator and against sums in double precision.
#include "target/host.h"
#include "tests/support/amx.h"
#include "tests/support/run.h"

#include <float.h>
#include <string.h>

static const char *const bf16_targets[] = {"avx512bf16", "amx"};

static void require_amx(void) {
    if (!enable_amx())
        cr_skip_test("the host cannot run AMX kernels");
}

TestSuite(bf16_split, .init = require_amx);

static bool uses_bf16_split(const kiln_program *p, const kiln_options *options) {
    char *dump = kiln_dump(p, options, "pieces");
    cr_assert(dump, "%s", kiln_last_error());
    bool found = strstr(dump, " by bf16");
    kiln_free(dump);
    return found;
}

static kiln_tensor run_with_bf16_split(const kiln_program *p, kiln_options options,
                                       const kiln_tensor *inputs) {
    cr_assert(uses_bf16_split(p, &options), "no bf16 split in\n%s", kiln_program_print(p));
    return run_program(p, &options, inputs)[0];
}

static kiln_program *build_matmul(kiln_tensor x, kiln_tensor w) {
    kiln_program *p = create_test_program();
    add_output(p, kiln_matmul(p, add_input_like(p, x), add_tensor_constant(p, w), false, false, 1));
    return p;
}

/// Returns one element of x times w. Stores the sum of its products' magnitudes in `magnitude`.
static double compute_exact_sum(kiln_tensor x, kiln_tensor w, int64_t element, double *magnitude) {
    int64_t k_size = w.shape.at[0], columns = w.shape.at[1];
    double sum = *magnitude = 0;
    for (int64_t k = 0; k < k_size; k++) {
        double term = tensor_get(x, element / columns * k_size + k) *
                      tensor_get(w, k * columns + element % columns);
        sum += term;
        *magnitude += fabs(term);
    }
    return sum;
}

static double compute_relative_rms_error(kiln_tensor y, kiln_tensor x, kiln_tensor w) {
    double squared_errors = 0, squared_values = 0, unused = 0;
    for (int64_t i = 0; i < tensor_count_elements(y); i++) {
        double exact = compute_exact_sum(x, w, i, &unused);
        squared_errors += pow(tensor_get(y, i) - exact, 2);
        squared_values += exact * exact;
    }
    return sqrt(squared_errors / squared_values);
}

Test(bf16_split, error_is_within_bound_of_each_precision) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(109, 1101)),
                w = tensor_random(KILN_F32, KILN_SHAPE(1101, 187));
    kiln_program *p = build_matmul(x, w);
    double f32_result = compute_relative_rms_error(
        run_program(p, &(kiln_options){.target = "avx512"}, &x)[0], x, w);
    cr_expect_leq(compute_relative_rms_error(run_with_bf16_split(p, (kiln_options){0}, &x), x, w),
                  f32_result);
    cr_expect_lt(
        compute_relative_rms_error(
            run_with_bf16_split(p, (kiln_options){.precision = KILN_PRECISION_BF16X3}, &x), x, w),
        0x1p-17);
    for (int target_index = 0; target_index < 2; target_index++) {
        kiln_options options = {.target = bf16_targets[target_index],
                                .precision = KILN_PRECISION_BF16};
        cr_expect_lt(compute_relative_rms_error(run_with_bf16_split(p, options, &x), x, w), 0x1p-8);
    }
}

/// The tolerance is relative to each element's own products, so a large neighbour hides no error.
static void expect_float_sums(kiln_tensor x, kiln_tensor w, kiln_precision precision,
                              double tolerance) {
    kiln_program *p = build_matmul(x, w);
    kiln_tensor y = run_with_bf16_split(p, (kiln_options){.precision = precision}, &x);
    kiln_tensor f32_result = run_program(p, &(kiln_options){.target = "avx512"}, &x)[0];
    for (int64_t i = 0; i < tensor_count_elements(y); i++) {
        double magnitude = 0, exact = compute_exact_sum(x, w, i, &magnitude),
               actual = tensor_get(y, i), f32_value = tensor_get(f32_result, i);
        bool is_correct = isfinite(f32_value)
                              ? fabs(actual - exact) <= tolerance * magnitude + FLT_MIN
                          : isnan(f32_value) ? isnan(actual)
                                             : actual == f32_value;
        cr_assert(is_correct, "element %d is %g; exactly %g, and by FMA %g", (int)i, actual, exact,
                  f32_value);
    }
}

enum { ROWS = 96, K_SIZE = 160, COLUMNS = 192 };

/// Puts extreme values in some rows of x, or columns of w, whose stride is `line_stride`.
static void add_extreme_values(kiln_tensor t, int64_t k_stride, int64_t line_stride) {
    static const double extremes[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -2e31, 1e20, 1e-37, 1e-42};
    static const double line_scales[] = {1e30, 1e-30, 3e-36, 1e-39, 0};
    int64_t line = 0;
    for (size_t i = 0; i < sizeof extremes / sizeof *extremes; i++, line += 3)
        tensor_set(t, line * line_stride + (int64_t)(17 * i + 5) * k_stride, extremes[i]);
    for (size_t i = 0; i < sizeof line_scales / sizeof *line_scales; i++, line += 7)
        for (int64_t k = 0; k < K_SIZE; k++)
            tensor_set(t, line * line_stride + k * k_stride,
                       line_scales[i] * tensor_get(t, line * line_stride + k * k_stride));
    tensor_set(t, line * line_stride, INFINITY);
    tensor_set(t, line * line_stride + 99 * k_stride, -INFINITY);
}

Test(bf16_split, extreme_activations_and_weights_match_f32) {
    for (int operand_mask = 1; operand_mask <= 3; operand_mask++) {
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(ROWS, K_SIZE)),
                    w = tensor_random(KILN_F32, KILN_SHAPE(K_SIZE, COLUMNS));
        if (operand_mask & 1)
            add_extreme_values(x, 1, K_SIZE);
        if (operand_mask & 2)
            add_extreme_values(w, COLUMNS, 1);
        expect_float_sums(x, w, KILN_PRECISION_F32, 1e-6);
        if (operand_mask == 1)
            expect_float_sums(x, w, KILN_PRECISION_BF16X3, 1e-4);
    }
}

Test(bf16_split, an_identity_keeps_every_bit_and_equal_terms_cancel) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(ROWS, COLUMNS)),
                w = tensor_zeros(KILN_F32, KILN_SHAPE(COLUMNS, COLUMNS));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        tensor_set(x, i, ldexp(tensor_get(x, i), i % 140 - 110));
    for (int i = 0; i < COLUMNS; i++)
        tensor_set(w, i * COLUMNS + i, 1);
    cr_expect_null(tensor_find_difference(
        run_with_bf16_split(build_matmul(x, w), (kiln_options){0}, &x), x, 0));

    x = tensor_random(KILN_F32, x.shape);
    w = tensor_random(KILN_F32, w.shape);
    for (int i = 0; i < ROWS * COLUMNS; i += 2)
        tensor_set(x, i + 1, -tensor_get(x, i) * (1 + 0x1p-20));
    for (int i = 0; i < COLUMNS * COLUMNS; i++)
        tensor_set(w, i, tensor_get(w, i / COLUMNS / 2 * 2 * COLUMNS + i % COLUMNS));
    expect_float_sums(x, w, KILN_PRECISION_F32, 5e-8);
}

static kiln_program *build_conv_layer(kiln_tensor x, kiln_dims filter, int stride,
                                      bool long_epilogue) {
    kiln_program *p = create_test_program();
    kiln_var input = kiln_input(
        p, "x", KILN_F32,
        KILN_SHAPE(kiln_symbol(p, "n"), x.shape.at[1], kiln_symbol(p, "h"), x.shape.at[3]));
    kiln_conv_options options = {KILN_DIMS(stride, stride),
                                 KILN_DIMS(filter.at[2] / 2, filter.at[3] / 2)};
    kiln_var y = kiln_conv2d(p, input, add_random_weights(p, filter), &options);
    y = kiln_add(p, y, add_random_weights(p, KILN_SHAPE(filter.at[0], 1, 1)));
    add_output(p, long_epilogue ? kiln_add(p, y, kiln_gelu(p, y, false)) : kiln_relu(p, y));
    return p;
}

Test(bf16_split, convolutions_with_groups_strides_and_epilogues) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 118, 7, 15));
    const kiln_program *programs[] = {build_conv_layer(x, KILN_SHAPE(155, 118, 3, 3), 2, false),
                                      build_conv_layer(x, KILN_SHAPE(2 * 157, 59, 1, 2), 1, true)};
    for (int i = 0; i < 2; i++) {
        kiln_tensor expected = evaluate_program(programs[i], &x)[0];
        cr_expect_null(tensor_find_difference(
            run_with_bf16_split(programs[i], (kiln_options){0}, &x), expected, 2e-6));
        for (int target_index = 0; target_index < 2; target_index++) {
            kiln_options options = {.target = bf16_targets[target_index],
                                    .precision = KILN_PRECISION_BF16};
            cr_expect_null(tensor_find_difference(run_with_bf16_split(programs[i], options, &x),
                                                  expected, 5e-3));
        }
    }
}

Test(bf16_split, is_not_selected_if_slower_or_amx_is_denied) {
    kiln_tensor w = tensor_random(KILN_F32, KILN_SHAPE(256, 256));
    kiln_program *p = build_matmul(tensor_zeros(KILN_F32, KILN_SHAPE(256, 256)), w);
    cr_expect(uses_bf16_split(p, NULL));
    cr_expect(!uses_bf16_split(build_matmul(tensor_zeros(KILN_F32, KILN_SHAPE(1, 256)), w), NULL));
    cr_expect(!uses_bf16_split(
        p, &(kiln_options){.target = "avx512bf16", .precision = KILN_PRECISION_BF16X3}));
    cr_expect(
        !uses_bf16_split(p, &(kiln_options){.target = "avx2", .precision = KILN_PRECISION_BF16}));
    deny_amx_requests();
    for (kiln_precision precision = KILN_PRECISION_F32; precision <= KILN_PRECISION_BF16;
         precision++) {
        kiln_executable *executable = kiln_compile(p, &(kiln_options){.precision = precision});
        cr_expect_str_eq(kiln_executable_describe(executable).target, "avx512bf16");
        kiln_executable_destroy(executable);
    }
    EXPECT_FAILURE(!kiln_compile(p, &(kiln_options){.precision = 4}), "precision is 4");
}
