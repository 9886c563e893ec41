// Converters for convolution and pooling.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/windows.h"
#include "frontend/importers/onnx/convert.h"

#include <inttypes.h>
#include <math.h>

// ---- Windows

static int get_spatial_rank(const struct conversion *c, kiln_var x) {
    int rank = get_var_rank(c, x) - 2;
    if (rank < 1 || rank > MAX_SPATIAL_RANK)
        UNSUPPORTED_SHAPE(c, "input has %d spatial axes, but must have 1, 2 or 3", rank);
    return rank;
}

/// Returns the `count` entries of attribute `name`. `min_value` is also their default.
static kiln_dims get_per_axis_attribute(const struct conversion *c, const char *name, int count,
                                        kiln_dim min_value) {
    kiln_dims list = get_dims_attribute_or(c, name, make_arithmetic_dims(count, min_value, 0));
    REQUIRE(list.count == count, "attribute %s has %d entries, but must have %d", name, list.count,
            count);
    for (int i = 0; i < count; i++)
        REQUIRE(list.at[i] >= min_value && list.at[i] <= INT32_MAX,
                "%s[%d] is %" PRId64 ", which is out of range [%" PRId64 ", %d]", name, i,
                list.at[i], min_value, INT32_MAX);
    return list;
}

/// The result's `padding` has both ends of each axis, or is empty for automatic padding.
static kiln_conv_options read_window_options(const struct conversion *c, kiln_var x) {
    static const kiln_padding_algorithm algorithms[] = {
        KILN_PADDING_EXPLICIT, KILN_PADDING_EXPLICIT, KILN_PADDING_EXPLICIT, KILN_PADDING_SAME,
        KILN_PADDING_SAME_LOWER};
    int axes = get_spatial_rank(c, x);
    kiln_conv_options options = {get_per_axis_attribute(c, "strides", axes, 1),
                                 get_per_axis_attribute(c, "pads", 2 * axes, 0),
                                 get_per_axis_attribute(c, "dilations", axes, 1),
                                 get_int_attribute(c, "group", 1)};
    options.padding_algorithm = algorithms[GET_ENUM_ATTRIBUTE(c, "auto_pad", "NOTSET", "", "VALID",
                                                              "SAME_UPPER", "SAME_LOWER")];
    if (options.padding_algorithm != KILN_PADDING_EXPLICIT)
        options.padding = KILN_NO_DIMS;
    return options;
}

// ---- Convolution

kiln_var onnx_build_convolution(const struct conversion *c, kiln_var x, kiln_var filter) {
    kiln_conv_options options = read_window_options(c, x);
    return build_convolution(c, x, filter, &options);
}

static kiln_var convert_conv(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return add_channel_bias(c, onnx_build_convolution(c, x, get_operand(c, 1)), 2);
}

static kiln_var convert_conv_transpose(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), filter = get_operand(c, 1);
    kiln_conv_options options = read_window_options(c, x);
    int axes = options.stride.count;
    kiln_dims output_padding = get_per_axis_attribute(c, "output_padding", axes, 0);
    kiln_dims output_sizes = get_dims_attribute_or(c, "output_shape", KILN_NO_DIMS);
    if (output_sizes.count) {
        output_sizes = slice_dims(output_sizes, output_sizes.count - axes, output_sizes.count);
    } else if (options.padding_algorithm != KILN_PADDING_EXPLICIT) {
        output_sizes = slice_dims(get_var_shape(c, x), 2, 2 + axes);
        for (int i = 0; i < axes; i++)
            output_sizes.at[i] = kiln_dim_multiply(c->p, output_sizes.at[i], options.stride.at[i]);
    }
    return add_channel_bias(
        c, build_transposed_convolution(c, x, filter, options, output_padding, output_sizes), 2);
}

// ---- Pooling that the builder does not support, decomposed one axis at a time

enum pooling { MAXIMUM, AVERAGE, NORM };

/// The specification allows only full windows for VALID, regardless of ceil_mode.
static bool uses_ceil_mode(const struct conversion *c) {
    return get_bool_attribute(c, "ceil_mode", false) && !attribute_equals(c, "auto_pad", "VALID");
}

/// The windows along one axis.
struct axis_windows {
    kiln_dim size, before, after, count;
    bool overhangs; ///< Whether the last window may extend past the padding.
};

static struct axis_windows compute_axis_windows(const struct conversion *c, kiln_var x,
                                                const kiln_conv_options *options, int i,
                                                kiln_dim kernel_size) {
    kiln_program *p = c->p;
    struct axis_windows windows = {get_var_shape(c, x).at[2 + i], options->padding.at[i],
                                   options->padding.at[options->stride.count + i]};
    kiln_dim stride = options->stride.at[i],
             window_extent = (kernel_size - 1) * options->dilation.at[i] + 1;
    if (options->padding_algorithm != KILN_PADDING_EXPLICIT)
        split_padding(c, compute_same_padding(c, windows.size, window_extent, stride),
                      options->padding_algorithm, &windows.before, &windows.after);
    kiln_dim input_end = kiln_dim_add(p, windows.size, windows.before);
    kiln_dim max_start =
        kiln_dim_subtract(p, kiln_dim_add(p, input_end, windows.after), window_extent);
    kiln_dim full_count = kiln_dim_add(p, kiln_dim_floor_divide(p, max_start, stride), 1);
    windows.count = full_count;
    if (uses_ceil_mode(c))
        windows.count = kiln_dim_min(p, kiln_dim_add(p, ceil_divide_dim(c, max_start, stride), 1),
                                     ceil_divide_dim(c, input_end, stride));
    windows.overhangs = stride > 1 && windows.count != full_count;
    return windows;
}

/// Whether an average divides by the whole window, even where that extends past the padding. ONNX's
/// tests require that of dilated pools. Others follow ONNX Runtime and PyTorch.
static bool counts_whole_window(const struct conversion *c, const kiln_conv_options *options) {
    bool is_dilated = false;
    for (int i = 0; i < options->dilation.count; i++)
        is_dilated |= options->dilation.at[i] > 1;
    return is_dilated && get_bool_attribute(c, "count_include_pad", false);
}

/// The elements of each window along one axis.
struct window_taps {
    kiln_var indices; ///< [windows, taps], clamped to the input.
    /// Whether each tap is in the input, and whether it counts towards an average. Both have a
    /// trailing axis of size 1 for each later spatial axis.
    kiln_var is_inside, is_counted;
};

static struct window_taps build_window_taps(const struct conversion *c, kiln_var x,
                                            const kiln_conv_options *options, int i,
                                            kiln_dim kernel_size) {
    kiln_program *p = c->p;
    struct axis_windows windows = compute_axis_windows(c, x, options, i, kernel_size);
    int rank = options->stride.count - i + 1;
    kiln_var starts = apply_with_scalar(c, kiln_multiply, build_iota(c, windows.count, 0, rank),
                                        (double)options->stride.at[i]);
    kiln_var offsets = apply_with_scalar(c, kiln_multiply, build_iota(c, kernel_size, 1, rank),
                                         (double)options->dilation.at[i]);
    kiln_var unclamped = kiln_primitive_subtract(p, kiln_add(p, starts, offsets),
                                                 build_dim_scalar(c, KILN_I64, windows.before));
    // Leading padding takes the index of its window's first input element, in case a maximum ties
    // with it.
    kiln_var first =
        apply_with_scalar(c, kiln_primitive_floor_mod, unclamped, (double)options->dilation.at[i]);
    kiln_var clamped = build_clamp(
        c, unclamped, first, build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, windows.size, 1)));
    struct window_taps taps = {reshape_exact(c, clamped, KILN_SHAPE(windows.count, kernel_size)),
                               kiln_primitive_equal(p, clamped, unclamped)};
    kiln_var end = build_dim_scalar(c, KILN_I64, kiln_dim_add(p, windows.size, windows.after));
    taps.is_counted = get_bool_attribute(c, "count_include_pad", false)
                          ? kiln_primitive_less(p, unclamped, end)
                          : taps.is_inside;
    return taps;
}

/// Returns each element's index in the flattened input. If the attribute `storage_order` is set,
/// the spatial axes are column-major.
static kiln_var build_flat_indices(const struct conversion *c, kiln_dims shape) {
    kiln_dims permutation = make_arithmetic_dims(shape.count, 0, 1), stored_shape = shape;
    for (int axis = 2; axis < shape.count && get_bool_attribute(c, "storage_order", false);
         axis++) {
        permutation.at[axis] = shape.count + 1 - axis;
        stored_shape.at[axis] = shape.at[permutation.at[axis]];
    }
    kiln_var indices = kiln_arange(c->p, KILN_I64, get_element_count(c, shape), 0, 1);
    return kiln_transpose(c->p, reshape_exact(c, indices, stored_shape), permutation);
}

/// Reduces the last axis first, so that the first of several equal maxima supplies the index.
static kiln_var pool_by_axes(const struct conversion *c, kiln_var x,
                             const kiln_conv_options *options, kiln_dims kernel_shape) {
    kiln_program *p = c->p;
    enum pooling kind = c->converter->variant;
    kiln_var max_indices = build_flat_indices(c, get_var_shape(c, x));
    for (int i = kernel_shape.count - 1; i >= 0; i--) {
        struct window_taps taps = build_window_taps(c, x, options, i, kernel_shape.at[i]);
        kiln_var window_values =
            build_where(c, taps.is_inside, kiln_gather(p, x, taps.indices, 2 + i),
                        kind == MAXIMUM ? -INFINITY : 0);
        x = (kind == MAXIMUM ? kiln_reduce_max : kiln_reduce_sum)(p, window_values,
                                                                  KILN_DIMS(3 + i), false);
        if (kind == AVERAGE && counts_whole_window(c, options))
            x = apply_with_scalar(c, kiln_primitive_divide, x, (double)kernel_shape.at[i]);
        else if (kind == AVERAGE)
            x = kiln_primitive_divide(
                p, x,
                kiln_reduce_sum(p, cast_to_dtype(c, taps.is_counted, kiln_var_dtype(p, x)),
                                KILN_DIMS(1), false));
        if (!is_result_live(c, 1))
            continue;
        max_indices = kiln_gather(p, max_indices, taps.indices, 2 + i);
        max_indices =
            kiln_gather_elements(p, max_indices, kiln_argmax(p, window_values, 3 + i, true), 3 + i);
        max_indices = kiln_squeeze(p, max_indices, KILN_DIMS(3 + i));
    }
    set_result(c, 1, max_indices);
    return x;
}

// ---- Pooling

static kiln_dims get_kernel_shape(const struct conversion *c, const kiln_conv_options *window) {
    REQUIRE(find_attribute(c, "kernel_shape"), "attribute kernel_shape is missing");
    return get_per_axis_attribute(c, "kernel_shape", window->stride.count, 1);
}

static bool can_use_builder_pool(const struct conversion *c, const kiln_conv_options *window,
                                 const kiln_pool_options *options) {
    bool is_equivalent = !is_result_live(c, 1);
    for (int i = 0, axes = options->kernel_size.count; i < axes; i++)
        is_equivalent &= window->dilation.at[i] == 1 &&
                         options->padding_size.at[i] < options->kernel_size.at[i] &&
                         options->padding_size.at[axes + i] < options->kernel_size.at[i];
    return is_equivalent;
}

static kiln_var convert_lp_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_conv_options window = read_window_options(c, x);
    kiln_dims kernel_shape = get_kernel_shape(c, &window);
    double order = get_int_attribute(c, "p", 2);
    kiln_var powers =
        apply_with_scalar(c, kiln_primitive_power, kiln_primitive_abs(c->p, x), order);
    return apply_with_scalar(c, kiln_primitive_power,
                             pool_by_axes(c, powers, &window, kernel_shape), 1 / order);
}

static kiln_var convert_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_conv_options window = read_window_options(c, x);
    kiln_dims kernel_shape = get_kernel_shape(c, &window);
    kiln_pool_options options = {c->converter->variant == AVERAGE ? KILN_POOL_AVG : KILN_POOL_MAX,
                                 kernel_shape,
                                 window.stride,
                                 window.padding,
                                 uses_ceil_mode(c),
                                 get_bool_attribute(c, "count_include_pad", false),
                                 .padding_algorithm = window.padding_algorithm};
    bool is_equivalent = can_use_builder_pool(c, &window, &options);
    for (int i = 0; i < kernel_shape.count && get_bool_attribute(c, "count_include_pad", false);
         i++) {
        if (!compute_axis_windows(c, x, &window, i, kernel_shape.at[i]).overhangs)
            continue;
        options.inclusive = false; // Elements past the padding are not counted.
        for (int end = 0; end < window.padding.count; end++)
            is_equivalent &= window.padding.at[end] == 0;
    }
    return is_equivalent ? build_pooling(c, x, &options)
                         : pool_by_axes(c, x, &window, kernel_shape);
}

static kiln_var convert_global_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    REQUIRE(rank > 2, "input has rank %d, so it has no spatial axis", rank);
    kiln_dims axes = make_arithmetic_dims(rank - 2, 2, 1);
    return c->converter->builder_op ? reduce_with_builder_op(c, x, axes, true)
                                    : build_p_norm(c, x, get_int_attribute(c, "p", 2), axes, true);
}

// ---- Writing windows back

static kiln_dims infer_unpooled_shape(const struct conversion *c, kiln_var x) {
    kiln_dims shape = get_var_shape(c, x);
    int axes = shape.count - 2;
    kiln_dims kernel_shape = get_per_axis_attribute(c, "kernel_shape", axes, 1);
    kiln_dims strides = get_per_axis_attribute(c, "strides", axes, 1);
    kiln_dims pads = get_per_axis_attribute(c, "pads", 2 * axes, 0);
    for (int i = 0; i < axes; i++)
        shape.at[2 + i] =
            kiln_dim_add(c->p, kiln_dim_multiply(c->p, shape.at[2 + i], strides.at[i]),
                         kernel_shape.at[i] - strides.at[i] - pads.at[i] - pads.at[axes + i]);
    return shape;
}

/// The indices are into the whole flattened result.
static kiln_var convert_max_unpool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = flatten_tensor(c, get_operand(c, 1));
    kiln_dims shape = has_operand(c, 2) ? get_dims_operand(c, 2) : infer_unpooled_shape(c, x);
    kiln_var y =
        flatten_tensor(c, kiln_fill_constant(c->p, kiln_var_dtype(c->p, x), shape, 0, NULL));
    indices = kiln_check_indices(c->p, indices,
                                 build_dim_scalar(c, KILN_I64, get_element_count(c, shape)));
    return reshape_exact(
        c, kiln_scatter(c->p, y, indices, flatten_tensor(c, x), 0, KILN_SCATTER_REPLACE), shape);
}

static kiln_var convert_col2im(const struct conversion *c) {
    kiln_dims image_sizes = get_dims_operand(c, 1), window_sizes = get_dims_operand(c, 2);
    int axes = image_sizes.count;
    kiln_conv_options options = {get_per_axis_attribute(c, "strides", axes, 1),
                                 get_per_axis_attribute(c, "pads", 2 * axes, 0),
                                 get_per_axis_attribute(c, "dilations", axes, 1)};
    return sum_windows(c, get_operand(c, 0), image_sizes, window_sizes, &options);
}

const struct converter onnx_window_converters[] = {
    {"Conv", convert_conv},
    {"ConvTranspose", convert_conv_transpose},
    {"MaxPool", convert_pool, .variant = MAXIMUM, .is_discontinuous = true},
    {"AveragePool", convert_pool, .variant = AVERAGE},
    {"LpPool", convert_lp_pool, .variant = NORM},
    {"MaxUnpool", convert_max_unpool},
    {"Col2Im", convert_col2im},
    {"GlobalMaxPool", convert_global_pool, "reduce_max"},
    {"GlobalAveragePool", convert_global_pool, "reduce_mean"},
    {"GlobalLpPool", convert_global_pool},
    {0},
};
