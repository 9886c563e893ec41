#include "frontend/importers/common/sampling.h"

#include "base/shape.h"

enum { ZEROS, BORDER, REFLECTION };
enum { MAX_AXIS_TAPS = 4, MAX_POINT_TAPS = 256 };

/// One of the pixels that each grid point reads, along one axis or several.
struct tap {
    kiln_var index, weight, is_inside;
};

static kiln_var reflect_coordinate(const struct conversion *c, kiln_var x, kiln_var span) {
    kiln_var period = apply_with_scalar(c, kiln_primitive_max, kiln_add(c->p, span, span), 1);
    kiln_var phase = kiln_primitive_floor_mod(c->p, kiln_primitive_abs(c->p, x), period);
    return kiln_primitive_min(c->p, phase, kiln_primitive_subtract(c->p, period, phase));
}

static int get_padding_mode(const struct conversion *c) {
    return GET_ENUM_ATTRIBUTE(c, "padding_mode", "zeros", "border", "reflection");
}

/// The distance from the centre of an axis's outermost pixel to its edge.
static double get_margin(struct grid_sample_options options) {
    return options.align_corners ? 0 : 0.5;
}

/// Converts `distance`, from the first edge of an axis, to the coordinate that the padding mode
/// reads. `last` is the index of the last pixel.
static kiln_var apply_padding_mode(const struct conversion *c, struct grid_sample_options options,
                                   kiln_var distance, kiln_var last) {
    int padding = get_padding_mode(c);
    double margin = get_margin(options);
    if (padding == REFLECTION)
        distance =
            reflect_coordinate(c, distance, apply_with_scalar(c, kiln_add, last, 2 * margin));
    kiln_var x = apply_with_scalar(c, kiln_primitive_subtract, distance, margin);
    return padding == ZEROS ? x : build_clamp(c, x, build_scalar_like(c, x, 0), last);
}

static struct tap make_tap(const struct conversion *c, kiln_var pixel, kiln_var weight,
                           kiln_var last) {
    kiln_var clamped = build_clamp(c, pixel, build_scalar_like(c, pixel, 0), last);
    return (struct tap){kiln_cast(c->p, clamped, KILN_I64), weight,
                        kiln_primitive_equal(c->p, clamped, pixel)};
}

/// The cubic convolution kernel at `distance`, which is in [1, 2] if `is_outer` is set, and
/// otherwise in [0, 1].
static kiln_var build_cubic_weight(const struct conversion *c, kiln_var distance, bool is_outer) {
    static const double coefficients[2][4] = {{1.25, -2.25, 0, 1}, {-0.75, 3.75, -6, 3}};
    kiln_var weight = build_scalar_like(c, distance, coefficients[is_outer][0]);
    for (int i = 1; i < 4; i++)
        weight = apply_with_scalar(c, kiln_add, kiln_multiply(c->p, weight, distance),
                                   coefficients[is_outer][i]);
    return weight;
}

/// The padding mode applies to each of the four pixels, and not to the point.
static void build_cubic_taps(const struct conversion *c, struct grid_sample_options options,
                             kiln_var distance, kiln_var last, struct tap *taps) {
    double margin = get_margin(options);
    kiln_var x = apply_with_scalar(c, kiln_primitive_subtract, distance, margin);
    kiln_var first = kiln_primitive_floor(c->p, x);
    kiln_var fraction = kiln_primitive_subtract(c->p, x, first);
    for (int offset = -1; offset < MAX_AXIS_TAPS - 1; offset++) {
        kiln_var pixel = apply_padding_mode(
            c, options, apply_with_scalar(c, kiln_add, first, offset + margin), last);
        kiln_var separation =
            kiln_primitive_abs(c->p, apply_with_scalar(c, kiln_add, fraction, -offset));
        taps[1 + offset] =
            make_tap(c, pixel, build_cubic_weight(c, separation, offset < 0 || offset > 1), last);
    }
}

/// Fills `taps` with the neighbours of each point along an axis of `size`. `coordinate` is in
/// [-1, 1] between the edges. Returns the tap count.
static int build_axis_taps(const struct conversion *c, struct grid_sample_options options,
                           kiln_var coordinate, kiln_dim size, struct tap *taps) {
    bool nearest = options.nearest;
    kiln_var last =
        build_dim_scalar(c, kiln_var_dtype(c->p, coordinate), kiln_dim_subtract(c->p, size, 1));
    kiln_var distance =
        kiln_multiply(c->p, kiln_scale(c->p, coordinate, 0.5, 1, false),
                      apply_with_scalar(c, kiln_add, last, 2 * get_margin(options)));
    if (options.cubic) {
        build_cubic_taps(c, options, distance, last, taps);
        return MAX_AXIS_TAPS;
    }
    kiln_var x = apply_padding_mode(c, options, distance, last), zero = build_scalar_like(c, x, 0);
    kiln_var first = (!nearest                   ? kiln_primitive_floor
                      : options.rounds_ties_away ? kiln_primitive_round
                                                 : kiln_round_even)(c->p, x);
    kiln_var fraction = nearest ? zero : kiln_primitive_subtract(c->p, x, first);
    for (int i = 0; i < 2 - nearest; i++)
        taps[i] = make_tap(c, apply_with_scalar(c, kiln_add, first, i),
                           i ? fraction : build_one_minus(c, fraction), last);
    if (nearest && options.pads_before_rounding)
        taps->is_inside = kiln_primitive_equal(c->p, build_clamp(c, x, zero, last), x);
    return 2 - nearest;
}

static struct tap combine_taps(const struct conversion *c, struct tap outer, struct tap inner,
                               kiln_dim size) {
    kiln_var row = kiln_multiply(c->p, outer.index, build_dim_scalar(c, KILN_I64, size));
    struct tap tap = {kiln_add(c->p, row, inner.index)};
    tap.weight = kiln_multiply(c->p, outer.weight, inner.weight);
    tap.is_inside = kiln_primitive_logical_and(c->p, outer.is_inside, inner.is_inside);
    return tap;
}

/// `pixels` is [batch, channels, pixels], and each field of `tap` is [batch, 1, points].
static kiln_var gather_pixels(const struct conversion *c, kiln_var pixels, struct tap tap) {
    kiln_dims shape = get_var_shape(c, pixels);
    shape.at[2] = get_var_shape(c, tap.index).at[2];
    kiln_var values = kiln_gather_elements(c->p, pixels, build_broadcast(c, tap.index, shape), 2);
    return build_where(c, tap.is_inside, values, 0);
}

/// Returns [batch, channels, points]: the weighted sum over each combination of one tap per axis.
static kiln_var interpolate_pixels(const struct conversion *c, kiln_var x,
                                   struct tap (*taps)[MAX_AXIS_TAPS], int axis_tap_count) {
    kiln_dims shape = get_var_shape(c, x);
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    kiln_dtype sum_dtype = dtype_is_floating(dtype) ? dtype : KILN_F64;
    int spatial_rank = shape.count - 2, tap_count = 1;
    for (int i = 0; i < spatial_rank; i++)
        tap_count *= axis_tap_count;
    if (tap_count > MAX_POINT_TAPS)
        UNSUPPORTED("each point reads %d pixels along %d spatial axes, above the limit of %d",
                    tap_count, spatial_rank, MAX_POINT_TAPS);
    kiln_var pixels = merge_axes(c, x, 2, spatial_rank + 1), sum = {0};
    for (int corner = 0; corner < tap_count; corner++) {
        struct tap tap = taps[0][corner % axis_tap_count];
        for (int i = 1, digits = corner; i < spatial_rank; i++) {
            digits /= axis_tap_count;
            tap = combine_taps(c, tap, taps[i][digits % axis_tap_count], shape.at[2 + i]);
        }
        kiln_var values = gather_pixels(c, pixels, tap);
        if (tap_count == 1)
            return values;
        kiln_var term = kiln_multiply(c->p, cast_to_dtype(c, values, sum_dtype),
                                      cast_to_dtype(c, tap.weight, sum_dtype));
        sum = corner ? kiln_add(c->p, sum, term) : term;
    }
    return cast_to_dtype(c, sum, dtype);
}

/// A point's coordinates are in reverse axis order: (x, y, z).
kiln_var build_grid_sample(const struct conversion *c, struct grid_sample_options options) {
    kiln_var x = get_operand(c, 0), grid = get_operand(c, 1);
    kiln_dims shape = get_var_shape(c, x), grid_shape = get_shape_of_rank(c, grid, shape.count);
    int spatial_rank = shape.count - 2, tap_count = 0;
    REQUIRE(spatial_rank >= 1 && (grid_shape.at[spatial_rank + 1] == spatial_rank ||
                                  !kiln_dim_is_constant(grid_shape.at[spatial_rank + 1])),
            "grid has shape %s, but must have spatial axes, and one coordinate for each",
            dims_format(grid_shape.at, grid_shape.count));
    if (grid_shape.at[spatial_rank + 1] != spatial_rank)
        grid = check_axis_size(c, grid, spatial_rank + 1, spatial_rank);
    grid = kiln_expand_dims(c->p, merge_axes(c, grid, 1, spatial_rank), KILN_DIMS(1));
    struct tap taps[KILN_MAX_RANK][MAX_AXIS_TAPS];
    for (int i = 0; i < spatial_rank; i++) {
        tap_count = build_axis_taps(c, options, select_index(c, grid, 3, spatial_rank - 1 - i),
                                    shape.at[2 + i], taps[i]);
        shape.at[2 + i] = grid_shape.at[1 + i];
    }
    return reshape_exact(c, interpolate_pixels(c, x, taps, tap_count), shape);
}
