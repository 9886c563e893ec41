// Convolutions of 8-bit integers must be exact on every target, whatever their values.
#include "target/host.h"
#include "tests/support/quantized.h"
#include "tests/support/vnni.h"

#include <string.h>

/// The spatial axes all have the same window, stride, dilation and padding.
struct geometry {
    kiln_dims x_shape; ///< Channels first.
    int output_count, window, stride, dilation, padding, group_count;
    bool is_transposed;
};

struct convolution {
    struct geometry geometry;
    kiln_tensor x, filter;
    int x_zero_point;
    kiln_tensor filter_zero_point; ///< A scalar, or one for each index of the filter's first axis.
};

static struct convolution make_convolution(struct geometry g, enum byte_pattern x_pattern,
                                           enum byte_pattern filter_pattern) {
    int64_t input_count = g.x_shape.at[1];
    kiln_dims shape = g.is_transposed ? KILN_SHAPE(input_count, g.output_count / g.group_count)
                                      : KILN_SHAPE(g.output_count, input_count / g.group_count);
    while (shape.count < g.x_shape.count)
        shape.at[shape.count++] = g.window;
    kiln_tensor x = make_bytes(KILN_U8, g.x_shape, x_pattern);
    return (struct convolution){g, x, make_bytes(KILN_I8, shape, filter_pattern), 119,
                                tensor_zeros(KILN_I8, KILN_SCALAR)};
}

// ---- The reference

static kiln_dims get_output_shape(const struct geometry *g) {
    kiln_dims shape = g->x_shape;
    shape.at[1] = g->output_count;
    int extent = (g->window - 1) * g->dilation + 1 - 2 * g->padding;
    for (int axis = 2; axis < shape.count; axis++)
        shape.at[axis] = g->is_transposed ? (shape.at[axis] - 1) * g->stride + extent
                                          : (shape.at[axis] - extent) / g->stride + 1;
    return shape;
}

static int64_t count_pixels(kiln_dims shape) {
    int64_t count = 1;
    for (int axis = 2; axis < shape.count; axis++)
        count *= shape.at[axis];
    return count;
}

/// Returns the pixel of `to` that `tap` connects to `pixel` of `from`, or -1 if it is padding.
static int64_t map_pixel(const struct geometry *g, const kiln_dims *from, const kiln_dims *to,
                         int64_t pixel, int64_t tap) {
    int64_t result = 0, stride = 1;
    for (int axis = from->count - 1; axis >= 2; axis--) {
        int64_t index =
            pixel % from->at[axis] * g->stride + tap % g->window * g->dilation - g->padding;
        if (index < 0 || index >= to->at[axis])
            return -1;
        result += index * stride;
        stride *= to->at[axis];
        pixel /= from->at[axis];
        tap /= g->window;
    }
    return result;
}

/// Returns the values of `t`, each minus the zero point of its index along the first axis.
static int *center_values(kiln_tensor t, kiln_tensor zero_point) {
    int64_t count = tensor_count_elements(t), zero_point_count = tensor_count_elements(zero_point);
    int *values = test_allocate(count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (int)(tensor_get(t, i) - tensor_get(zero_point, i * zero_point_count / count));
    return values;
}

/// Adds to `y` the products of one tap, between one pixel of `x` and one of `y`.
static void accumulate_tap(const struct convolution *c, const int *x, const int *filter,
                           int32_t *y) {
    const struct geometry *g = &c->geometry;
    int64_t input_count = g->x_shape.at[1] / g->group_count,
            output_count = g->output_count / g->group_count;
    int64_t x_stride = count_pixels(g->x_shape), y_stride = count_pixels(get_output_shape(g)),
            tap_count = count_pixels(c->filter.shape);
    for (int64_t output = 0; output < g->output_count; output++) {
        for (int64_t i = 0; i < input_count; i++) {
            int64_t input = output / output_count * input_count + i;
            int64_t index = g->is_transposed ? input * output_count + output % output_count
                                             : output * input_count + i;
            y[output * y_stride] += x[input * x_stride] * filter[index * tap_count];
        }
    }
}

static kiln_tensor compute_convolution(const struct convolution *c) {
    const struct geometry *g = &c->geometry;
    kiln_tensor y = tensor_zeros(KILN_I32, get_output_shape(g));
    const int *x = center_values(c->x, TENSOR(KILN_I32, KILN_SCALAR, c->x_zero_point)),
              *filter = center_values(c->filter, c->filter_zero_point);
    const kiln_dims *from = g->is_transposed ? &g->x_shape : &y.shape,
                    *to = g->is_transposed ? &y.shape : &g->x_shape;
    for (int64_t image = 0; image < y.shape.at[0]; image++) {
        const int *x_image = x + image * g->x_shape.at[1] * count_pixels(g->x_shape);
        int32_t *y_image = (int32_t *)y.data + image * g->output_count * count_pixels(y.shape);
        for (int64_t pixel = 0; pixel < count_pixels(*from); pixel++) {
            for (int64_t tap = 0; tap < count_pixels(c->filter.shape); tap++) {
                int64_t other = map_pixel(g, from, to, pixel, tap);
                if (other >= 0)
                    accumulate_tap(c, x_image + (g->is_transposed ? pixel : other), filter + tap,
                                   y_image + (g->is_transposed ? other : pixel));
            }
        }
    }
    return y;
}

// ---- The program

static kiln_var add_convolution(kiln_program *p, const struct geometry *g, kiln_var x,
                                kiln_var filter) {
    int rank = g->x_shape.count - 2;
    kiln_conv_options options = {{rank}, {rank}, {rank}, g->group_count};
    for (int axis = 0; axis < rank; axis++) {
        options.stride.at[axis] = g->stride;
        options.padding.at[axis] = g->padding;
        options.dilation.at[axis] = g->dilation;
    }
    if (g->is_transposed)
        return kiln_conv2d_transpose(p, x, filter, &options, KILN_NO_DIMS);
    return (rank == 1   ? kiln_conv1d
            : rank == 2 ? kiln_conv2d
                        : kiln_conv3d)(p, x, filter, &options);
}

/// If `is_dynamic`, the batch and the spatial sizes are symbols.
static kiln_program *build_convolution(const struct convolution *c, bool is_dynamic) {
    kiln_program *p = create_test_program();
    kiln_dims shape = c->x.shape;
    for (int axis = 0; is_dynamic && axis < shape.count; axis++)
        shape.at[axis] = axis == 1 ? shape.at[axis] : kiln_symbol(p, test_format("size%d", axis));
    kiln_var x = kiln_input(p, "x", c->x.dtype, shape);
    x = add_centered(p, x, add_scalar(p, c->x.dtype, c->x_zero_point));
    kiln_var filter = add_tensor_constant(p, c->filter);
    filter = add_centered(p, filter, add_tensor_constant(p, c->filter_zero_point));
    add_output(p, add_convolution(p, &c->geometry, x, filter));
    return p;
}

static void expect_exact_convolution(struct convolution c, const char *method) {
    expect_exact_output(build_convolution(&c, false), &c.x, compute_convolution(&c), method);
}

/// Gives `c` i8 activations, and u8 filters with a zero point for each output.
static struct convolution swap_signedness(struct convolution c) {
    kiln_dims shape = {c.filter.shape.count, {c.filter.shape.at[0], 1, 1, 1, 1}};
    c.x.dtype = KILN_I8;
    c.x_zero_point = -77;
    c.filter.dtype = KILN_U8;
    c.filter_zero_point = make_bytes(KILN_U8, shape, UNIFORM);
    return c;
}

// ---- Direct convolutions

Test(integer_convolution, dense_grouped_strided_and_dilated) {
    const struct geometry geometries[] = {{KILN_SHAPE(2, 3, 9, 8), 35, 3, 2, 1, 1, 1},
                                          {KILN_SHAPE(1, 32, 5, 6), 40, 1, 2, 1, 0, 1},
                                          {KILN_SHAPE(1, 10, 7, 6), 14, 3, 1, 2, 2, 2},
                                          {KILN_SHAPE(2, 5, 19), 9, 5, 3, 1, 2, 1},
                                          {KILN_SHAPE(1, 3, 4, 3, 5), 6, 2, 1, 1, 1, 1}};
    enable_avx_vnni();
    for (int i = 0; i < COUNT_OF(geometries); i++)
        expect_exact_convolution(
            make_convolution(geometries[i], i < 2 ? NARROW_OUTLIERS : UNIFORM, UNIFORM), "int8");
}

Test(integer_convolution, filters_with_zero_points) {
    const struct geometry geometries[] = {{KILN_SHAPE(2, 5, 6, 7), 9, 3, 2, 1, 1, 1},
                                          {KILN_SHAPE(1, 6, 5, 5), 12, 2, 1, 1, 1, 3}};
    for (int i = 0; i < COUNT_OF(geometries); i++)
        expect_exact_convolution(swap_signedness(make_convolution(geometries[i], UNIFORM, UNIFORM)),
                                 "int8");
}

Test(integer_convolution, transposed) {
    const struct geometry geometries[] = {{KILN_SHAPE(1, 6, 4, 5), 9, 2, 2, 1, 0, 1, true},
                                          {KILN_SHAPE(2, 6, 4, 3), 10, 3, 2, 1, 1, 2, true}};
    for (int i = 0; i < COUNT_OF(geometries); i++) {
        struct convolution c = make_convolution(geometries[i], UNIFORM, UNIFORM);
        c.filter_zero_point = TENSOR(KILN_I8, KILN_SCALAR, -5 * i);
        expect_exact_convolution(c, "int8");
    }
}

Test(integer_convolution, depthwise) {
    const struct geometry geometries[] = {{KILN_SHAPE(1, 19, 6, 9), 19, 3, 1, 1, 1, 19},
                                          {KILN_SHAPE(2, 3, 9, 7), 6, 5, 2, 1, 2, 3},
                                          {KILN_SHAPE(1, 8, 30), 8, 11, 1, 2, 4, 8}};
    enable_avx_vnni();
    for (int i = 0; i < COUNT_OF(geometries); i++) {
        struct convolution c = make_convolution(geometries[i], UNIFORM, UNIFORM);
        c = i == 1 ? swap_signedness(c) : c;
        char *dump = kiln_dump(build_convolution(&c, false), NULL, "quantize");
        cr_expect(strstr(dump, "i16["), "the weights are not i16 in\n%s", dump);
        kiln_free(dump);
        expect_exact_convolution(c, NULL);
    }
    for (int pattern = ALL_LOWEST; pattern <= ALTERNATING; pattern++) {
        struct convolution c = make_convolution(geometries[0], ALL_HIGHEST, pattern);
        c.filter_zero_point = TENSOR(KILN_I8, KILN_SCALAR, pattern == ALL_LOWEST ? 127 : -128);
        expect_exact_convolution(c, NULL);
    }
}

Test(integer_convolution, dynamic_and_empty_sizes) {
    const kiln_dims shapes[] = {KILN_SHAPE(0, 6, 4, 4), KILN_SHAPE(1, 6, 1, 1),
                                KILN_SHAPE(3, 6, 23, 17)};
    for (int group_count = 1; group_count <= 6; group_count += 5) {
        for (int i = 0; i < COUNT_OF(shapes); i++) {
            struct convolution c = make_convolution(
                (struct geometry){shapes[i], group_count == 1 ? 36 : 6, 3, 2, 1, 1, group_count},
                NARROW_OUTLIERS, UNIFORM);
            expect_exact_output(build_convolution(&c, true), &c.x, compute_convolution(&c),
                                group_count == 1 ? "int8" : NULL);
        }
    }
}

// The padding is the zero point, so it is not known before a run either.
Test(integer_convolution, run_time_zero_point_and_filter_parameter) {
    const struct geometry geometries[] = {{KILN_SHAPE(1, 5, 6, 7), 9, 3, 2, 1, 1, 1},
                                          {KILN_SHAPE(1, 9, 6, 7), 9, 3, 1, 1, 1, 9},
                                          {KILN_SHAPE(1, 32, 15, 11), 32, 3, 1, 1, 1, 1}};
    for (int i = 0; i < COUNT_OF(geometries); i++) {
        struct convolution c = make_convolution(geometries[i], UNIFORM, UNIFORM);
        kiln_tensor zero_point = TENSOR(KILN_U8, KILN_SCALAR, c.x_zero_point);
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, c.x);
        x = add_centered(p, x, add_input_like(p, zero_point));
        kiln_var filter = kiln_parameter(p, "filter", KILN_I8, c.filter.shape, c.filter.data);
        add_output(p, add_convolution(p, &c.geometry, x, kiln_cast(p, filter, KILN_I32)));
        expect_exact_output(p, TENSORS(c.x, zero_point), compute_convolution(&c),
                            i == 0 ? "int8" : NULL);
        if (i == 2 && host_get_features() & FEATURE_AVX2)
            cr_expect_eq(count_method(p, &(kiln_options){.target = "avx2"}, "int8 winograd 4"), 1);
    }
}

// ---- Winograd's algorithm

static const char *const winograd_methods[] = {[2] = "int8 winograd 2", [4] = "int8 winograd 4"};

/// Checks `c` on `target`, where it must have output tiles of `tile`.
static void expect_winograd(const struct convolution *c, const char *target, int tile) {
    kiln_program *p = build_convolution(c, false);
    kiln_options options = {.threads = 3, .target = target};
    if (count_method(p, &options, winograd_methods[tile]) != 1)
        cr_expect_fail("expected tiles of %d on %s, but got\n%s", tile, target,
                       kiln_dump(p, &options, "fusion"));
    expect_exact_run(p, &options, &c->x, compute_convolution(c));
}

static void require_avx2(void) {
    if (!(host_get_features() & FEATURE_AVX2))
        cr_skip_test("the host cannot run AVX2 kernels");
}

TestSuite(integer_winograd, .init = require_avx2);

Test(integer_winograd, extreme_filters_and_activations) {
    const struct geometry geometries[] = {[2] = {KILN_SHAPE(3, 88, 2, 29), 91, 3, 1, 1, 1, 1},
                                          [4] = {KILN_SHAPE(1, 24, 15, 11), 35, 3, 1, 1, 1, 1}};
    for (int tile = 2; tile <= 4; tile += 2) {
        for (int x = ALL_HIGHEST; x <= UNIFORM; x++) {
            for (int filter = ALL_LOWEST; filter <= UNIFORM; filter++) {
                struct convolution c = make_convolution(geometries[tile], x, filter);
                expect_winograd(&c, "avx2", tile);
            }
        }
        struct convolution c =
            swap_signedness(make_convolution(geometries[tile], UNIFORM, UNIFORM));
        expect_winograd(&c, "avx2", tile);
    }
}

// Tiles of 4 keep 26 bits of each sum, and 255 * 131586 is the largest such product that fits.
Test(integer_winograd, sums_at_the_limit_of_large_tiles) {
    enum { INPUT_COUNT = 128, K_SIZE = 9 * INPUT_COUNT, OUTPUT_COUNT = 96, LIMIT = 131586 };
    static const int totals[] = {LIMIT, -LIMIT, LIMIT + 1, -LIMIT - 1};
    struct geometry g = {KILN_SHAPE(1, INPUT_COUNT, 16, 16), OUTPUT_COUNT, 3, 1, 1, 1, 1};
    struct convolution c = make_convolution(g, ALL_HIGHEST, NARROW);
    for (int i = 0; i < COUNT_OF(totals); i++) {
        for (int k = 0, remainder = totals[i]; k < K_SIZE; k++) {
            int weight = remainder / (K_SIZE - k);
            tensor_set(c.filter, (OUTPUT_COUNT - 1) * K_SIZE + k, weight);
            remainder -= weight;
        }
        expect_winograd(&c, "avx2", i < 2 ? 4 : 2);
    }
}

static void expect_dynamic_winograd(const struct convolution *c, const char *target) {
    kiln_program *p = build_convolution(c, true);
    kiln_options options = {.target = target};
    cr_expect_eq(count_method(p, &options, winograd_methods[4]), 1);
    expect_exact_run(p, &options, &c->x, compute_convolution(c));
}

Test(integer_winograd, dynamic_and_empty_sizes) {
    const kiln_dims shapes[] = {KILN_SHAPE(0, 32, 4, 4), KILN_SHAPE(1, 32, 1, 1),
                                KILN_SHAPE(2, 32, 9, 14)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        struct convolution c =
            make_convolution((struct geometry){shapes[i], 32, 3, 1, 1, 1, 1}, UNIFORM, UNIFORM);
        expect_dynamic_winograd(&c, "avx2");
    }
}

Test(integer_winograd, dot_product_instructions) {
    enable_avx_vnni();
    struct convolution c = make_convolution(
        (struct geometry){KILN_SHAPE(1, 64, 5, 7), 64, 3, 1, 1, 1, 1}, UNIFORM, UNIFORM);
    expect_dynamic_winograd(&c, "avxvnni");
}
