// Converters for resizing, and for sampling at a grid of points.
#include "base/dim.h"
#include "frontend/importers/common/affine_grid.h"
#include "frontend/importers/common/sampling.h"
#include "frontend/importers/paddle/convert.h"

#include <math.h>

// ---- Resizing. The converter's `variant` is the resize mode.

enum { OUT_SIZE = 1, SIZE_TUPLE, SCALE_TENSOR }; // The operands.

struct resize_geometry {
    kiln_dims axes, input_sizes, output_sizes;
    kiln_var scales; ///< An f64 per axis. Unset if the sizes imply the scales.
};

/// Paddle 2 multiplies in f32, where 10 * 0.7f is 7. Paddle 3 multiplies in f64, where it is less.
static kiln_dim scale_size(const struct conversion *c, kiln_dim size, kiln_var scale) {
    return scale_dim(c, size, follows_paddle_2(c) ? cast_to_dtype(c, scale, KILN_F32) : scale);
}

static void scale_by_tensor(const struct conversion *c, struct resize_geometry *r) {
    kiln_var scale_tensor =
        flatten_tensor(c, cast_to_dtype(c, get_operand(c, SCALE_TENSOR), KILN_F64));
    r->scales = build_broadcast(c, scale_tensor, KILN_SHAPE(r->axes.count));
    for (int i = 0; i < r->axes.count && !has_operand(c, OUT_SIZE); i++)
        r->output_sizes.at[i] =
            scale_size(c, r->input_sizes.at[i], select_index(c, r->scales, 0, i));
}

static void scale_by_attribute(const struct conversion *c, struct resize_geometry *r,
                               const double *scales) {
    bool is_implied_by_sizes = !has_operand(c, OUT_SIZE);
    for (int i = 0; i < r->axes.count; i++) {
        r->output_sizes.at[i] =
            scale_size(c, r->input_sizes.at[i], build_scalar(c, KILN_F64, scales[i]));
        is_implied_by_sizes &= scales[i] == floor(scales[i]);
    }
    if (!is_implied_by_sizes)
        r->scales = build_constant(c, KILN_F64, KILN_SHAPE(r->axes.count), scales, r->axes.count);
}

/// The output size comes from the last present of: the attributes out_d, out_h and out_w; the
/// attribute scale; the operands SCALE_TENSOR, OUT_SIZE and SIZE_TUPLE.
static struct resize_geometry read_resize_geometry(const struct conversion *c, kiln_dims shape) {
    static const char *const names[] = {"out_d", "out_h", "out_w"};
    int count = shape.count - 2;
    REQUIRE(count >= 1 && count <= COUNT_OF(names),
            "its input has rank %d, but must have rank 3, 4 or 5", shape.count);
    struct resize_geometry r = {{count}, {count}, {count}};
    for (int i = 0; i < count; i++) {
        r.axes.at[i] = get_first_spatial_axis(c) + i;
        r.input_sizes.at[i] = shape.at[r.axes.at[i]];
        r.output_sizes.at[i] = get_int_attribute(c, names[COUNT_OF(names) - count + i], -1);
    }
    const struct model_attribute *scales = find_attribute(c, "scale");
    bool has_size_tuple = has_operand(c, SIZE_TUPLE);
    if (!has_size_tuple && has_operand(c, SCALE_TENSOR))
        scale_by_tensor(c, &r);
    else if (!has_size_tuple && scales && scales->count >= count)
        scale_by_attribute(c, &r, scales->numbers);
    if (has_size_tuple || has_operand(c, OUT_SIZE))
        r.output_sizes = get_dims_operand(c, has_size_tuple ? SIZE_TUPLE : OUT_SIZE);
    REQUIRE(r.output_sizes.count == count, "its output size has %d entries, but must have %d",
            r.output_sizes.count, count);
    return r;
}

/// Whether the step along an axis of output size 1 is 0. Paddle does this only for 2 spatial axes.
static bool zeroes_step_at_size_one(const struct resize_geometry *r) {
    return r->axes.count == 2;
}

/// Returns the distance, in input elements, between adjacent output elements along each axis. If no
/// size changes it is 1, whatever the scales.
static kiln_var build_source_steps(const struct conversion *c, const struct resize_geometry *r) {
    kiln_var input_sizes = kiln_dims_tensor(c->p, KILN_F64, r->input_sizes);
    kiln_var output_sizes = kiln_dims_tensor(c->p, KILN_F64, r->output_sizes);
    kiln_var steps =
        r->scales.id ? kiln_primitive_divide(c->p, build_scalar_like(c, output_sizes, 1), r->scales)
                     : kiln_primitive_divide(c->p, input_sizes, output_sizes);
    if (zeroes_step_at_size_one(r))
        steps =
            build_where(c, apply_with_scalar(c, kiln_primitive_greater, output_sizes, 1), steps, 0);
    if (!r->scales.id)
        return steps;
    kiln_var changed = kiln_primitive_not_equal(c->p, input_sizes, output_sizes);
    return build_where(c, kiln_reduce_any(c->p, changed, KILN_NO_DIMS, false), steps, 1);
}

static bool needs_steps(const struct resize_geometry *r, kiln_resize_coordinates coordinates) {
    bool may_have_size_one = false;
    for (int i = 0; i < r->output_sizes.count && zeroes_step_at_size_one(r); i++)
        may_have_size_one |=
            r->output_sizes.at[i] == 1 || !kiln_dim_is_constant(r->output_sizes.at[i]);
    return coordinates != KILN_ALIGN_CORNERS &&
           (r->scales.id || (coordinates == KILN_HALF_PIXEL && may_have_size_one));
}

static kiln_resize_coordinates get_coordinate_mode(const struct conversion *c,
                                                   kiln_resize_mode mode) {
    if (get_bool_attribute(c, "align_corners", true))
        return KILN_ALIGN_CORNERS;
    bool is_half_pixel = mode == KILN_RESIZE_CUBIC ||
                         (mode == KILN_RESIZE_LINEAR && get_int_attribute(c, "align_mode", 1) == 0);
    return is_half_pixel ? KILN_HALF_PIXEL : KILN_ASYMMETRIC;
}

// Paddle computes the source index of a nearest neighbour in f32, whatever the element type.

/// Whether the builder's resize can select another element than Paddle along the axis `index` of
/// `r`: it computes in f64 for f64, repeats elements exactly for an integer factor, and rounds to
/// nearest by adding 0.5. The last two matter from a factor of 41, as 41 * (1 / 41.f) is below 1.
static bool builder_may_differ(const struct conversion *c, const struct resize_geometry *r,
                               int index, kiln_resize_coordinates coordinates) {
    enum { MAX_EXACT_FACTOR = 40 };
    kiln_dim input_size = r->input_sizes.at[index], output_size = r->output_sizes.at[index];
    if (kiln_var_dtype(c->p, get_operand(c, 0)) == KILN_F64)
        return true;
    if (input_size == 0 ||
        dim_is_provably_le(output_size, kiln_dim_multiply(c->p, input_size, MAX_EXACT_FACTOR)))
        return false;
    kiln_dim factor = kiln_dim_floor_divide(c->p, output_size, input_size);
    return coordinates == KILN_ALIGN_CORNERS ||
           (kiln_dim_is_constant(factor) && (float)factor * (1 / (float)factor) < 1);
}

/// The source index of each element of the result along the axis `index` of `r`.
static kiln_var find_nearest_indices(const struct conversion *c, const struct resize_geometry *r,
                                     int index, kiln_resize_coordinates coordinates) {
    kiln_dim last = kiln_dim_subtract(c->p, r->input_sizes.at[index], 1),
             count = r->output_sizes.at[index];
    kiln_var indices = kiln_arange(c->p, KILN_F32, count, 0, 1);
    if (coordinates == KILN_ALIGN_CORNERS) {
        kiln_dim interval_count = kiln_dim_max(c->p, kiln_dim_subtract(c->p, count, 1), 1);
        kiln_var step = kiln_primitive_divide(c->p, build_dim_scalar(c, KILN_F32, last),
                                              build_dim_scalar(c, KILN_F32, interval_count));
        indices = kiln_primitive_round(c->p, kiln_multiply(c->p, indices, step));
    } else {
        kiln_var step =
            cast_to_dtype(c, select_index(c, build_source_steps(c, r), 0, index), KILN_F32);
        indices = kiln_multiply(c->p, indices, step);
    }
    return kiln_primitive_min(c->p, cast_to_dtype(c, indices, KILN_I32),
                              build_dim_scalar(c, KILN_I32, last));
}

static kiln_var gather_nearest(const struct conversion *c, const struct resize_geometry *r,
                               kiln_resize_coordinates coordinates) {
    kiln_var x = get_operand(c, 0);
    for (int i = r->axes.count - 1; i >= 0; i--)
        x = kiln_gather(c->p, x, find_nearest_indices(c, r, i, coordinates), (int)r->axes.at[i]);
    return x;
}

static kiln_var convert_interp(const struct conversion *c) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const coordinate_modes[] = {"half_pixel", "asymmetric", "align_corners"};
    kiln_var operands[2] = {get_operand(c, 0)};
    kiln_dims shape = get_var_shape(c, operands[0]);
    struct resize_geometry r = read_resize_geometry(c, shape);
    for (int i = 0; i < r.axes.count; i++)
        shape.at[r.axes.at[i]] = r.output_sizes.at[i];
    kiln_resize_mode mode = c->converter->variant;
    kiln_resize_coordinates coordinates = get_coordinate_mode(c, mode);
    for (int i = 0; i < r.axes.count && mode == KILN_RESIZE_NEAREST; i++)
        if (builder_may_differ(c, &r, i, coordinates))
            return gather_nearest(c, &r, coordinates);
    bool has_steps = needs_steps(&r, coordinates);
    if (has_steps)
        operands[1] = build_source_steps(c, &r);
    const char *rounding = coordinates == KILN_ALIGN_CORNERS ? "half_up" : "down";
    kiln_attribute attributes[] = {
        {"shape", KILN_ATTRIBUTE_INTS, {.ints = {shape.at, shape.count}}},
        {"mode", KILN_ATTRIBUTE_STRING, {.string = modes[mode]}},
        {"coordinates", KILN_ATTRIBUTE_STRING, {.string = coordinate_modes[coordinates]}},
        {"rounding", KILN_ATTRIBUTE_STRING, {.string = rounding}},
        {"step_axes", KILN_ATTRIBUTE_INTS, {.ints = {r.axes.at, has_steps ? r.axes.count : 0}}},
    };
    return kiln_append(c->p, &(kiln_instruction){"resize", operands, 1 + has_steps, attributes,
                                                 COUNT_OF(attributes)});
}

// ---- Sampling

static kiln_var convert_grid_sample(const struct conversion *c) {
    bool is_volume = get_var_rank(c, get_operand(c, 0)) == 5;
    return build_grid_sample(
        c, (struct grid_sample_options){GET_ENUM_ATTRIBUTE(c, "mode", "bilinear", "nearest"),
                                        get_bool_attribute(c, "align_corners", true),
                                        .rounds_ties_away = follows_paddle_2(c),
                                        .pads_before_rounding = follows_paddle_2(c) && is_volume});
}

static kiln_var convert_affine_grid(const struct conversion *c) {
    kiln_var theta = get_operand(c, 0);
    return build_affine_grid(c, theta, get_dims_argument(c, 1, "output_shape"),
                             get_bool_attribute(c, "align_corners", true));
}

const struct converter paddle_resize_converters[] = {
    {"nearest_interp", convert_interp, .variant = KILN_RESIZE_NEAREST},
    {"linear_interp", convert_interp, .variant = KILN_RESIZE_LINEAR},
    {"bilinear_interp", convert_interp, .variant = KILN_RESIZE_LINEAR},
    {"trilinear_interp", convert_interp, .variant = KILN_RESIZE_LINEAR},
    {"bicubic_interp", convert_interp, .variant = KILN_RESIZE_CUBIC},
    {"grid_sample", convert_grid_sample},
    {"affine_grid", convert_affine_grid},
    {0},
};
