#include "frontend/importers/common/windows.h"

kiln_var build_convolution(const struct conversion *c, kiln_var x, kiln_var filter,
                           const kiln_conv_options *options) {
    int spatial_rank = get_var_rank(c, x) - 2;
    return (spatial_rank == 1   ? kiln_conv1d
            : spatial_rank == 2 ? kiln_conv2d
                                : kiln_conv3d)(c->p, x, filter, options);
}

kiln_var build_pooling(const struct conversion *c, kiln_var x, const kiln_pool_options *options) {
    int spatial_rank = get_var_rank(c, x) - 2;
    return (spatial_rank == 1   ? kiln_pool1d
            : spatial_rank == 2 ? kiln_pool2d
                                : kiln_pool3d)(c->p, x, options);
}

kiln_dim compute_same_padding(const struct conversion *c, kiln_dim size, kiln_dim window_extent,
                              kiln_dim stride) {
    kiln_dim last_start = kiln_dim_multiply(
        c->p, kiln_dim_subtract(c->p, ceil_divide_dim(c, size, stride), 1), stride);
    return kiln_dim_max(
        c->p, kiln_dim_subtract(c->p, kiln_dim_add(c->p, last_start, window_extent), size), 0);
}

void split_padding(const struct conversion *c, kiln_dim total, kiln_padding_algorithm algorithm,
                   kiln_dim *before, kiln_dim *after) {
    kiln_dim half = kiln_dim_floor_divide(c->p, total, 2),
             rest = kiln_dim_subtract(c->p, total, half);
    *before = algorithm == KILN_PADDING_SAME ? half : rest;
    *after = algorithm == KILN_PADDING_SAME ? rest : half;
}

/// Computes a 1-D transposed convolution as a 2-D one of height 1.
static kiln_var build_conv1d_transpose(const struct conversion *c, kiln_var x, kiln_var filter,
                                       kiln_conv_options options, kiln_dims output_padding) {
    kiln_dims height_axis = KILN_DIMS(options.data_format == KILN_NCHW ? 2 : 1);
    options.stride = KILN_DIMS(1, options.stride.at[0]);
    options.dilation = KILN_DIMS(1, options.dilation.at[0]);
    options.padding = KILN_DIMS(0, options.padding.at[0], 0, options.padding.at[1]);
    x = kiln_expand_dims(c->p, x, height_axis);
    x = kiln_conv2d_transpose(c->p, x, kiln_expand_dims(c->p, filter, KILN_DIMS(2)), &options,
                              KILN_DIMS(0, output_padding.at[0]));
    return kiln_squeeze(c->p, x, height_axis);
}

kiln_var build_transposed_convolution(const struct conversion *c, kiln_var x, kiln_var filter,
                                      kiln_conv_options options, kiln_dims output_padding,
                                      kiln_dims output_sizes) {
    kiln_program *p = c->p;
    int spatial_rank = options.stride.count,
        first_spatial_axis = options.data_format == KILN_NCHW ? 2 : 1;
    kiln_dims shape = get_shape_of_rank(c, x, spatial_rank + 2),
              filter_shape = get_shape_of_rank(c, filter, spatial_rank + 2);
    options.padding.count = 2 * spatial_rank;
    for (int i = 0; i < output_sizes.count; i++) {
        kiln_dim last_start = kiln_dim_multiply(
            p, kiln_dim_subtract(p, shape.at[first_spatial_axis + i], 1), options.stride.at[i]);
        kiln_dim span = kiln_dim_multiply(p, kiln_dim_subtract(p, filter_shape.at[2 + i], 1),
                                          options.dilation.at[i]);
        kiln_dim excess = kiln_dim_subtract(
            p, kiln_dim_add(p, kiln_dim_add(p, last_start, span), output_padding.at[i] + 1),
            output_sizes.at[i]);
        split_padding(c, kiln_dim_max(p, excess, 0), options.padding_algorithm,
                      &options.padding.at[i], &options.padding.at[spatial_rank + i]);
        output_padding.at[i] =
            kiln_dim_subtract(p, output_padding.at[i], kiln_dim_min(p, excess, 0));
    }
    options.padding_algorithm = KILN_PADDING_EXPLICIT;
    if (spatial_rank == 1)
        return build_conv1d_transpose(c, x, filter, options, output_padding);
    return (spatial_rank == 2 ? kiln_conv2d_transpose
                              : kiln_conv3d_transpose)(p, x, filter, &options, output_padding);
}

/// Extends `offsets`, which is [window elements, windows] over the earlier spatial axes of the
/// padded image, with `axis`, whose padded size is `size`.
static kiln_var extend_window_offsets(const struct conversion *c, kiln_var offsets, int axis,
                                      kiln_dim size, kiln_dim window_size,
                                      const kiln_conv_options *options) {
    kiln_program *p = c->p;
    kiln_dim stride = options->stride.at[axis], dilation = options->dilation.at[axis];
    kiln_dim last_tap = kiln_dim_multiply(p, kiln_dim_subtract(p, window_size, 1), dilation);
    kiln_dim window_count = ceil_divide_dim(c, kiln_dim_subtract(p, size, last_tap), stride);
    kiln_var taps =
        apply_with_scalar(c, kiln_multiply, build_iota(c, window_size, 1, 4), (double)dilation);
    kiln_var starts =
        apply_with_scalar(c, kiln_multiply, build_iota(c, window_count, 3, 4), (double)stride);
    offsets = kiln_multiply(p, kiln_expand_dims(p, offsets, KILN_DIMS(1, 3)),
                            build_dim_scalar(c, KILN_I64, size));
    offsets = kiln_add(p, offsets, kiln_add(p, taps, starts));
    return merge_axes(c, merge_axes(c, offsets, 2, 3), 0, 1);
}

kiln_var sum_windows(const struct conversion *c, kiln_var columns, kiln_dims image_sizes,
                     kiln_dims window_sizes, const kiln_conv_options *options) {
    kiln_program *p = c->p;
    int axes = image_sizes.count;
    REQUIRE(axes > 0 && axes <= KILN_MAX_RANK - 2 && window_sizes.count == axes,
            "the image has %d spatial axes and the window has %d, but they must have the same "
            "number, in [1, %d]",
            axes, window_sizes.count, KILN_MAX_RANK - 2);
    kiln_dims input = get_shape_of_rank(c, columns, 3), before = {2 + axes}, after = before;
    kiln_dim window_size = get_element_count(c, window_sizes);
    kiln_dims shape = {2 + axes, {input.at[0], kiln_dim_floor_divide(p, input.at[1], window_size)}};
    kiln_var offsets = kiln_fill_constant(p, KILN_I64, KILN_SHAPE(1, 1), 0, NULL);
    for (int i = 0; i < axes; i++) {
        before.at[2 + i] = -options->padding.at[i];
        after.at[2 + i] = -options->padding.at[axes + i];
        shape.at[2 + i] =
            kiln_dim_subtract(p, image_sizes.at[i], before.at[2 + i] + after.at[2 + i]);
        offsets =
            extend_window_offsets(c, offsets, i, shape.at[2 + i], window_sizes.at[i], options);
    }
    kiln_var padded = merge_axes(
        c, kiln_fill_constant(p, kiln_var_dtype(p, columns), shape, 0, NULL), 2, 1 + axes);
    columns = check_axis_size(c, columns, 2, get_axis_size(c, offsets, 1));
    columns =
        reshape_exact(c, columns, KILN_SHAPE(shape.at[0], shape.at[1], window_size, input.at[2]));
    padded = kiln_scatter(p, padded, offsets, columns, 2, KILN_SCATTER_ADD);
    return kiln_pad(p, reshape_exact(c, padded, shape), before, after, KILN_PAD_CONSTANT, 0);
}
