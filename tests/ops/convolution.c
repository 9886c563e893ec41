// Convolutions, against plain loops in double precision.
#include "tests/support/run.h"

#include <math.h>
#include <string.h>

struct convolution {
    int batch, input_channels, height, width;
    int output_channels, kernel_height, kernel_width;
    int groups, stride[2], dilation[2], padding[4];
};

static double compute_reference_element(const struct convolution *c, kiln_tensor x,
                                        kiln_tensor filter, const int index[4]) {
    int channels_per_group = c->input_channels / c->groups,
        first_channel = index[1] / (c->output_channels / c->groups) * channels_per_group;
    int tap_count = channels_per_group * c->kernel_height * c->kernel_width;
    double sum = 0;
    for (int tap = 0; tap < tap_count; tap++) {
        int channel = first_channel + tap / c->kernel_width / c->kernel_height;
        int row = index[2] * c->stride[0] +
                  tap / c->kernel_width % c->kernel_height * c->dilation[0] - c->padding[0];
        int column =
            index[3] * c->stride[1] + tap % c->kernel_width * c->dilation[1] - c->padding[1];
        if (row >= 0 && row < c->height && column >= 0 && column < c->width)
            sum += tensor_get(x, ((index[0] * c->input_channels + channel) * c->height + row) *
                                         c->width +
                                     column) *
                   tensor_get(filter, index[1] * tap_count + tap);
    }
    return sum;
}

static kiln_tensor compute_reference(const struct convolution *c, kiln_tensor x,
                                     kiln_tensor filter) {
    int height =
        (c->height + c->padding[0] + c->padding[2] - (c->kernel_height - 1) * c->dilation[0] - 1) /
            c->stride[0] +
        1;
    int width =
        (c->width + c->padding[1] + c->padding[3] - (c->kernel_width - 1) * c->dilation[1] - 1) /
            c->stride[1] +
        1;
    kiln_tensor result =
        tensor_zeros(KILN_F32, KILN_SHAPE(c->batch, c->output_channels, height, width));
    for (int i = 0; i < tensor_count_elements(result); i++) {
        int index[] = {i / width / height / c->output_channels,
                       i / width / height % c->output_channels, i / width % height, i % width};
        tensor_set(result, i, compute_reference_element(c, x, filter, index));
    }
    return result;
}

/// Checks two forms: static shapes with constant weights, and channels-last with dynamic sizes and
/// the weights as an input.
static void check_convolution(struct convolution c) {
    kiln_tensor x =
        tensor_random(KILN_F32, KILN_SHAPE(c.batch, c.input_channels, c.height, c.width));
    kiln_tensor filter =
        tensor_random(KILN_F32, KILN_SHAPE(c.output_channels, c.input_channels / c.groups,
                                           c.kernel_height, c.kernel_width));
    kiln_tensor expected = compute_reference(&c, x, filter);
    kiln_conv_options options = {KILN_DIMS(c.stride[0], c.stride[1]),
                                 KILN_DIMS(c.padding[0], c.padding[1], c.padding[2], c.padding[3]),
                                 KILN_DIMS(c.dilation[0], c.dilation[1])};
    kiln_program *p = create_test_program();
    kiln_var input = add_input_like(p, x);
    add_output(p, kiln_conv2d(p, input, add_tensor_constant(p, filter), &options));

    input = kiln_input(p, "x", KILN_F32,
                       KILN_SHAPE(kiln_symbol(p, "n"), c.input_channels, kiln_symbol(p, "h"),
                                  kiln_symbol(p, "w")));
    options.data_format = KILN_NHWC;
    options.groups = c.groups;
    kiln_var channels_last_output = kiln_conv2d(p, kiln_transpose(p, input, KILN_DIMS(0, 2, 3, 1)),
                                                add_input_like(p, filter), &options);
    add_output(p, kiln_transpose(p, channels_last_output, KILN_DIMS(0, 3, 1, 2)));
    expect_outputs(p, TENSORS(x, x, filter), TENSORS(expected, expected), 2e-6);
}

Test(convolution, first_layer) {
    check_convolution(
        (struct convolution){2, 3, 33, 30, 20, 7, 7, 1, {2, 2}, {1, 1}, {3, 3, 3, 3}});
}

Test(convolution, long_reductions_on_several_threads) {
    check_convolution(
        (struct convolution){2, 100, 9, 10, 70, 3, 3, 1, {1, 1}, {1, 1}, {1, 1, 1, 1}});
}

Test(convolution, pointwise_with_a_stride) {
    check_convolution((struct convolution){3, 17, 8, 9, 33, 1, 1, 1, {2, 2}, {1, 1}, {0}});
}

Test(convolution, grouped_dilated_and_asymmetric) {
    check_convolution((struct convolution){2, 6, 11, 12, 9, 3, 2, 3, {1, 2}, {2, 3}, {0, 3, 2, 1}});
}

Test(convolution, depthwise) {
    check_convolution(
        (struct convolution){2, 83, 20, 19, 83, 3, 3, 83, {1, 1}, {1, 1}, {1, 1, 1, 1}});
}

Test(convolution, depthwise_with_a_stride_and_a_multiplier) {
    check_convolution(
        (struct convolution){1, 9, 13, 15, 18, 5, 5, 9, {2, 2}, {1, 2}, {2, 1, 0, 4}});
}

/// One of the widths is a vector on each target.
Test(convolution, groups_with_one_vector_of_outputs) {
    for (int n = 4; n <= 16; n *= 2) {
        check_convolution(
            (struct convolution){2, 35, 5, 29, 7 * n, 3, 3, 7, {1, 1}, {1, 1}, {1, 1, 1, 1}});
        check_convolution(
            (struct convolution){1, 3, 9, 47, n, 2, 7, 1, {2, 2}, {1, 2}, {0, 3, 1, 4}});
    }
}

Test(convolution, columns_that_fill_an_odd_number_of_half_vectors) {
    check_convolution((struct convolution){2, 300, 5, 7, 24, 1, 2, 1, {1, 1}, {1, 1}, {0}});
    check_convolution((struct convolution){1, 62, 9, 30, 4, 1, 1, 1, {1, 2}, {1, 1}, {0}});
}

/// Channels-last, so that the kernel reads the input in place.
static void check_in_place(struct convolution c, double weight) {
    kiln_tensor x =
        tensor_random(KILN_F32, KILN_SHAPE(c.batch, c.height, c.width, c.input_channels));
    kiln_tensor filter =
        tensor_random(KILN_F32, KILN_SHAPE(c.output_channels, 1, c.kernel_height, c.kernel_width));
    tensor_set(filter, 0, weight);
    kiln_conv_options options = {KILN_DIMS(c.stride[0], c.stride[1]),
                                 KILN_DIMS(c.padding[0], c.padding[1], c.padding[2], c.padding[3]),
                                 KILN_DIMS(c.dilation[0], c.dilation[1]), .data_format = KILN_NHWC};
    kiln_program *p = create_test_program();
    kiln_dims sizes =
        KILN_SHAPE(c.batch, kiln_symbol(p, "h"), kiln_symbol(p, "w"), c.input_channels);
    add_output(p, kiln_conv2d(p, add_input_like(p, x), add_tensor_constant(p, filter), &options));
    add_output(p, kiln_conv2d(p, kiln_input(p, "x", KILN_F32, sizes),
                              add_tensor_constant(p, filter), &options));
    expect_fused(p, TENSORS(x, x), 2);
}

Test(convolution, depthwise_reads_nothing_outside_its_input) {
    check_in_place((struct convolution){2, 19, 6, 21, 19, 5, 5, 19, {1, 1}, {1, 1}, {2, 2, 2, 2}},
                   1);
    check_in_place((struct convolution){1, 32, 7, 18, 32, 3, 3, 32, {2, 2}, {1, 3}, {0, 5, 3, 4}},
                   1);
    check_in_place((struct convolution){1, 8, 2, 1, 8, 3, 11, 8, {1, 1}, {1, 1}, {1, 5, 1, 7}}, 1);
}

Test(convolution, depthwise_with_a_large_window_and_pixels_that_alias_in_the_cache) {
    check_in_place(
        (struct convolution){1, 128, 6, 11, 128, 5, 5, 128, {1, 1}, {1, 1}, {2, 2, 2, 2}}, 1);
}

Test(convolution, depthwise_over_padding_within_padding) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 6, 20, 16));
    kiln_dims one = KILN_DIMS(0, 0, 1, 0);
    kiln_conv_options options = {.padding = KILN_DIMS(1, 1), .data_format = KILN_NHWC};
    kiln_var padded = kiln_pad(p, add_input_like(p, x), one, one, KILN_PAD_CONSTANT, 0);
    add_output(p, kiln_conv2d(p, padded, add_random_weights(p, KILN_SHAPE(16, 1, 3, 3)), &options));
    expect_fused(p, &x, 1);
}

Test(convolution, depthwise_padding_times_an_infinite_weight_is_nan) {
    check_in_place((struct convolution){1, 16, 4, 9, 16, 3, 3, 16, {1, 1}, {1, 1}, {1, 1, 1, 1}},
                   INFINITY);
}

Test(convolution, one_channel_and_a_window_as_large_as_the_input) {
    check_convolution((struct convolution){1, 1, 4, 5, 1, 4, 5, 1, {1, 1}, {1, 1}, {0}});
}

Test(convolution, same_padding_follows_each_stride) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(1, 1, 4, 4), 1);
    kiln_var input = add_input_like(p, x),
             ones = add_tensor_constant(p, F32(KILN_SHAPE(1, 1, 3, 3), 1));
    add_output(p, kiln_conv2d(p, input, ones,
                              &(kiln_conv_options){KILN_DIMS(1, 2),
                                                   .padding_algorithm = KILN_PADDING_SAME}));
    expect_outputs(p, &x, TENSORS(F32(KILN_SHAPE(1, 1, 4, 2), 6, 4, 9, 6, 9, 6, 6, 4)), 0);
}

/// Checks static and dynamic shapes, with one element of the input, or of the filter if
/// `in_filter`, set to `special_value`.
static void check_winograd(struct convolution c, double special_value, bool in_filter) {
    kiln_tensor x =
        tensor_random(KILN_F32, KILN_SHAPE(c.batch, c.input_channels, c.height, c.width));
    kiln_tensor filter =
        tensor_random(KILN_F32, KILN_SHAPE(c.output_channels, c.input_channels / c.groups, 3, 3));
    kiln_tensor changed = in_filter ? filter : x;
    tensor_set(changed, tensor_count_elements(changed) / 2 + 4, special_value);
    kiln_tensor expected = compute_reference(&c, x, filter);
    kiln_conv_options options = {
        .padding = KILN_DIMS(c.padding[0], c.padding[1], c.padding[2], c.padding[3])};
    kiln_program *p = create_test_program();
    kiln_var weights = add_tensor_constant(p, filter);
    add_output(p, kiln_conv2d(p, add_input_like(p, x), weights, &options));
    kiln_dims sizes =
        KILN_SHAPE(kiln_symbol(p, "n"), c.input_channels, kiln_symbol(p, "h"), kiln_symbol(p, "w"));
    add_output(p, kiln_conv2d(p, kiln_input(p, "x", KILN_F32, sizes), weights, &options));
    // The wider a target's vectors, the larger a layer must be for Winograd to be faster.
    char *dump = kiln_dump(p, &(kiln_options){.target = "portable"}, "winograd");
    cr_expect(strstr(dump, "by winograd") && strstr(strstr(dump, "by winograd") + 1, "by winograd"),
              "%s", dump);
    kiln_free(dump);
    expect_outputs(p, TENSORS(x, x), TENSORS(expected, expected), 2e-6);
}

Test(convolution, winograd_with_partial_tiles_and_blocks) {
    check_winograd((struct convolution){2, 37, 13, 18, 83, 3, 3, 1, {1, 1}, {1, 1}, {1, 0, 2, 1}},
                   0, false);
}

/// The infinity sends some tiles of the second group to the direct loop.
Test(convolution, winograd_with_groups) {
    check_winograd((struct convolution){1, 111, 13, 18, 207, 3, 3, 3, {1, 1}, {1, 1}, {1, 0, 2, 1}},
                   INFINITY, false);
}

Test(convolution, winograd_with_two_lanes_to_a_column) {
    check_winograd((struct convolution){1, 96, 14, 15, 24, 3, 3, 1, {1, 1}, {1, 1}, {1, 1, 1, 1}},
                   0, false);
    check_winograd((struct convolution){1, 96, 14, 15, 24, 3, 3, 1, {1, 1}, {1, 1}, {0}}, INFINITY,
                   false);
}

Test(convolution, winograd_with_small_tiles) {
    check_winograd((struct convolution){1, 128, 6, 6, 64, 3, 3, 1, {1, 1}, {1, 1}, {1, 1, 1, 1}}, 0,
                   false);
}

Test(convolution, winograd_does_not_spread_infinities_or_nan) {
    struct convolution c = {1, 32, 12, 12, 32, 3, 3, 1, {1, 1}, {1, 1}, {0}};
    const double special_values[] = {INFINITY, -INFINITY, NAN, 3e38};
    for (int i = 0; i < 8; i++)
        check_winograd(c, special_values[i / 2], i % 2);
}
