// Converters for resizing images.
#include "frontend/importers/common/filters.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

#include <math.h>

kiln_dims tensorflow_get_resized_shape(const struct conversion *c) {
    kiln_dims input_shape = get_shape_of_rank(c, get_operand(c, 0), 4),
              size = get_dims_operand(c, 1);
    REQUIRE(size.count == 2, "its size has %d entries, but must have 2", size.count);
    assert_size_at_most(c, 1, kiln_dim_min(c->p, size.at[0], size.at[1]),
                        "the entries of size must be positive");
    return KILN_SHAPE(input_shape.at[0], size.at[0], size.at[1], input_shape.at[3]);
}

// ---- Nearest-neighbour and bilinear. The converter's `variant` is the resize mode.

/// Whether kiln_resize, which repeats each element equally for an integer factor, differs from an
/// f32 scale. It does for factors such as 41, whose product with their reciprocal rounds to
/// below 1.
static bool has_inexact_factor(const struct conversion *c, kiln_dim old_size, kiln_dim new_size) {
    kiln_dim factor = kiln_dim_floor_divide(c->p, new_size, old_size);
    return kiln_dim_is_constant(factor) && factor > 0 && (float)factor * (1 / (float)factor) < 1;
}

/// Resizes one axis with source indices that are computed in f32, as TensorFlow's are.
static kiln_var gather_nearest(const struct conversion *c, kiln_var x, int axis, kiln_dim new_size,
                               kiln_resize_coordinates coordinates) {
    bool aligns_corners = coordinates == KILN_ALIGN_CORNERS;
    kiln_dim old_size = get_axis_size(c, x, axis);
    kiln_dim divisor = kiln_dim_max(c->p, kiln_dim_subtract(c->p, new_size, aligns_corners), 1);
    kiln_var scale = kiln_primitive_divide(
        c->p, build_dim_scalar(c, KILN_F32, kiln_dim_subtract(c->p, old_size, aligns_corners)),
        build_dim_scalar(c, KILN_F32, divisor));
    double first = coordinates == KILN_HALF_PIXEL ? 0.5 : 0;
    kiln_var source = kiln_multiply(c->p, kiln_arange(c->p, KILN_F32, new_size, first, 1), scale);
    source = aligns_corners ? kiln_primitive_round(c->p, source) : source;
    kiln_var last = build_dim_scalar(c, KILN_I32, kiln_dim_subtract(c->p, old_size, 1));
    return kiln_gather(c->p, x, kiln_primitive_min(c->p, cast_to_dtype(c, source, KILN_I32), last),
                       axis);
}

/// kiln_resize is faster, but rounds differently for aligned corners, f64 data and some factors.
static kiln_var resize_nearest(const struct conversion *c, kiln_var x, kiln_dims shape,
                               const kiln_resize_options *options) {
    bool differs =
        options->coordinates == KILN_ALIGN_CORNERS || kiln_var_dtype(c->p, x) == KILN_F64;
    for (int axis = 1; axis <= 2 && options->coordinates == KILN_ASYMMETRIC; axis++)
        differs |= has_inexact_factor(c, get_axis_size(c, x, axis), shape.at[axis]);
    if (!differs)
        return kiln_resize(c->p, x, shape, options);
    x = gather_nearest(c, x, 2, shape.at[2], options->coordinates);
    return gather_nearest(c, x, 1, shape.at[1], options->coordinates);
}

/// Interpolation always gives f32.
static kiln_var convert_resize(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = tensorflow_get_resized_shape(c);
    kiln_resize_options options = {c->converter->variant, KILN_ASYMMETRIC, KILN_ROUND_DOWN};
    if (get_bool_attribute(c, "align_corners", false))
        options = (kiln_resize_options){options.mode, KILN_ALIGN_CORNERS, KILN_ROUND_HALF_UP};
    else if (get_bool_attribute(c, "half_pixel_centers", false))
        options = (kiln_resize_options){options.mode, KILN_HALF_PIXEL, KILN_ROUND_HALF_UP};
    if (options.mode == KILN_RESIZE_NEAREST)
        return resize_nearest(c, x, shape, &options);
    set_exact_result(c, 0, kiln_resize(c->p, cast_to_dtype(c, x, KILN_F32), shape, &options));
    return KILN_NO_VAR;
}

// ---- Separable filters

/// One axis of an image.
struct resized_axis {
    int axis;
    kiln_dim old_size, new_size;
    kiln_var positions; ///< The indices of the result, as an f32 column.
};

/// Both are f32, of shape [new size, taps]. An index may be outside the image.
struct filter_taps {
    kiln_var indices, weights;
};

/// a * b, rounded to f32 even if the compiler would fuse it with a following addition.
static kiln_var multiply_and_round(const struct conversion *c, kiln_var a, kiln_var b) {
    return kiln_cast(
        c->p, kiln_multiply(c->p, kiln_cast(c->p, a, KILN_F64), kiln_cast(c->p, b, KILN_F64)),
        KILN_F32);
}

/// The distance in the input between two neighbours of the result.
static kiln_var compute_step(const struct conversion *c, const struct resized_axis *r) {
    kiln_dim excluded_count = get_bool_attribute(c, "align_corners", false)
                                  ? kiln_dim_min(c->p, kiln_dim_subtract(c->p, r->new_size, 1), 1)
                                  : 0;
    return kiln_primitive_divide(
        c->p, build_dim_scalar(c, KILN_F32, kiln_dim_subtract(c->p, r->old_size, excluded_count)),
        build_dim_scalar(c, KILN_F32, kiln_dim_subtract(c->p, r->new_size, excluded_count)));
}

static kiln_var clamp_to_image(const struct conversion *c, const struct resized_axis *r,
                               kiln_var indices) {
    return build_clamp(c, indices, build_scalar_like(c, indices, 0),
                       build_dim_scalar(c, KILN_F32, kiln_dim_subtract(c->p, r->old_size, 1)));
}

/// Zeroes the weights outside the image, and scales the others to a sum of 1, unless that is 0.
static struct filter_taps normalize_taps(const struct conversion *c, const struct resized_axis *r,
                                         struct filter_taps taps) {
    kiln_var is_inside =
        kiln_primitive_equal(c->p, clamp_to_image(c, r, taps.indices), taps.indices);
    taps.weights = build_where(c, is_inside, taps.weights, 0);
    kiln_var sum = kiln_reduce_sum(c->p, taps.weights, KILN_DIMS(1), true);
    taps.weights = build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, sum, 0),
                               kiln_primitive_divide(c->p, taps.weights, sum), 0);
    return taps;
}

/// TensorFlow reads the weights from a table, so a coordinate is rounded to the table's resolution.
static struct filter_taps build_bicubic_taps(const struct conversion *c,
                                             const struct resized_axis *r) {
    enum { TABLE_SIZE = 1024 };
    kiln_program *p = c->p;
    bool is_centred = get_bool_attribute(c, "half_pixel_centers", false);
    kiln_var source = multiply_and_round(
        c, apply_with_scalar(c, kiln_add, r->positions, 0.5 * is_centred), compute_step(c, r));
    source = apply_with_scalar(c, kiln_add, source, -0.5 * is_centred);
    kiln_var pixel = kiln_primitive_floor(p, source), offsets = kiln_arange(p, KILN_F32, 4, -1, 1);
    kiln_var entry = kiln_round_even(
        p,
        apply_with_scalar(c, kiln_multiply, kiln_primitive_subtract(p, source, pixel), TABLE_SIZE));
    kiln_var distance = kiln_primitive_abs(
        p, kiln_primitive_subtract(p, apply_with_scalar(c, kiln_multiply, entry, 1.0 / TABLE_SIZE),
                                   offsets));
    struct filter_taps taps = {kiln_add(p, pixel, offsets),
                               build_keys_cubic(c, distance, is_centred ? -0.5 : -0.75)};
    return is_centred ? normalize_taps(c, r, taps) : taps;
}

/// A pixel's weight is the fraction of the result's pixel that it covers.
static struct filter_taps build_area_taps(const struct conversion *c,
                                          const struct resized_axis *r) {
    kiln_program *p = c->p;
    kiln_var step = compute_step(c, r), start = multiply_and_round(c, r->positions, step);
    kiln_var end = multiply_and_round(c, apply_with_scalar(c, kiln_add, r->positions, 1), step);
    kiln_dim divisor = kiln_dim_max(
        p, kiln_dim_subtract(p, r->new_size, get_bool_attribute(c, "align_corners", false)), 1);
    kiln_dim tap_count = kiln_dim_add(p, ceil_divide_dim(c, r->old_size, divisor), 1);
    kiln_var indices =
        kiln_add(p, kiln_primitive_floor(p, start), kiln_arange(p, KILN_F32, tap_count, 0, 1));
    kiln_var overlap = kiln_primitive_subtract(
        p, kiln_primitive_min(p, apply_with_scalar(c, kiln_add, indices, 1), end),
        kiln_primitive_max(p, indices, start));
    return (struct filter_taps){indices, kiln_primitive_divide(p, kiln_relu(p, overlap), step)};
}

enum kernel_type { LANCZOS3, LANCZOS1, LANCZOS5, GAUSSIAN, BOX, TRIANGLE, KEYS, MITCHELL };
static const double kernel_radii[] = {3, 1, 5, 1.5, 1, 1, 2, 2};

static kiln_var build_lanczos(const struct conversion *c, kiln_var distance, double radius) {
    kiln_program *p = c->p;
    kiln_var angle = apply_with_scalar(c, kiln_multiply, distance, M_PI);
    kiln_var window_angle = apply_with_scalar(c, kiln_primitive_divide, angle, radius);
    kiln_var weight = kiln_primitive_divide(
        p, kiln_multiply(p, kiln_primitive_sin(p, angle), kiln_primitive_sin(p, window_angle)),
        kiln_multiply(p, angle, window_angle));
    return build_where(c, apply_with_scalar(c, kiln_primitive_greater, distance, 1e-3), weight, 1);
}

/// The Mitchell-Netravali filter, with B = C = 1/3.
static kiln_var build_mitchell(const struct conversion *c, kiln_var distance) {
    kiln_program *p = c->p;
    kiln_var from_two = apply_with_scalar(c, kiln_add, distance, -2);
    kiln_var near = kiln_multiply(p, kiln_multiply(p, distance, distance),
                                  kiln_scale(p, distance, 7.0 / 6, -2, true));
    kiln_var far = kiln_multiply(p, kiln_multiply(p, from_two, from_two),
                                 kiln_scale(p, distance, -7.0 / 18, 4.0 / 9, true));
    return kiln_select(p, apply_with_scalar(c, kiln_primitive_less, distance, 1),
                       apply_with_scalar(c, kiln_add, near, 8.0 / 9), far);
}

/// Valid for a `distance` below the kernel's radius.
static kiln_var evaluate_kernel(const struct conversion *c, enum kernel_type type,
                                kiln_var distance) {
    kiln_program *p = c->p;
    switch (type) {
    case GAUSSIAN:
        return kiln_primitive_exp(
            p, apply_with_scalar(c, kiln_multiply, kiln_multiply(p, distance, distance), -2));
    case BOX:
        return kiln_scale(p, kiln_primitive_sign(p, apply_with_scalar(c, kiln_add, distance, -0.5)),
                          -0.5, 0.5, true);
    case TRIANGLE: return build_one_minus(c, distance);
    case KEYS: return build_keys_cubic(c, distance, -0.5);
    case MITCHELL: return build_mitchell(c, distance);
    default: return build_lanczos(c, distance, kernel_radii[type]);
    }
}

/// Returns the entry for the axis of `r` of an operand that is [rows, columns].
static kiln_var get_axis_entry(const struct conversion *c, const struct resized_axis *r,
                               int operand_index) {
    kiln_var pair = reshape_exact(c, get_operand(c, operand_index), KILN_SHAPE(2));
    return select_index(c, pair, 0, r->axis - 1);
}

/// Antialiasing widens the kernel when downsampling. A sample outside the image is 0.
static struct filter_taps build_scaled_taps(const struct conversion *c,
                                            const struct resized_axis *r) {
    kiln_program *p = c->p;
    enum kernel_type type =
        GET_ENUM_ATTRIBUTE(c, "kernel_type", "lanczos3", "lanczos1", "lanczos5", "gaussian", "box",
                           "triangle", "keyscubic", "mitchellcubic");
    kiln_var scale = get_axis_entry(c, r, 2), one = build_scalar_like(c, scale, 1);
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater, scale, 0),
                    "the entries of scale must be positive");
    kiln_var step = kiln_primitive_divide(p, one, scale);
    kiln_var centre = kiln_primitive_subtract(
        p, multiply_and_round(c, apply_with_scalar(c, kiln_add, r->positions, 0.5), step),
        multiply_and_round(c, get_axis_entry(c, r, 3), step));
    kiln_var width =
        get_bool_attribute(c, "antialias", true) ? kiln_primitive_max(p, step, one) : one;
    kiln_var radius = apply_with_scalar(c, kiln_multiply, width, kernel_radii[type]);
    kiln_var size = build_dim_scalar(c, KILN_F32, r->old_size);
    kiln_var span = kiln_scale(p, kiln_primitive_ceil(p, radius), 2, 1, true);
    kiln_dim tap_count =
        read_scalar_as_dim(c, kiln_cast(p, kiln_primitive_min(p, span, size), KILN_I64));
    kiln_var first = kiln_primitive_ceil(
        p, apply_with_scalar(c, kiln_add, kiln_primitive_subtract(p, centre, radius), -0.5));
    kiln_var indices = kiln_add(p, clamp_to_image(c, r, first),
                                kiln_arange(p, KILN_F32, kiln_dim_max(p, tap_count, 0), 0, 1));
    kiln_var offset =
        kiln_primitive_subtract(p, apply_with_scalar(c, kiln_add, indices, 0.5), centre);
    kiln_var distance =
        kiln_multiply(p, kiln_primitive_abs(p, offset), kiln_primitive_divide(p, one, width));
    kiln_var is_sampled = kiln_primitive_logical_and(
        p, apply_with_scalar(c, kiln_primitive_less, distance, kernel_radii[type]),
        kiln_primitive_equal(p, kiln_primitive_min(p, kiln_relu(p, centre), size), centre));
    kiln_var weights = build_where(c, is_sampled, evaluate_kernel(c, type, distance), 0);
    return normalize_taps(c, r, (struct filter_taps){indices, weights});
}

enum { BICUBIC, AREA, SCALED }; // A converter's `variant`.

/// The result is f32.
static kiln_var convert_filtered_resize(const struct conversion *c) {
    kiln_var x = cast_to_dtype(c, get_operand(c, 0), KILN_F32);
    kiln_dims shape = tensorflow_get_resized_shape(c);
    for (int axis = 1; axis <= 2; axis++) {
        struct resized_axis r = {axis, get_axis_size(c, x, axis), shape.at[axis]};
        assert_size_at_most(c, 1, r.old_size, "the height and width of images must be positive");
        r.positions = kiln_cast(c->p, build_iota(c, r.new_size, 0, 2), KILN_F32);
        struct filter_taps taps = c->converter->variant == BICUBIC ? build_bicubic_taps(c, &r)
                                  : c->converter->variant == AREA  ? build_area_taps(c, &r)
                                                                   : build_scaled_taps(c, &r);
        kiln_var indices = kiln_cast(c->p, clamp_to_image(c, &r, taps.indices), KILN_I32);
        x = sum_filter_taps(c, kiln_gather(c->p, x, indices, axis), axis, taps.weights);
    }
    set_exact_result(c, 0, x);
    return KILN_NO_VAR;
}

const struct converter tensorflow_resize_converters[] = {
    {"ResizeBilinear", convert_resize, .variant = KILN_RESIZE_LINEAR, .is_discontinuous = true},
    {"ResizeNearestNeighbor", convert_resize, .variant = KILN_RESIZE_NEAREST},
    {"ResizeBicubic", convert_filtered_resize, .variant = BICUBIC, .is_discontinuous = true},
    {"ResizeArea", convert_filtered_resize, .variant = AREA, .is_discontinuous = true},
    {"ScaleAndTranslate", convert_filtered_resize, .variant = SCALED, .is_discontinuous = true},
    {0},
};
