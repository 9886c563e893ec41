// Converters for resizing, in one table with those for grids.
//
// kiln_resize handles the common attributes. The other cases are decomposed, one axis at a time.
#include "frontend/importers/common/filters.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/grids.h"

#include <math.h>

enum { ROI_OPSET = 11 }; // From this opset, the operands are x, roi, scales and sizes.
// The coordinate transformation modes. The first three match kiln_resize_coordinates.
enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS, PYTORCH, SYMMETRIC, HALF_PIXEL_FOR_NEAREST, CROP };

struct resize_parameters {
    kiln_resize_mode mode;
    int coordinates;
    kiln_resize_rounding rounding;
    kiln_dims axes, input_sizes, output_sizes;
    kiln_var scales[KILN_MAX_DIMS]; ///< f64 scalars; KILN_NO_VAR where the sizes imply them.
};

// ---- Parameters

static kiln_var build_f64_size(const struct conversion *c, kiln_dim size) {
    return build_dim_scalar(c, KILN_F64, size);
}

/// An omitted operand may also be passed as an empty tensor.
static bool has_nonempty_operand(const struct conversion *c, int operand_index) {
    return has_operand(c, operand_index) &&
           get_var_shape(c, get_operand(c, operand_index)).at[0] != 0;
}

static void read_scales(const struct conversion *c, struct resize_parameters *r) {
    const struct model_attribute *attribute = find_attribute(c, "scales");
    kiln_var scales = attribute ? build_constant(c, KILN_F32, KILN_SHAPE(attribute->count),
                                                 attribute->numbers, attribute->count)
                                : get_operand(c, c->op->opset_version < ROI_OPSET ? 1 : 2);
    scales = reshape_exact(c, scales, KILN_SHAPE(r->axes.count));
    for (int i = 0; i < r->axes.count; i++) {
        kiln_var scale = select_index(c, scales, 0, i);
        r->output_sizes.at[i] = scale_dim(c, r->input_sizes.at[i], scale);
        r->scales[i] = cast_to_dtype(c, scale, KILN_F64);
    }
}

static void read_sizes(const struct conversion *c, struct resize_parameters *r) {
    enum { STRETCH, NOT_LARGER };
    r->output_sizes = get_dims_operand(c, 3);
    REQUIRE(r->output_sizes.count == r->axes.count,
            "sizes has %d entries, but must have one for each of %d axes", r->output_sizes.count,
            r->axes.count);
    int policy =
        GET_ENUM_ATTRIBUTE(c, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    if (policy == STRETCH)
        return;
    kiln_var input_sizes = kiln_dims_tensor(c->p, KILN_F64, r->input_sizes);
    kiln_var ratios =
        kiln_primitive_divide(c->p, kiln_dims_tensor(c->p, KILN_F64, r->output_sizes), input_sizes);
    kiln_var scale = (policy == NOT_LARGER ? kiln_reduce_min
                                           : kiln_reduce_max)(c->p, ratios, KILN_NO_DIMS, false);
    r->output_sizes = kiln_dims_of(
        c->p,
        kiln_cast(c->p,
                  apply_with_scalar(c, kiln_add, kiln_multiply(c->p, input_sizes, scale), 0.5),
                  KILN_I64));
    for (int i = 0; i < r->axes.count; i++)
        r->scales[i] = scale;
}

static struct resize_parameters read_resize_parameters(const struct conversion *c,
                                                       kiln_dims shape) {
    static const kiln_resize_rounding roundings[] = {KILN_ROUND_HALF_DOWN, KILN_ROUND_HALF_UP,
                                                     KILN_ROUND_DOWN, KILN_ROUND_UP};
    struct resize_parameters r = {GET_ENUM_ATTRIBUTE(c, "mode", "nearest", "linear", "cubic"),
                                  ASYMMETRIC, KILN_ROUND_DOWN};
    if (c->op->opset_version >= ROI_OPSET) {
        r.coordinates =
            GET_ENUM_ATTRIBUTE(c, "coordinate_transformation_mode", "half_pixel", "asymmetric",
                               "align_corners", "pytorch_half_pixel", "half_pixel_symmetric",
                               "tf_half_pixel_for_nn", "tf_crop_and_resize");
        r.rounding = roundings[GET_ENUM_ATTRIBUTE(c, "nearest_mode", "round_prefer_floor",
                                                  "round_prefer_ceil", "floor", "ceil")];
    }
    r.input_sizes = r.output_sizes = r.axes =
        get_dims_attribute_or(c, "axes", make_arithmetic_dims(shape.count, 0, 1));
    for (int i = 0; i < r.axes.count; i++) {
        r.axes.at[i] = normalize_axis(r.axes.at[i], shape.count);
        r.input_sizes.at[i] = shape.at[r.axes.at[i]];
    }
    (has_nonempty_operand(c, 3) ? read_sizes : read_scales)(c, &r);
    return r;
}

/// Returns the scale of entry `i`: 0 if the sizes imply it, and NaN if it is known only at run
/// time.
static double get_constant_scale(const struct conversion *c, const struct resize_parameters *r,
                                 int i) {
    kiln_tensor constant;
    if (!r->scales[i].id)
        return 0;
    return kiln_var_evaluate(c->p, r->scales[i], &constant)
               ? scalar_load(KILN_F64, constant.data, 0).floating
               : NAN;
}

static bool is_unchanged(const struct conversion *c, const struct resize_parameters *r, int i) {
    double scale = get_constant_scale(c, r, i);
    return r->coordinates != CROP && r->input_sizes.at[i] == r->output_sizes.at[i] &&
           (scale == 0 || scale == 1);
}

// ---- Decomposition

/// Divides `x` by the scale of entry `i`. If that is a ratio of sizes, ties stay exact. An explicit
/// scale is f32, and only a quotient rounded to f32 cancels its rounding error, as in 3 / (1 / 3).
static kiln_var divide_by_scale(const struct conversion *c, const struct resize_parameters *r,
                                int i, kiln_var x) {
    if (r->scales[i].id) {
        x = kiln_primitive_divide(c->p, x, r->scales[i]);
        return r->mode == KILN_RESIZE_NEAREST
                   ? kiln_cast(c->p, kiln_cast(c->p, x, KILN_F32), KILN_F64)
                   : x;
    }
    x = kiln_multiply(c->p, x, build_f64_size(c, r->input_sizes.at[i]));
    return kiln_primitive_divide(c->p, x, build_f64_size(c, r->output_sizes.at[i]));
}

/// x * span / (count - 1), or span * single_fraction if `count` is 1.
static kiln_var space_evenly(const struct conversion *c, kiln_var x, kiln_dim count, kiln_var span,
                             double single_fraction) {
    kiln_var interval_count = build_f64_size(c, kiln_dim_subtract(c->p, count, 1));
    kiln_var spaced = kiln_primitive_divide(c->p, kiln_multiply(c->p, x, span), interval_count);
    return kiln_select(c->p, apply_with_scalar(c, kiln_primitive_greater, interval_count, 0),
                       spaced, apply_with_scalar(c, kiln_multiply, span, single_fraction));
}

/// Returns the input coordinate of each output index along the axis of entry `i`.
static kiln_var build_source_coordinates(const struct conversion *c,
                                         const struct resize_parameters *r, int i) {
    kiln_program *p = c->p;
    kiln_dim output_size = r->output_sizes.at[i];
    kiln_var x = kiln_arange(p, KILN_F64, output_size, 0, 1);
    kiln_var last = build_f64_size(c, kiln_dim_subtract(p, r->input_sizes.at[i], 1));
    if (r->coordinates == ALIGN_CORNERS)
        return space_evenly(c, x, output_size, last, 0);
    if (r->coordinates == CROP) {
        kiln_var roi = cast_to_dtype(c, get_operand(c, 1), KILN_F64),
                 start = select_index(c, roi, 0, i);
        kiln_var width =
            kiln_primitive_subtract(p, select_index(c, roi, 0, r->axes.count + i), start);
        return kiln_add(p, space_evenly(c, x, output_size, kiln_multiply(p, width, last), 0.5),
                        kiln_multiply(p, start, last));
    }
    x = divide_by_scale(c, r, i,
                        r->coordinates == ASYMMETRIC ? x : apply_with_scalar(c, kiln_add, x, 0.5));
    if (r->coordinates == ASYMMETRIC || r->coordinates == HALF_PIXEL_FOR_NEAREST)
        return x;
    x = apply_with_scalar(c, kiln_add, x, -0.5);
    if (r->coordinates == PYTORCH)
        return build_where(
            c, apply_with_scalar(c, kiln_primitive_greater, build_f64_size(c, output_size), 1), x,
            0);
    kiln_var size_error =
        kiln_primitive_subtract(p, build_f64_size(c, r->input_sizes.at[i]),
                                divide_by_scale(c, r, i, build_f64_size(c, output_size)));
    return r->coordinates == SYMMETRIC
               ? kiln_add(p, x, apply_with_scalar(c, kiln_multiply, size_error, 0.5))
               : x;
}

static kiln_var clamp_coordinates(const struct conversion *c, kiln_var coordinates, kiln_dim size) {
    return build_clamp(c, coordinates, build_scalar_like(c, coordinates, 0),
                       build_f64_size(c, kiln_dim_subtract(c->p, size, 1)));
}

/// Before opset 11, a downsampled axis rounds up.
static kiln_var round_to_nearest_index(const struct conversion *c,
                                       const struct resize_parameters *r, int i, kiln_var x) {
    bool rounds_up = r->rounding == KILN_ROUND_HALF_DOWN || r->rounding == KILN_ROUND_UP;
    if (r->rounding == KILN_ROUND_HALF_DOWN || r->rounding == KILN_ROUND_HALF_UP)
        x = apply_with_scalar(c, kiln_add, x, rounds_up ? -0.5 : 0.5);
    kiln_var indices = (rounds_up ? kiln_primitive_ceil : kiln_primitive_floor)(c->p, x);
    if (c->op->opset_version >= ROI_OPSET || !r->scales[i].id)
        return indices;
    kiln_var shrinks = apply_with_scalar(c, kiln_primitive_less, r->scales[i], 1);
    return kiln_select(c->p, shrinks, kiln_primitive_ceil(c->p, x), indices);
}

/// Returns the filter weights for the coordinates `x`, and sets `*indices`. Both are [outputs,
/// taps]. Antialiasing widens the filter when downsampling.
static kiln_var build_filter_taps(const struct conversion *c, const struct resize_parameters *r,
                                  int i, kiln_var x, kiln_var *indices) {
    kiln_program *p = c->p;
    bool cubic = r->mode == KILN_RESIZE_CUBIC;
    kiln_var width = build_scalar_like(c, x, 1);
    if (get_bool_attribute(c, "antialias", false))
        width = kiln_primitive_max(p, divide_by_scale(c, r, i, width), width);
    kiln_var radius = kiln_primitive_ceil(p, apply_with_scalar(c, kiln_multiply, width, 1 + cubic));
    kiln_dim tap_count =
        kiln_dim_multiply(p, 2, read_scalar_as_dim(c, kiln_cast(p, radius, KILN_I64)));
    x = kiln_expand_dims(p, x, KILN_DIMS(1));
    *indices = kiln_add(p, kiln_primitive_subtract(p, kiln_primitive_floor(p, x), radius),
                        kiln_arange(p, KILN_F64, tap_count, 1, 1));
    kiln_var distance = kiln_primitive_divide(
        p, kiln_primitive_abs(p, kiln_primitive_subtract(p, *indices, x)), width);
    kiln_var weights =
        cubic ? build_keys_cubic(c, distance, get_float_attribute(c, "cubic_coeff_a", -0.75))
              : kiln_relu(p, build_one_minus(c, distance));
    if (get_bool_attribute(c, "exclude_outside", false))
        weights = build_where(
            c,
            kiln_primitive_equal(p, clamp_coordinates(c, *indices, r->input_sizes.at[i]), *indices),
            weights, 0);
    return kiln_primitive_divide(p, weights, kiln_reduce_sum(p, weights, KILN_DIMS(1), true));
}

static kiln_var resize_axis(const struct conversion *c, const struct resize_parameters *r, int i,
                            kiln_var x) {
    kiln_program *p = c->p;
    int axis = (int)r->axes.at[i], rank = get_var_rank(c, x);
    kiln_var coordinates = build_source_coordinates(c, r, i), indices = {0}, weights = {0};
    if (r->mode == KILN_RESIZE_NEAREST)
        indices = round_to_nearest_index(c, r, i, coordinates);
    else
        weights = build_filter_taps(c, r, i, coordinates, &indices);
    x = kiln_gather(
        p, x, kiln_cast(p, clamp_coordinates(c, indices, r->input_sizes.at[i]), KILN_I64), axis);
    if (weights.id)
        x = sum_filter_taps(c, x, axis, weights);
    if (r->coordinates != CROP)
        return x;
    kiln_var is_inside = kiln_primitive_equal(
        p, clamp_coordinates(c, coordinates, r->input_sizes.at[i]), coordinates);
    return build_where(c, reshape_for_broadcast(c, is_inside, axis, rank), x,
                       get_float_attribute(c, "extrapolation_value", 0));
}

// ---- Resizing

/// The builder's coordinates are f32, which can round a tie between two neighbours the wrong way.
static bool can_use_builder_resize(const struct conversion *c, const struct resize_parameters *r) {
    bool is_equivalent =
        r->coordinates <= PYTORCH && !get_bool_attribute(c, "antialias", false) &&
        !get_bool_attribute(c, "exclude_outside", false) &&
        (r->mode != KILN_RESIZE_CUBIC || get_float_attribute(c, "cubic_coeff_a", -0.75) == -0.75);
    for (int i = 0; i < r->axes.count; i++) {
        if (is_unchanged(c, r, i))
            continue;
        kiln_dim factor = r->input_sizes.at[i] ? kiln_dim_floor_divide(c->p, r->output_sizes.at[i],
                                                                       r->input_sizes.at[i])
                                               : 0;
        double scale = get_constant_scale(c, r, i);
        bool is_integer_upscale =
            kiln_dim_is_constant(factor) &&
            kiln_dim_multiply(c->p, factor, r->input_sizes.at[i]) == r->output_sizes.at[i] &&
            (scale == 0 || scale == (double)factor);
        is_equivalent &=
            !isnan(scale) && (r->coordinates != PYTORCH || r->output_sizes.at[i] > 1 || scale >= 2);
        is_equivalent &= r->mode != KILN_RESIZE_NEAREST ||
                         (is_integer_upscale && r->coordinates != ALIGN_CORNERS &&
                          (r->coordinates == ASYMMETRIC ? r->rounding == KILN_ROUND_DOWN
                                                        : r->rounding <= KILN_ROUND_HALF_DOWN));
    }
    return is_equivalent;
}

static kiln_var build_resize(const struct conversion *c, const struct resize_parameters *r,
                             kiln_var x) {
    if (!can_use_builder_resize(c, r)) {
        for (int i = r->axes.count - 1; i >= 0; i--)
            x = is_unchanged(c, r, i) ? x : resize_axis(c, r, i, x);
        return x;
    }
    kiln_resize_options options = {r->mode, r->coordinates == PYTORCH ? HALF_PIXEL : r->coordinates,
                                   r->rounding};
    kiln_dims shape = get_var_shape(c, x);
    for (int i = 0; i < r->axes.count; i++) {
        shape.at[r->axes.at[i]] = r->output_sizes.at[i];
        options.scales[r->axes.at[i]] = get_constant_scale(c, r, i);
    }
    return kiln_resize(c->p, x, shape, &options);
}

static kiln_var convert_resize(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    struct resize_parameters r = read_resize_parameters(c, get_var_shape(c, x));
    if (r.mode == KILN_RESIZE_NEAREST || dtype_is_floating(dtype))
        return build_resize(c, &r, x);
    return kiln_cast(c->p, kiln_round_even(c->p, build_resize(c, &r, cast_to_exact_float(c, x))),
                     dtype);
}

const struct converter onnx_resize_converters[] = {
    {"Resize", convert_resize},
    {"Upsample", convert_resize},
    {"GridSample", onnx_convert_grid_sample, .is_discontinuous = true},
    {"AffineGrid", onnx_convert_affine_grid},
    {0},
};
