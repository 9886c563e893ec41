#include "frontend/importers/paddle/max_pool.h"

#include "frontend/importers/common/windows.h"

#include <float.h>
#include <math.h>

/// The windows along one axis. Window i is [starts[i], ends[i]), clipped to the input.
struct axis_windows {
    kiln_var starts, ends; ///< i64 vectors.
    kiln_dim max_length;
};

/// Pools `axis` of `x`. `*indices` has the flat indices within the later axes, which have
/// `inner_count` elements in the input, or is unset if there are none.
static kiln_var pool_axis(const struct conversion *c, kiln_var x, int axis,
                          const struct axis_windows *windows, kiln_dim inner_count,
                          kiln_var *indices) {
    kiln_program *p = c->p;
    int rank = get_var_rank(c, x);
    kiln_var last_index =
        build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, get_axis_size(c, x, axis), 1));
    kiln_var firsts = kiln_relu(p, windows->starts);
    kiln_var lasts =
        kiln_primitive_min(p, apply_with_scalar(c, kiln_add, windows->ends, -1), last_index);
    kiln_var has_elements =
        reshape_for_broadcast(c, kiln_primitive_less_equal(p, firsts, lasts), axis, rank);
    lasts = kiln_relu(p, lasts);
    // A short window repeats its last element, which changes neither the maximum nor its index.
    kiln_var taps = kiln_add(p, firsts, build_iota(c, windows->max_length, 0, 2));
    kiln_var values = kiln_gather(p, x, kiln_primitive_min(p, taps, lasts), axis);
    kiln_var selected = kiln_argmax(p, values, axis, false);
    selected = kiln_add(p, selected, reshape_for_broadcast(c, firsts, axis, rank));
    selected = kiln_primitive_min(p, selected, reshape_for_broadcast(c, lasts, axis, rank));
    kiln_var flat = kiln_multiply(p, selected, build_dim_scalar(c, KILN_I64, inner_count));
    if (indices->id)
        flat = kiln_add(p, flat, kiln_gather_elements(p, *indices, selected, axis));
    // Adding INT32_MIN marks a window with no elements, through all the earlier axes.
    *indices = build_where(c, has_elements, flat, INT32_MIN);
    return build_where(c, has_elements, kiln_reduce_max(p, values, KILN_DIMS(axis), false),
                       -FLT_MAX);
}

/// Pools the last axis first, so that the first of several equal maxima supplies the index.
static kiln_var pool_windows(const struct conversion *c, kiln_var x,
                             const struct axis_windows *windows) {
    kiln_dims shape = get_var_shape(c, x);
    kiln_var indices = KILN_NO_VAR;
    for (int axis = shape.count - 1; axis >= 2; axis--)
        x = pool_axis(c, x, axis, &windows[axis - 2],
                      multiply_dims(c, shape, axis + 1, shape.count), &indices);
    set_result(c, 1,
               cast_to_dtype(c, apply_with_scalar(c, kiln_primitive_max, indices, -1), KILN_I32));
    return x;
}

// ---- Regular and adaptive windows

static struct axis_windows make_adaptive_windows(const struct conversion *c, kiln_dim size,
                                                 kiln_dim count) {
    kiln_program *p = c->p;
    REQUIRE(count != 0, "its output size is 0");
    kiln_var size_scalar = build_dim_scalar(c, KILN_I64, size),
             divisor = build_dim_scalar(c, KILN_I64, count);
    kiln_var products = kiln_multiply(p, build_iota(c, count, 0, 1), size_scalar);
    kiln_var rounding =
        build_dim_scalar(c, KILN_I64, kiln_dim_add(p, size, kiln_dim_subtract(p, count, 1)));
    struct axis_windows windows = {kiln_primitive_floor_divide(p, products, divisor)};
    windows.ends = kiln_primitive_floor_divide(p, kiln_add(p, products, rounding), divisor);
    windows.max_length = kiln_dim_add(p, ceil_divide_dim(c, size, count), 1);
    return windows;
}

static struct axis_windows make_regular_windows(const struct conversion *c, kiln_dim size,
                                                const kiln_pool_options *options, int i) {
    kiln_program *p = c->p;
    kiln_dim length = options->kernel_size.at[i], stride = options->stride_size.at[i],
             before = options->padding_size.at[i],
             after = options->padding_size.at[options->kernel_size.count + i];
    kiln_dim last_start =
        kiln_dim_subtract(p, kiln_dim_add(p, size, kiln_dim_add(p, before, after)), length);
    // Paddle's division rounds towards zero, so a slightly short input still has one window.
    last_start = kiln_dim_add(p, last_start, options->ceil_mode ? stride - 1 : 0);
    last_start =
        kiln_dim_max(p, last_start, kiln_dim_min(p, kiln_dim_add(p, last_start, stride - 1), 0));
    kiln_dim count = kiln_dim_add(p, kiln_dim_floor_divide(p, last_start, stride), 1);
    kiln_var starts = kiln_arange(p, KILN_I64, count, 0, (double)stride);
    starts = kiln_primitive_subtract(p, starts, build_dim_scalar(c, KILN_I64, before));
    return (struct axis_windows){starts, kiln_add(p, starts, build_dim_scalar(c, KILN_I64, length)),
                                 length};
}

/// Returns tap `tap` of every regular window of `padded`, in row-major order, and sets `*offset` to
/// its distance from the window's start in an input of `shape`.
static kiln_var slice_tap(const struct conversion *c, kiln_var padded, kiln_dims shape,
                          const kiln_pool_options *options, int64_t tap, kiln_dim *offset) {
    *offset = 0;
    for (int axis = shape.count - 1; axis >= 2; axis--) {
        kiln_dim length = options->kernel_size.at[axis - 2], start = tap % length;
        kiln_dim end = kiln_dim_add(c->p, get_axis_size(c, padded, axis), start + 1 - length);
        padded = kiln_slice(c->p, padded, KILN_DIMS(axis), KILN_DIMS(start), KILN_DIMS(end),
                            KILN_DIMS(options->stride_size.at[axis - 2]));
        *offset = kiln_dim_add(
            c->p, *offset,
            kiln_dim_multiply(c->p, start, multiply_dims(c, shape, axis + 1, shape.count)));
        tap /= length;
    }
    return padded;
}

/// Pads `x` with -infinity so that its regular `windows` fit exactly.
static kiln_var pad_to_windows(const struct conversion *c, kiln_var x,
                               const kiln_pool_options *options,
                               const struct axis_windows *windows) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, x), before = {shape.count}, after = {shape.count};
    for (int i = 0; i < shape.count - 2; i++) {
        kiln_dim last_window = kiln_dim_subtract(p, get_axis_size(c, windows[i].starts, 0), 1);
        kiln_dim extent =
            kiln_dim_add(p, kiln_dim_multiply(p, last_window, options->stride_size.at[i]),
                         windows[i].max_length);
        before.at[2 + i] = options->padding_size.at[i];
        after.at[2 + i] =
            kiln_dim_subtract(p, extent, kiln_dim_add(p, shape.at[2 + i], before.at[2 + i]));
    }
    return kiln_pad(p, x, before, after, KILN_PAD_CONSTANT, -INFINITY);
}

/// Compares the `tap_count` taps of regular windows elementwise, which fuses into one kernel.
static kiln_var pool_unrolled(const struct conversion *c, kiln_var x,
                              const kiln_pool_options *options, const struct axis_windows *windows,
                              int64_t tap_count) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, x);
    kiln_var padded = pad_to_windows(c, x, options, windows);
    kiln_var maxima = build_scalar_like(c, x, -FLT_MAX), offsets = build_scalar(c, KILN_I32, -1);
    for (int64_t tap = 0; tap < tap_count; tap++) {
        kiln_dim offset = 0;
        kiln_var values = slice_tap(c, padded, shape, options, tap, &offset);
        kiln_var is_greater = kiln_primitive_greater(p, values, maxima);
        offsets = kiln_select(p, is_greater, build_dim_scalar(c, KILN_I32, offset), offsets);
        maxima = kiln_primitive_max(p, maxima, values);
    }
    kiln_var indices = offsets;
    for (int axis = 2; axis < shape.count; axis++) {
        kiln_var inner_count =
            build_dim_scalar(c, KILN_I64, multiply_dims(c, shape, axis + 1, shape.count));
        kiln_var starts =
            cast_to_dtype(c, kiln_multiply(p, windows[axis - 2].starts, inner_count), KILN_I32);
        indices = kiln_add(p, indices, reshape_for_broadcast(c, starts, axis, shape.count));
    }
    set_result(c, 1,
               build_where(c, apply_with_scalar(c, kiln_primitive_greater_equal, offsets, 0),
                           indices, -1));
    return maxima;
}

/// Returns the number of taps of a regular window, or 0 if it is dynamic or too large to unroll.
static int64_t count_unrolled_taps(const kiln_pool_options *options) {
    enum { MAX_TAPS = 9 };
    int64_t count = !options->global_pooling && !options->adaptive;
    for (int i = 0; i < options->kernel_size.count; i++) {
        kiln_dim length = options->kernel_size.at[i];
        count *= kiln_dim_is_constant(length) && length > 0 && length <= MAX_TAPS ? length : 0;
    }
    return count <= MAX_TAPS ? count : 0;
}

kiln_var pool_with_indices(const struct conversion *c, kiln_var x,
                           const kiln_pool_options *options) {
    kiln_dims shape = get_var_shape(c, x);
    struct axis_windows windows[MAX_SPATIAL_RANK] = {0};
    for (int i = 0; i < shape.count - 2; i++)
        windows[i] = options->global_pooling ? make_adaptive_windows(c, shape.at[2 + i], 1)
                     : options->adaptive
                         ? make_adaptive_windows(c, shape.at[2 + i], options->kernel_size.at[i])
                         : make_regular_windows(c, shape.at[2 + i], options, i);
    int64_t tap_count = count_unrolled_taps(options);
    return tap_count ? pool_unrolled(c, x, options, windows, tap_count)
                     : pool_windows(c, x, windows);
}

// ---- Fractional windows. Paddle computes their bounds in f32.

/// Returns the largest offset for which `count` disjoint windows, `step` apart, fit in `size`.
static kiln_var build_max_offset(const struct conversion *c, kiln_dim size, kiln_dim count,
                                 kiln_var step) {
    kiln_program *p = c->p;
    kiln_dim min_length = kiln_dim_floor_divide(p, size, count);
    kiln_var first_limit = build_dim_scalar(c, KILN_F32, kiln_dim_add(p, min_length, 2));
    first_limit = apply_with_scalar(c, kiln_add, kiln_primitive_divide(p, first_limit, step), -1);
    kiln_var last_limit =
        build_dim_scalar(c, KILN_F32, kiln_dim_add(p, kiln_dim_subtract(p, size, min_length), 1));
    last_limit = apply_with_scalar(c, kiln_add, kiln_primitive_divide(p, last_limit, step),
                                   1 - (double)count);
    return kiln_primitive_min(p, first_limit, last_limit);
}

/// Bound i is trunc((i + offset) * step) - trunc(offset * step).
static struct axis_windows make_fractional_windows(const struct conversion *c, kiln_dim size,
                                                   kiln_dim count, kiln_dim length) {
    kiln_program *p = c->p;
    kiln_dim interval_count = length > 0 && count > 1 ? count - 1 : count;
    kiln_var span = build_dim_scalar(c, KILN_F32, kiln_dim_subtract(p, size, length));
    kiln_var step = apply_with_scalar(c, kiln_primitive_divide, span, (double)interval_count);
    kiln_var offset = build_scalar(c, KILN_F32, get_float_attribute(c, "random_u", 0));
    if (length <= 0)
        offset = kiln_multiply(p, offset, build_max_offset(c, size, count, step));
    kiln_var bounds =
        kiln_add(p, kiln_arange(p, KILN_F32, kiln_dim_add(p, count, 1), 0, 1), offset);
    bounds = cast_to_dtype(c, kiln_multiply(p, bounds, step), KILN_I64);
    bounds = kiln_primitive_subtract(p, bounds, select_index(c, bounds, 0, 0));
    kiln_var starts = slice_axis(c, bounds, 0, 0, count);
    if (length > 0)
        return (struct axis_windows){starts, apply_with_scalar(c, kiln_add, starts, (double)length),
                                     length};
    return (struct axis_windows){starts, slice_axis(c, bounds, 0, 1, INT64_MAX),
                                 kiln_dim_add(p, ceil_divide_dim(c, size, count), 1)};
}

kiln_var pool_fractionally(const struct conversion *c, kiln_var x, kiln_dims output_size,
                           kiln_dims kernel_size) {
    double offset = get_float_attribute(c, "random_u", 0);
    if (!(offset > 0 && offset < 1))
        UNSUPPORTED("its random_u is %g, and Kiln supports only a fixed offset in (0, 1)", offset);
    struct axis_windows windows[MAX_SPATIAL_RANK] = {0};
    for (int i = 0; i < output_size.count; i++)
        windows[i] = make_fractional_windows(c, get_axis_size(c, x, 2 + i), output_size.at[i],
                                             kernel_size.at[i]);
    return pool_windows(c, x, windows);
}
