// Winograd convolutions on non-uniform data and filters, against plain loops in double precision.
#include "tests/support/run.h"

#include <string.h>

static const double max_error = 1e-4; // Relative to the largest product in an output's own window.

enum { OUTPUT_COUNT = 24 };

struct layer {
    int input_count, side;
};

// The first takes tiles of 4, the second partial tiles and vectors, and the third tiles of 2.
static const struct layer layers[] = {{64, 24}, {21, 30}, {128, 6}};

/// An element of the input, or a weight, whose `y` and `x` are its tap and whose `side` is 3.
struct element {
    int output, input, y, x, side;
};

/// Returns the element's value, given a sample of N(0, 1).
typedef double distribution(struct element element, double normal);

static kiln_tensor draw_tensor(distribution *draw, int count, int input_count, int side) {
    kiln_tensor tensor = tensor_zeros(KILN_F32, KILN_SHAPE(count, input_count, side, side));
    for (int i = 0; i < tensor_count_elements(tensor); i++) {
        struct element element = {i / side / side / input_count, i / side / side % input_count,
                                  i / side % side, i % side, side};
        ((float *)tensor.data)[i] = (float)draw(element, draw_normal());
    }
    return tensor;
}

#define DISTRIBUTION(name, expression)                                                             \
    static double name(struct element element, double normal) {                                    \
        (void)element, (void)normal;                                                               \
        return expression;                                                                         \
    }

static bool is_in_right_half(struct element element) {
    return element.x > element.side / 2 + 1;
}

DISTRIBUTION(draw_plain, normal)
DISTRIBUTION(draw_huge_columns, is_in_right_half(element) ? 1e9 : normal)
DISTRIBUTION(draw_no_data_rows, element.y == element.side / 2 ? -9999 : normal)
DISTRIBUTION(draw_zero_region, is_in_right_half(element) ? normal : 0)
DISTRIBUTION(draw_underflowing_region, is_in_right_half(element) ? 1e-28 * normal : 0)
DISTRIBUTION(draw_steps, pow(4 + element.y, floor(element.x / 5.0)) * normal)
DISTRIBUTION(draw_outliers, random_below(2000) ? normal : 1e5 * normal)
DISTRIBUTION(draw_sparse, random_below(64) ? 0 : normal)
DISTRIBUTION(draw_checkerboard, (element.x + element.y) % 2 ? normal : 0)
DISTRIBUTION(draw_heavy_tails, exp(3 * draw_normal()) * normal)
DISTRIBUTION(draw_partly_zero_channels,
             element.input < 8 && !is_in_right_half(element) ? 0 : normal)
DISTRIBUTION(draw_masked_outliers,
             element.input < 4 ? 1e6 * normal : draw_no_data_rows(element, normal))
DISTRIBUTION(draw_no_data_channels, element.input < 2 ? -9999 : draw_no_data_rows(element, normal))
DISTRIBUTION(draw_one_hot, element.input == (7 * element.x + 11 * element.y) % 21)

DISTRIBUTION(draw_identity, element.input == element.output && element.y == 1 && element.x == 1)
DISTRIBUTION(draw_center_tap, element.y == 1 && element.x == 1 ? normal : 0)
DISTRIBUTION(draw_huge_tap,
             element.input == 5 && element.y + element.x == 0 ? 1e3 * normal : normal)
DISTRIBUTION(draw_grouped, (element.input < 8) == (element.output < 8) ? normal : 0)
DISTRIBUTION(draw_pruned, random_below(20) ? 0 : normal)
DISTRIBUTION(draw_half_pruned, random_below(2) ? 0 : normal)
DISTRIBUTION(draw_lightly_pruned, random_below(4) ? normal : 0)
DISTRIBUTION(draw_ignoring_two_channels, element.output == 3 && element.input < 2 ? 0 : normal)
DISTRIBUTION(draw_small_channels, element.input < 4 ? 1e-6 * normal : normal)

/// Returns the largest error of `actual`, in units of its window's largest product.
static double measure_error(struct layer layer, const float *x, const float *w,
                            const float *actual) {
    int side = layer.side;
    double max_seen_error = 0;
    for (int i = 0; i < OUTPUT_COUNT * side * side; i++) {
        double sum = 0, largest = 0;
        for (int tap = 0; tap < 9; tap++) {
            int row = i / side % side + tap / 3 - 1, column = i % side + tap % 3 - 1;
            if (row < 0 || row >= side || column < 0 || column >= side)
                continue;
            for (int input = 0; input < layer.input_count; input++) {
                double product = (double)x[(input * side + row) * side + column] *
                                 w[(i / side / side * layer.input_count + input) * 9 + tap];
                sum += product;
                largest = fabs(product) > largest ? fabs(product) : largest;
            }
        }
        double error = actual[i] == sum ? 0 : fabs(actual[i] - sum) / largest;
        max_seen_error = error <= max_seen_error ? max_seen_error : isnan(error) ? INFINITY : error;
    }
    return max_seen_error;
}

/// The filters are a parameter, so that the compiler cannot avoid Winograd by looking at them.
static kiln_program *build_convolution(kiln_tensor x, kiln_tensor w) {
    kiln_program *p = create_test_program();
    add_output(p, kiln_conv2d(p, add_input_like(p, x),
                              kiln_parameter(p, "w", w.dtype, w.shape, w.data),
                              &(kiln_conv_options){.padding = KILN_DIMS(1, 1)}));
    return p;
}

#define EXPECT_ACCURATE(draw_input, draw_filter)                                                   \
    expect_accurate(draw_input, draw_filter, #draw_input " by " #draw_filter)

static void expect_accurate(distribution *draw_input, distribution *draw_filter, const char *name) {
    for (const struct layer *layer = layers; layer < layers + 3; layer++) {
        kiln_tensor x = draw_tensor(draw_input, 1, layer->input_count, layer->side);
        kiln_tensor w = draw_tensor(draw_filter, OUTPUT_COUNT, layer->input_count, 3);
        kiln_program *p = build_convolution(x, w);
        for (int i = 0; get_test_target(i); i++) {
            kiln_tensor *y = run_program(p, &(kiln_options){.target = get_test_target(i)}, &x);
            cr_expect_leq(measure_error(*layer, x.data, w.data, y->data), max_error,
                          "%s, %d inputs, on %s", name, layer->input_count, get_test_target(i));
        }
    }
}

Test(winograd, large_inputs_do_not_corrupt_windows_that_lack_them) {
    EXPECT_ACCURATE(draw_huge_columns, draw_plain);
    EXPECT_ACCURATE(draw_no_data_rows, draw_plain);
    EXPECT_ACCURATE(draw_steps, draw_plain);
    EXPECT_ACCURATE(draw_outliers, draw_plain);
    EXPECT_ACCURATE(draw_heavy_tails, draw_plain);
    EXPECT_ACCURATE(draw_masked_outliers, draw_small_channels);
}

Test(winograd, windows_of_zeros_give_zero) {
    EXPECT_ACCURATE(draw_zero_region, draw_plain);
    EXPECT_ACCURATE(draw_underflowing_region, draw_plain);
    EXPECT_ACCURATE(draw_sparse, draw_plain);
}

Test(winograd, sparse_and_uneven_filters_are_accurate) {
    EXPECT_ACCURATE(draw_plain, draw_identity);
    EXPECT_ACCURATE(draw_checkerboard, draw_center_tap);
    EXPECT_ACCURATE(draw_plain, draw_huge_tap);
    EXPECT_ACCURATE(draw_partly_zero_channels, draw_grouped);
    EXPECT_ACCURATE(draw_plain, draw_pruned);
    EXPECT_ACCURATE(draw_one_hot, draw_half_pruned);
    EXPECT_ACCURATE(draw_one_hot, draw_lightly_pruned);
    EXPECT_ACCURATE(draw_no_data_channels, draw_ignoring_two_channels);
    EXPECT_ACCURATE(draw_plain, draw_heavy_tails);
}

DISTRIBUTION(draw_plain_then_center_tap,
             element.output < OUTPUT_COUNT ? normal : draw_center_tap(element, normal))

static const float *get_second_half(kiln_tensor tensor) {
    return (const float *)tensor.data + tensor_count_elements(tensor) / 2;
}

Test(winograd, each_group_is_guarded_by_its_own_filters) {
    struct layer layer = {32, 24};
    kiln_tensor x = draw_tensor(draw_checkerboard, 1, 2 * layer.input_count, layer.side);
    kiln_tensor w = draw_tensor(draw_plain_then_center_tap, 2 * OUTPUT_COUNT, layer.input_count, 3);
    kiln_tensor *y =
        run_program(build_convolution(x, w), &(kiln_options){.target = "portable"}, &x);
    cr_expect_leq(measure_error(layer, get_second_half(x), get_second_half(w), get_second_half(*y)),
                  max_error);
}

/// With integer operands the direct kernel is exact, and tiles of 4 are not, so an inexact result
/// shows that the fast path ran.
DISTRIBUTION(draw_integers, rint(100 * normal) / 8)

Test(winograd, uniform_data_is_not_computed_directly) {
    for (const struct layer *layer = layers; layer < layers + 3; layer++) {
        kiln_tensor x = draw_tensor(draw_integers, 1, layer->input_count, layer->side);
        kiln_tensor w = draw_tensor(draw_integers, OUTPUT_COUNT, layer->input_count, 3);
        kiln_program *p = build_convolution(x, w);
        kiln_options options = {.target = "portable"};
        char *dump = kiln_dump(p, &options, "winograd");
        int tile = layer->side < 8 ? 2 : 4;
        cr_expect(strstr(dump, test_format("by winograd %d", tile)), "%s", dump);
        kiln_free(dump);
        const float *fast = run_program(p, &options, &x)->data;
        options.disable = "winograd";
        const float *direct = run_program(p, &options, &x)->data;
        for (int pixel = 0; tile == 4 && pixel < layer->side * layer->side; pixel++) {
            bool differs = false;
            for (int i = pixel; i < OUTPUT_COUNT * layer->side * layer->side;
                 i += layer->side * layer->side)
                differs |= fast[i] != direct[i];
            cr_assert(differs, "pixel %d of %d inputs", pixel, layer->input_count);
        }
    }
}

static bool selects_winograd(distribution *draw_filter) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(1, 64, 24, 24));
    kiln_var y =
        kiln_conv2d(p, x, add_tensor_constant(p, draw_tensor(draw_filter, 64, 64, 3)), NULL);
    add_output(p, kiln_multiply(p, y, add_random_weights(p, KILN_SHAPE(64, 1, 1))));
    char *dump = kiln_dump(p, NULL, "winograd");
    bool is_selected = strstr(dump, "by winograd");
    kiln_free(dump);
    return is_selected;
}

DISTRIBUTION(draw_channel_pruned, element.input % 2 || element.output % 3 == 0 ? 0 : normal)

Test(winograd, pruned_constant_filters_use_the_direct_kernel) {
    cr_expect(selects_winograd(draw_plain));
    cr_expect(selects_winograd(draw_channel_pruned));
    cr_expect_not(selects_winograd(draw_half_pruned));
}
