// Paired products on non-uniform rows and weights, against plain loops in double precision.
#include "tests/support/run.h"

#include "base/arena.h"
#include "target/host.h"

#include <string.h>

static const double max_error = 1e-5; // Relative to the sum of an output's products' magnitudes.
static const kiln_options paired = {.target = "zen3"},
                          unpaired = {.target = "zen3", .disable = "paired"};

enum { ROW_COUNT = 23, COLUMN_COUNT = 330 };

// The first is one k block, and the second is several, the last of which has a partial vector.
static const int k_sizes[] = {256, 789};

static void skip_without_target(void) {
    if (!(host_get_features() & FEATURE_AVX2))
        cr_skip_test("the host cannot run the target zen3");
}

TestSuite(paired, .init = skip_without_target);

/// `line` is a row of A or a column of B.
typedef double distribution(int line, int k, double normal);

#define DISTRIBUTION(name, expression)                                                             \
    static double name(int line, int k, double normal) {                                           \
        (void)line, (void)k, (void)normal;                                                         \
        return expression;                                                                         \
    }

DISTRIBUTION(draw_plain, normal)
DISTRIBUTION(draw_rectified, fmax(normal, 0))
DISTRIBUTION(draw_offset, 100 + normal)
DISTRIBUTION(draw_rising_features, pow(10, k % 8) * normal)
DISTRIBUTION(draw_falling_features, pow(10, -(k % 8)) * normal)
DISTRIBUTION(draw_uneven_lines, pow(10, 3 * (line % 11) - 15) * normal)
DISTRIBUTION(draw_extreme_lines, (line % 2 ? 1e20 : 1e-28) * normal)
DISTRIBUTION(draw_outliers, random_below(300) ? normal : 1e5 * normal)
DISTRIBUTION(draw_paired_outliers, k / 2 == 4 ? (1 + line % 40) * (3 + normal) : normal)
DISTRIBUTION(draw_heavy_tails, exp(line % 4 * draw_normal()) * normal)
DISTRIBUTION(draw_sparse, random_below(1 << line % 8) ? 0 : normal)
DISTRIBUTION(draw_one_hot, k == line % 256)
DISTRIBUTION(draw_block_diagonal, k / 64 % 4 == line % 4 ? normal : 0)
DISTRIBUTION(draw_half_pruned, random_below(2) ? 0 : normal)
DISTRIBUTION(draw_unused_features, k % 5 ? normal : 0)
DISTRIBUTION(draw_huge_unused_features, k % 5 ? normal : 1e9 * normal)
DISTRIBUTION(draw_zero_lines, line % 3 ? normal : 0)
DISTRIBUTION(draw_one_pruned_line, line == 7 && k < 40 ? 0 : normal)
DISTRIBUTION(draw_only_pruned_features, k < 40 ? normal : line % 2 * 1e-3 * normal)
DISTRIBUTION(draw_small_integers, rint(4 * normal))

/// Returns [line_count, k_size].
static kiln_tensor draw_matrix(distribution *draw, int line_count, int k_size) {
    kiln_tensor tensor = tensor_zeros(KILN_F32, KILN_SHAPE(line_count, k_size));
    for (int i = 0; i < line_count * k_size; i++)
        ((float *)tensor.data)[i] = (float)draw(i / k_size, i % k_size, draw_normal());
    return tensor;
}

/// The weights are a parameter, so that only the packed statistics can depend on their values.
static kiln_program *build_product(kiln_tensor w) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), w.shape.at[1]));
    add_output(p,
               kiln_matmul(p, x, kiln_parameter(p, "w", w.dtype, w.shape, w.data), false, true, 1));
    return p;
}

static kiln_tensor multiply(kiln_tensor x, kiln_tensor w, const kiln_options *options) {
    return run_program(build_product(w), options, &x)[0];
}

/// Returns the largest error of `y`, relative to the sum of its products' magnitudes. A result that
/// is not finite must be of the expected kind.
static double measure_error(kiln_tensor x, kiln_tensor w, kiln_tensor y) {
    int64_t k_size = x.shape.at[1], column_count = w.shape.at[0];
    double max_seen_error = 0;
    for (int64_t i = 0; i < tensor_count_elements(y); i++) {
        double sum = 0, magnitude_sum = 0, actual = ((float *)y.data)[i];
        for (int64_t k = 0; k < k_size; k++) {
            double product = (double)((float *)x.data)[i / column_count * k_size + k] *
                             ((float *)w.data)[i % column_count * k_size + k];
            sum += product;
            magnitude_sum += fabs(product);
        }
        double error =
            actual == sum || (isnan(actual) && isnan(sum)) ? 0 : fabs(actual - sum) / magnitude_sum;
        max_seen_error = fmax(max_seen_error, isnan(error) ? INFINITY : error);
    }
    return max_seen_error;
}

static void expect_accurate(distribution *draw_x, distribution *draw_w, const char *label) {
    for (int i = 0; i < COUNT_OF(k_sizes); i++) {
        kiln_tensor x = draw_matrix(draw_x, ROW_COUNT, k_sizes[i]);
        kiln_tensor w = draw_matrix(draw_w, COLUMN_COUNT, k_sizes[i]);
        double error = measure_error(x, w, multiply(x, w, &paired));
        cr_expect_lt(error, max_error, "%s, k = %d: the error is %g", label, k_sizes[i], error);
    }
}

#define EXPECT_ACCURATE(draw_x, draw_w) expect_accurate(draw_x, draw_w, #draw_x " by " #draw_w)

Test(paired, uneven_rows_are_accurate) {
    EXPECT_ACCURATE(draw_rectified, draw_plain);
    EXPECT_ACCURATE(draw_offset, draw_plain);
    EXPECT_ACCURATE(draw_rising_features, draw_plain);
    EXPECT_ACCURATE(draw_uneven_lines, draw_plain);
    EXPECT_ACCURATE(draw_extreme_lines, draw_plain);
    EXPECT_ACCURATE(draw_outliers, draw_plain);
    EXPECT_ACCURATE(draw_paired_outliers, draw_plain);
    EXPECT_ACCURATE(draw_heavy_tails, draw_plain);
    EXPECT_ACCURATE(draw_sparse, draw_plain);
    EXPECT_ACCURATE(draw_one_hot, draw_plain);
    EXPECT_ACCURATE(draw_zero_lines, draw_plain);
}

Test(paired, uneven_weights_are_accurate) {
    EXPECT_ACCURATE(draw_plain, draw_offset);
    EXPECT_ACCURATE(draw_plain, draw_rising_features);
    EXPECT_ACCURATE(draw_falling_features, draw_rising_features);
    EXPECT_ACCURATE(draw_plain, draw_uneven_lines);
    EXPECT_ACCURATE(draw_plain, draw_extreme_lines);
    EXPECT_ACCURATE(draw_rectified, draw_outliers);
    EXPECT_ACCURATE(draw_rectified, draw_paired_outliers);
    EXPECT_ACCURATE(draw_heavy_tails, draw_heavy_tails);
    EXPECT_ACCURATE(draw_plain, draw_zero_lines);
}

Test(paired, sparse_weights_are_accurate) {
    EXPECT_ACCURATE(draw_heavy_tails, draw_one_hot);
    EXPECT_ACCURATE(draw_rectified, draw_one_hot);
    EXPECT_ACCURATE(draw_sparse, draw_half_pruned);
    EXPECT_ACCURATE(draw_block_diagonal, draw_block_diagonal);
    EXPECT_ACCURATE(draw_huge_unused_features, draw_unused_features);
    EXPECT_ACCURATE(draw_only_pruned_features, draw_one_pruned_line);
}

// Attention averages rows, which removes only the errors that differ between them. One output's
// error is about 5e-6.
Test(paired, errors_cancel_in_an_average_of_rows) {
    enum { AVERAGED_COUNT = 1024, K_SIZE = 256 };
    kiln_tensor x = draw_matrix(draw_plain, AVERAGED_COUNT, K_SIZE),
                w = draw_matrix(draw_plain, COLUMN_COUNT, K_SIZE);
    kiln_tensor y = multiply(x, w, &paired);
    double mean_row[K_SIZE] = {0}, square_sum = 0;
    for (int i = 0; i < AVERAGED_COUNT * K_SIZE; i++)
        mean_row[i % K_SIZE] += tensor_get(x, i) / AVERAGED_COUNT;
    for (int64_t column = 0; column < COLUMN_COUNT; column++) {
        double error = 0;
        for (int64_t row = 0; row < AVERAGED_COUNT; row++)
            error += tensor_get(y, row * COLUMN_COUNT + column) / AVERAGED_COUNT;
        for (int k = 0; k < K_SIZE; k++)
            error -= mean_row[k] * tensor_get(w, column * K_SIZE + k);
        square_sum += error * error;
    }
    cr_expect_lt(sqrt(square_sum / COLUMN_COUNT), 5e-7);
}

Test(paired, small_integers_are_exact) {
    kiln_tensor x = draw_matrix(draw_small_integers, ROW_COUNT, k_sizes[1]);
    kiln_tensor w = draw_matrix(draw_small_integers, COLUMN_COUNT, k_sizes[1]);
    cr_expect_eq(measure_error(x, w, multiply(x, w, &paired)), 0);
}

Test(paired, extreme_values_reach_only_their_own_outputs) {
    const float values[] = {INFINITY, -INFINITY, NAN, 1e36F};
    for (int i = 0; i < 2 * COUNT_OF(values); i++) {
        kiln_tensor x = draw_matrix(draw_plain, ROW_COUNT, k_sizes[0]);
        kiln_tensor w = draw_matrix(draw_zero_lines, COLUMN_COUNT, k_sizes[0]);
        ((float *)(i % 2 ? w : x).data)[5 * k_sizes[0] + i] = values[i / 2];
        cr_expect_lt(measure_error(x, w, multiply(x, w, &paired)), max_error, "case %d", i);
    }
}

// The direct tiles round as a plain GEMM does, so the bits show which rows are paired.
Test(paired, dense_rows_are_paired_and_sparse_rows_are_not) {
    kiln_tensor x = draw_matrix(draw_sparse, ROW_COUNT, k_sizes[0]);
    kiln_tensor w = draw_matrix(draw_plain, COLUMN_COUNT, k_sizes[0]);
    const float *y = multiply(x, w, &paired).data;
    const float *direct = multiply(x, w, &unpaired).data;
    for (ptrdiff_t row = 0; row < ROW_COUNT; row++) {
        int equal_count = 0;
        for (ptrdiff_t i = row * COLUMN_COUNT; i < (row + 1) * COLUMN_COUNT; i++)
            equal_count += y[i] == direct[i];
        if (row % 8 < 2)
            cr_expect_lt(equal_count, COLUMN_COUNT / 2, "row %td", row);
        if (row % 8 > 4)
            cr_expect_eq(equal_count, COLUMN_COUNT, "row %td", row);
    }
}

Test(paired, a_row_does_not_depend_on_other_rows_or_threads) {
    kiln_tensor x = draw_matrix(draw_sparse, 10 * ROW_COUNT, k_sizes[1]);
    kiln_tensor w = draw_matrix(draw_plain, COLUMN_COUNT, k_sizes[1]);
    kiln_tensor all = multiply(x, w, &(kiln_options){.target = "zen3", .threads = 3});
    for (int row_count = 1; row_count < 8; row_count += 3) {
        x.shape = KILN_SHAPE(row_count, k_sizes[1]);
        kiln_tensor first = multiply(x, w, &(kiln_options){.target = "zen3", .threads = 1});
        cr_expect_arr_eq(first.data, all.data, sizeof(float) * row_count * COLUMN_COUNT);
    }
}

Test(paired, convolutions_match_the_evaluator) {
    const struct {
        int input_count, window, stride, group_count;
    } layers[] = {{250, 1, 1, 1}, {256, 1, 2, 1}, {512, 1, 1, 2}, {43, 3, 2, 1}};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        int window = layers[i].window, stride = layers[i].stride,
            group_count = layers[i].group_count;
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, layers[i].input_count, 9, 7));
        kiln_program *p = create_test_program();
        kiln_var w =
            add_random_weights(p, KILN_SHAPE(COLUMN_COUNT * group_count,
                                             layers[i].input_count / group_count, window, window));
        add_output(p, kiln_relu(p, kiln_conv2d(p, add_input_like(p, x), w,
                                               &(kiln_conv_options){
                                                   .stride = KILN_DIMS(stride, stride),
                                                   .padding = KILN_DIMS(window / 2, window / 2),
                                                   .groups = group_count})));
        const char *difference = tensor_find_difference(run_program(p, &paired, &x)[0],
                                                        evaluate_program(p, &x)[0], 2e-6);
        cr_expect_null(difference, "layer %d: %s", i, difference);
        cr_expect_not_null(tensor_find_difference(run_program(p, &paired, &x)[0],
                                                  run_program(p, &unpaired, &x)[0], 0),
                           "layer %d is not paired", i);
    }
}
