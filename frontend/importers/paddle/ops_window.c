// Converters for convolution and pooling. A converter's `variant` is its number of spatial axes.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/ranges.h"
#include "frontend/importers/common/windows.h"
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/max_pool.h"
#include "frontend/importers/paddle/quantization.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

// ---- Padding

enum { EXPLICIT, SAME, VALID };

static int get_padding_algorithm(const struct conversion *c) {
    return GET_ENUM_ATTRIBUTE(c, "padding_algorithm", "EXPLICIT", "SAME", "VALID");
}

/// Returns `list`, the attribute `name`. Fails unless it has one entry per spatial axis.
static kiln_dims check_spatial_list(const struct conversion *c, kiln_dims list, const char *name) {
    REQUIRE(list.count == c->converter->variant, "its %s has %d entries, but must have %d", name,
            list.count, c->converter->variant);
    return list;
}

/// Returns the attribute `name`. Fails unless it has one positive entry per spatial axis.
static kiln_dims get_positive_list(const struct conversion *c, const char *name) {
    kiln_dims list = check_spatial_list(c, get_dims_attribute(c, name), name);
    for (int i = 0; i < list.count; i++)
        REQUIRE(list.at[i] > 0, "its %s[%d] is %" PRId64 ", but must be positive", name, i,
                list.at[i]);
    return list;
}

static kiln_dims get_strides(const struct conversion *c) {
    return get_positive_list(c, "strides");
}

static kiln_dims get_spatial_sizes(const struct conversion *c, kiln_var x, int first) {
    int axis_count = c->converter->variant;
    return slice_dims(get_shape_of_rank(c, x, axis_count + 2), first, first + axis_count);
}

/// Returns ceil(length / stride) * stride - length.
static kiln_dim get_alignment_padding(const struct conversion *c, kiln_dim length,
                                      kiln_dim stride) {
    kiln_dim stride_count = ceil_divide_dim(c, length, stride);
    return kiln_dim_subtract(c->p, kiln_dim_multiply(c->p, stride_count, stride), length);
}

/// Paddle interleaves each axis's leading and trailing padding; Kiln lists all leading ones first.
static kiln_dims get_padding(const struct conversion *c, kiln_var x, kiln_dims window) {
    int axis_count = c->converter->variant, algorithm = get_padding_algorithm(c);
    kiln_dims list = {2 * axis_count};
    if (algorithm == EXPLICIT) {
        kiln_dims paddings = get_dims_attribute(c, "paddings");
        REQUIRE(paddings.count == axis_count || paddings.count == 2 * axis_count,
                "its paddings has %d entries, but must have %d or %d", paddings.count, axis_count,
                2 * axis_count);
        for (int i = 0; i < list.count; i++)
            list.at[i / 2 + i % 2 * axis_count] =
                paddings.at[paddings.count == axis_count ? i / 2 : i];
    }
    kiln_dims sizes = get_spatial_sizes(c, x, get_first_spatial_axis(c)), strides = get_strides(c);
    for (int i = 0; i < axis_count && algorithm == SAME; i++) {
        kiln_dim total = compute_same_padding(c, sizes.at[i], window.at[i], strides.at[i]);
        split_padding(c, total, KILN_PADDING_SAME, &list.at[i], &list.at[axis_count + i]);
    }
    return list;
}

// ---- Convolution

static kiln_conv_options read_conv_options(const struct conversion *c, kiln_var x,
                                           kiln_var filter) {
    kiln_conv_options options = {
        get_strides(c), get_padding(c, x, get_spatial_sizes(c, filter, 2)),
        check_spatial_list(c, get_dims_attribute(c, "dilations"), "dilations"),
        get_int_attribute(c, "groups", 1), paddle_get_data_format(c)};
    for (int i = 0; i < options.dilation.count && get_padding_algorithm(c) == SAME; i++)
        options.dilation.at[i] = 1; // Paddle ignores them.
    return options;
}

static kiln_var convert_conv(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), filter = get_weights_operand(c, 1);
    kiln_conv_options options = read_conv_options(c, x, filter);
    if (get_padding_algorithm(c) == SAME) {
        options.padding = KILN_NO_DIMS;
        options.padding_algorithm = KILN_PADDING_SAME;
    }
    return build_convolution(c, x, filter, &options);
}

/// An output_size becomes output padding: its difference from the size of the unpadded result.
static kiln_var convert_conv_transpose(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), filter = get_operand(c, 1);
    kiln_conv_options options = read_conv_options(c, x, filter);
    kiln_dims output_size =
        has_argument(c, 2, "output_size") ? get_dims_argument(c, 2, "output_size") : KILN_NO_DIMS;
    kiln_dims output_padding =
        output_size.count ? KILN_NO_DIMS : get_dims_attribute(c, "output_padding");
    kiln_var result =
        build_transposed_convolution(c, x, filter, options, output_padding, KILN_NO_DIMS);
    if (output_size.count == 0)
        return result;
    kiln_dims sizes = get_spatial_sizes(c, result, get_first_spatial_axis(c));
    output_padding = check_spatial_list(c, output_size, "output_size");
    for (int i = 0; i < output_padding.count; i++)
        output_padding.at[i] = kiln_dim_subtract(c->p, output_padding.at[i], sizes.at[i]);
    return build_transposed_convolution(c, x, filter, options, output_padding, KILN_NO_DIMS);
}

// ---- Pooling

/// Whether the builder's pooling equals Paddle's. Paddle keeps windows that lie wholly in the
/// padding, and its average counts no more trailing padding than there is leading padding.
static bool builder_pooling_matches(const kiln_pool_options *options) {
    bool matches = true;
    for (int i = 0, axis_count = options->kernel_size.count; i < axis_count; i++) {
        kiln_dim leading = options->padding_size.at[i],
                 trailing = options->padding_size.at[axis_count + i];
        if (!kiln_dim_is_constant(leading) || !kiln_dim_is_constant(trailing))
            return false;
        double window = options->kernel_size.at[i];
        double overhang =
            (double)trailing + (options->ceil_mode ? options->stride_size.at[i] - 1 : 0);
        matches &=
            leading < window && overhang < window && !(options->inclusive && overhang > leading);
    }
    return matches;
}

/// Returns Paddle's divisor of the average along spatial axis `i`, for each of `window_count`
/// windows, as a fraction of the kernel size. `size` is the input's size along that axis.
static kiln_var build_divisor_fraction(const struct conversion *c, const kiln_pool_options *options,
                                       int i, kiln_dim size, kiln_dim window_count) {
    kiln_dim leading = options->padding_size.at[i];
    kiln_var first = kiln_primitive_negative(c->p, build_dim_scalar(c, KILN_I64, leading));
    kiln_var starts = build_range_of_length(
        c, first, build_dim_scalar(c, KILN_I64, options->stride_size.at[i]), window_count);
    kiln_var ends = apply_with_scalar(c, kiln_add, starts, options->kernel_size.at[i]);
    kiln_dim limit = kiln_dim_add(c->p, size, options->inclusive ? leading : 0);
    ends = kiln_primitive_min(c->p, ends, build_dim_scalar(c, KILN_I64, limit));
    if (!options->inclusive)
        starts = apply_with_scalar(c, kiln_primitive_max, starts, 0);
    kiln_var element_counts =
        cast_to_dtype(c, kiln_primitive_subtract(c->p, ends, starts), get_declared_result_dtype(c));
    return apply_with_scalar(c, kiln_primitive_divide, element_counts, options->kernel_size.at[i]);
}

/// An average's divisor is the kernel size, whatever the padding.
static kiln_var pool_padded_input(const struct conversion *c, kiln_var x,
                                  const kiln_pool_options *options) {
    int axis_count = options->kernel_size.count, first = get_first_spatial_axis(c),
        rank = axis_count + 2;
    kiln_dims sizes = get_spatial_sizes(c, x, first), before = {rank}, after = {rank};
    for (int i = 0; i < axis_count; i++) {
        kiln_dim leading = options->padding_size.at[i],
                 trailing = options->padding_size.at[axis_count + i];
        kiln_dim padded = kiln_dim_add(c->p, kiln_dim_add(c->p, leading, trailing), sizes.at[i]);
        kiln_dim last_start = kiln_dim_subtract(c->p, padded, options->kernel_size.at[i]);
        before.at[first + i] = leading;
        after.at[first + i] = kiln_dim_add(
            c->p, trailing,
            options->ceil_mode ? get_alignment_padding(c, last_start, options->stride_size.at[i])
                               : 0);
    }
    bool is_average = options->pool_type == KILN_POOL_AVG;
    x = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, is_average ? 0 : -FLT_MAX);
    return build_pooling(c, x,
                         &(kiln_pool_options){options->pool_type, options->kernel_size,
                                              options->stride_size,
                                              .data_format = options->data_format});
}

static kiln_var pad_and_pool(const struct conversion *c, kiln_var x,
                             const kiln_pool_options *options) {
    int first = get_first_spatial_axis(c), rank = options->kernel_size.count + 2;
    kiln_dims sizes = get_spatial_sizes(c, x, first);
    x = pool_padded_input(c, x, options);
    kiln_dims window_counts = get_spatial_sizes(c, x, first);
    for (int i = 0; i < sizes.count && options->pool_type == KILN_POOL_AVG; i++) {
        kiln_var fraction = build_divisor_fraction(c, options, i, sizes.at[i], window_counts.at[i]);
        x = kiln_primitive_divide(c->p, x, reshape_for_broadcast(c, fraction, first + i, rank));
    }
    return x;
}

/// Paddle rounds its window count towards zero, so an input that is shorter than the kernel by less
/// than a stride still has one window. This adds trailing padding to the same effect.
static void pad_short_input(const struct conversion *c, kiln_var x, kiln_pool_options *options) {
    kiln_dims sizes = get_spatial_sizes(c, x, get_first_spatial_axis(c));
    for (int i = 0, axis_count = options->kernel_size.count; i < axis_count; i++) {
        kiln_dim *trailing = &options->padding_size.at[axis_count + i];
        kiln_dim min_size =
            kiln_dim_subtract(c->p, options->kernel_size.at[i],
                              kiln_dim_add(c->p, options->padding_size.at[i], *trailing));
        if (min_size <= 1)
            continue;
        kiln_dim missing = kiln_dim_max(c->p, kiln_dim_subtract(c->p, min_size, sizes.at[i]), 0);
        *trailing = kiln_dim_add(
            c->p, *trailing,
            kiln_dim_min(c->p, missing, kiln_dim_subtract(c->p, options->stride_size.at[i], 1)));
    }
}

static kiln_pool_options read_pool_options(const struct conversion *c, kiln_var x,
                                           kiln_pool_type type) {
    kiln_dims dilations = get_dims_attribute_or(c, "dilations", KILN_NO_DIMS);
    for (int i = 0; i < dilations.count; i++)
        if (dilations.at[i] != 1)
            UNSUPPORTED("its dilations[%d] is %" PRId64 ", and Kiln supports only 1", i,
                        dilations.at[i]);
    kiln_pool_options options = {type,
                                 .global_pooling = get_bool_attribute(c, "global_pooling", false),
                                 .adaptive = get_bool_attribute(c, "adaptive", false),
                                 .data_format = paddle_get_data_format(c)};
    if (!options.global_pooling)
        options.kernel_size =
            check_spatial_list(c, get_dims_argument(c, 1, "kernel_size"), "kernel_size");
    if (options.global_pooling || options.adaptive)
        return options;
    options.stride_size = get_strides(c);
    options.padding_size = get_padding(c, x, options.kernel_size);
    options.ceil_mode = get_bool_attribute(c, "ceil_mode", false);
    options.inclusive =
        options.pool_type == KILN_POOL_AVG && !get_bool_attribute(c, "exclusive", true);
    return options;
}

static kiln_var convert_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    get_shape_of_rank(c, x, c->converter->variant + 2);
    kiln_pool_options options =
        read_pool_options(c, x, GET_ENUM_ATTRIBUTE(c, "pooling_type", "max", "avg"));
    if (is_result_live(c, 1))
        return pool_with_indices(c, x, &options);
    if (options.global_pooling || options.adaptive)
        return build_pooling(c, x, &options);
    if (get_padding_algorithm(c) == SAME && !options.ceil_mode && !options.inclusive) {
        options.padding_size = KILN_NO_DIMS;
        options.padding_algorithm = KILN_PADDING_SAME;
    } else if (!builder_pooling_matches(&options)) {
        return pad_and_pool(c, x, &options);
    } else if (!options.ceil_mode && !options.inclusive) {
        pad_short_input(c, x, &options);
    }
    return build_pooling(c, x, &options);
}

/// sum(x^p)^(1/p) over each window. Unlike a norm, it takes no absolute value.
static kiln_var convert_lp_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_pool_options options = read_pool_options(c, x, KILN_POOL_AVG);
    if (options.global_pooling || options.adaptive)
        UNSUPPORTED("its global_pooling or adaptive is true, and Kiln supports only false");
    double order = get_float_attribute(c, "norm_type", 0);
    REQUIRE(order != 0, "its norm_type is 0");
    if (order == INFINITY) {
        options.pool_type = KILN_POOL_MAX;
        return pool_padded_input(c, x, &options);
    }
    x = order == 2 ? convert_square(c) : apply_with_scalar(c, kiln_primitive_power, x, order);
    kiln_var tap_count =
        build_dim_scalar(c, kiln_var_dtype(c->p, x), get_element_count(c, options.kernel_size));
    x = kiln_multiply(c->p, pool_padded_input(c, x, &options), tap_count);
    return order == 2 ? kiln_primitive_sqrt(c->p, x)
                      : apply_with_scalar(c, kiln_primitive_power, x, 1 / order);
}

static kiln_var convert_fractional_max_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    get_shape_of_rank(c, x, c->converter->variant + 2);
    kiln_dims kernel_size =
        check_spatial_list(c, get_dims_attribute(c, "kernel_size"), "kernel_size");
    return pool_fractionally(c, x, get_positive_list(c, "output_size"), kernel_size);
}

/// Each element goes to its index in the flattened spatial axes, and the rest are 0.
static kiln_var convert_unpool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int last_axis = c->converter->variant + 1;
    kiln_dims shape = get_shape_of_rank(c, x, last_axis + 1),
              sizes = get_dims_argument(c, 2, "output_size");
    check_spatial_list(c, sizes, "output_size");
    for (int i = 0; i < sizes.count; i++)
        shape.at[2 + i] = sizes.at[i];
    kiln_var zeros = kiln_fill_constant(
        c->p, kiln_var_dtype(c->p, x),
        KILN_SHAPE(shape.at[0], shape.at[1], get_element_count(c, sizes)), 0, NULL);
    kiln_var indices = cast_to_dtype(c, merge_axes(c, get_operand(c, 1), 2, last_axis), KILN_I64);
    indices = kiln_check_indices(c->p, indices,
                                 build_dim_scalar(c, KILN_I64, get_element_count(c, sizes)));
    return reshape_exact(c,
                         kiln_scatter_elements(c->p, zeros, indices, merge_axes(c, x, 2, last_axis),
                                               2, KILN_SCATTER_REPLACE),
                         shape);
}

// ---- Patches

/// The attribute `paddings` is top, left, bottom and right, which is Kiln's order too.
static kiln_conv_options read_patch_options(const struct conversion *c) {
    kiln_dims paddings = get_dims_attribute(c, "paddings");
    REQUIRE(paddings.count == 4, "its paddings has %d entries, but must have 4", paddings.count);
    return (kiln_conv_options){get_strides(c), paddings, get_positive_list(c, "dilations")};
}

/// Replaces spatial axis `i` of the padded `x` with two: the taps, and the patches.
static kiln_var gather_patches(const struct conversion *c, kiln_var x,
                               const kiln_conv_options *options, int i) {
    kiln_program *p = c->p;
    kiln_dim tap_count = get_positive_list(c, "kernel_sizes").at[i], stride = options->stride.at[i],
             dilation = options->dilation.at[i];
    kiln_dim start_count = kiln_dim_subtract(p, get_axis_size(c, x, 2 + i),
                                             kiln_dim_multiply(p, dilation, tap_count - 1));
    kiln_var starts =
        kiln_arange(p, KILN_I64, ceil_divide_dim(c, start_count, stride), 0, (double)stride);
    kiln_var offsets = kiln_arange(p, KILN_I64, tap_count, 0, (double)dilation);
    return kiln_gather(p, x, kiln_add(p, starts, reshape_for_broadcast(c, offsets, 0, 2)), 2 + i);
}

/// [batch, channels, height, width] becomes [batch, channels * taps, patches].
static kiln_var convert_unfold(const struct conversion *c) {
    kiln_conv_options options = read_patch_options(c);
    const kiln_dim *padding = options.padding.at;
    kiln_var x = kiln_pad(c->p, get_operand(c, 0), KILN_DIMS(0, 0, padding[0], padding[1]),
                          KILN_DIMS(0, 0, padding[2], padding[3]), KILN_PAD_CONSTANT, 0);
    x = gather_patches(c, gather_patches(c, x, &options, 1), &options, 0);
    return merge_axes(c, merge_axes(c, move_axis(c, x, 4, 3), 4, 5), 1, 3);
}

static kiln_var convert_fold(const struct conversion *c) {
    kiln_conv_options options = read_patch_options(c);
    return sum_windows(c, get_operand(c, 0), get_positive_list(c, "output_sizes"),
                       get_positive_list(c, "kernel_sizes"), &options);
}

const struct converter paddle_window_converters[] = {
    {"conv2d", convert_conv, .variant = 2},
    {"depthwise_conv2d", convert_conv, .variant = 2},
    {"conv3d", convert_conv, .variant = 3},
    {"conv2d_transpose", convert_conv_transpose, .variant = 2},
    {"depthwise_conv2d_transpose", convert_conv_transpose, .variant = 2},
    {"conv3d_transpose", convert_conv_transpose, .variant = 3},
    {"pool2d", convert_pool, .variant = 2},
    {"pool3d", convert_pool, .variant = 3},
    {"max_pool2d_with_index", convert_pool, .variant = 2},
    {"max_pool3d_with_index", convert_pool, .variant = 3},
    {"fractional_max_pool2d", convert_fractional_max_pool, .variant = 2},
    {"fractional_max_pool3d", convert_fractional_max_pool, .variant = 3},
    {"lp_pool2d", convert_lp_pool, .variant = 2},
    {"unpool", convert_unpool, .variant = 2},
    {"unpool3d", convert_unpool, .variant = 3},
    {"unfold", convert_unfold, .variant = 2},
    {"fold", convert_fold, .variant = 2},
    {0},
};
