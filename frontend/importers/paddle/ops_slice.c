// Converters for reading and setting slices, and for padding.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/paddle/casts.h"
#include "frontend/importers/paddle/convert.h"

// ---- Slices

enum { CLAMPS_END = 1 }; // A converter's `variant`.

static unsigned make_axis_mask(kiln_dims axes, int rank) {
    unsigned mask = 0;
    for (int i = 0; i < axes.count; i++)
        mask |= 1U << normalize_axis(axes.at[i], rank);
    return mask;
}

/// Paddle may encode an open bound as INT32_MAX or -INT32_MAX. Returns the 64-bit equivalent.
static kiln_dim widen_open_bound(kiln_dim bound) {
    return bound == INT32_MAX ? INT64_MAX : bound == -INT32_MAX ? INT64_MIN : bound;
}

/// Rewrites the bounds of entry `index` of `s` from Paddle 2's meaning to Python's. They differ for
/// a negative step: an end of -1 is open, a start before the first element selects that element,
/// and if `clamps_end` is set, an end before the first element excludes it.
static void translate_paddle_2_bounds(const struct conversion *c, struct slice *s, int index,
                                      kiln_dim size, bool clamps_end) {
    kiln_dim is_backward = is_dim_negative(c, s->steps.at[index]);
    if (is_backward == 0)
        return;
    kiln_dim first_element = kiln_dim_subtract(c->p, 0, size);
    kiln_dim end = kiln_dim_min(c->p, s->ends.at[index], size);
    kiln_dim is_open =
        kiln_dim_multiply(c->p, is_backward, are_dims_equal(c, kiln_dim_max(c->p, end, -2), -1));
    end = kiln_dim_max(c->p, end, kiln_dim_subtract(c->p, first_element, !clamps_end));
    s->starts.at[index] = kiln_dim_max(c->p, s->starts.at[index], first_element);
    s->ends.at[index] = kiln_dim_add(c->p, end, kiln_dim_multiply(c->p, is_open, first_element));
}

/// Reads the starts, the ends and the optional steps from consecutive operands, the first of which
/// is `starts_operand`. `dropped` is the bit mask of the axes that are indexed by an integer
/// instead of a range.
static struct slice read_slice(const struct conversion *c, kiln_var x, int starts_operand,
                               unsigned dropped) {
    kiln_dims shape = get_var_shape(c, x);
    struct slice s = {get_dims_attribute(c, "axes"), get_dims_operand(c, starts_operand)};
    s.ends = get_dims_operand(c, starts_operand + 1);
    bool has_steps = has_operand(c, starts_operand + 2);
    s.steps = has_steps ? get_dims_operand(c, starts_operand + 2) : s.axes;
    REQUIRE(s.starts.count == s.axes.count && s.ends.count == s.axes.count &&
                s.steps.count == s.axes.count,
            "it has %d starts, %d ends and %d steps, but must have one of each for its %d axes",
            s.starts.count, s.ends.count, s.steps.count, s.axes.count);
    for (int i = 0; i < s.axes.count; i++) {
        int axis = normalize_axis(s.axes.at[i], shape.count);
        s.axes.at[i] = axis;
        s.starts.at[i] = widen_open_bound(s.starts.at[i]);
        s.ends.at[i] = widen_open_bound(s.ends.at[i]);
        s.steps.at[i] = has_steps ? s.steps.at[i] : 1;
        if (follows_paddle_2(c))
            translate_paddle_2_bounds(c, &s, i, shape.at[axis],
                                      c->converter->variant == CLAMPS_END);
        // The end of an integer index i is i + 1, which for -1 would be 0.
        if (dropped >> axis & 1 &&
            (s.starts.at[i] == -1 || !kiln_dim_is_constant(s.starts.at[i]))) {
            s.starts.at[i] = wrap_negative_index(c, s.starts.at[i], shape.at[axis]);
            s.ends.at[i] = kiln_dim_add(c->p, s.starts.at[i], 1);
        }
    }
    return s;
}

/// Whether a slice is x[..., i] along one axis. It then becomes a gather or a scatter, so i need
/// not become a symbolic size.
static bool is_single_index(kiln_dims axes, kiln_dims dropped) {
    return axes.count == 1 && dropped.count == 1 && axes.at[0] == dropped.at[0];
}

static kiln_var convert_slice(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = get_dims_attribute(c, "axes");
    kiln_dims dropped = get_dims_attribute_or(c, "decrease_axis", KILN_NO_DIMS);
    if (is_single_index(axes, dropped))
        return kiln_gather(c->p, x, get_scalar_operand(c, 1, KILN_I64),
                           get_constant_axis(axes.at[0]));
    unsigned dropped_mask = make_axis_mask(dropped, get_var_rank(c, x));
    struct slice s = read_slice(c, x, 1, dropped_mask);
    return squeeze_axis_mask(c, build_slice(c, x, &s), dropped_mask);
}

/// A size of -1 extends to the end of the axis.
static kiln_var convert_crop(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims input_shape = get_var_shape(c, x), shape = get_dims_operand(c, 1),
              offsets = get_dims_operand(c, 2);
    REQUIRE(shape.count == input_shape.count && offsets.count == shape.count,
            "it has %d sizes and %d offsets, but must have one of each for its %d axes",
            shape.count, offsets.count, input_shape.count);
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim start = offsets.at[axis];
        kiln_dim size = replace_minus_one(c, shape.at[axis],
                                          kiln_dim_subtract(c->p, input_shape.at[axis], start));
        x = check_axis_size(c, slice_axis(c, x, axis, start, kiln_dim_add(c->p, start, size)), axis,
                            size);
    }
    return x;
}

// ---- Setting slices

/// Reshapes `updates` to the `rank` axes of x: removes the axes that `None` added, and inserts
/// those in the bit mask `dropped`.
static kiln_var align_updates(const struct conversion *c, kiln_var updates, int rank,
                              unsigned dropped) {
    kiln_dims update_shape = get_var_shape(c, updates),
              none_axes = get_dims_attribute(c, "none_axes");
    kiln_dims shape = {rank};
    for (int axis = rank - 1; axis >= 0; axis--) {
        for (; none_axes.count > 0 && none_axes.at[none_axes.count - 1] > axis; none_axes.count--)
            update_shape.count--;
        shape.at[axis] = dropped >> axis & 1 || update_shape.count <= 0
                             ? 1
                             : update_shape.at[--update_shape.count];
    }
    return reshape_exact(c, updates, shape);
}

/// Computes x[s] = updates as a scatter, whose indices are that slice of x's flat indices.
static kiln_var scatter_into_slice(const struct conversion *c, kiln_var x, kiln_var updates,
                                   const struct slice *s) {
    kiln_dims shape = get_var_shape(c, x);
    kiln_var flat_indices = kiln_arange(c->p, KILN_I64, get_element_count(c, shape), 0, 1);
    kiln_var target_indices = build_slice(c, reshape_exact(c, flat_indices, shape), s);
    return reshape_exact(
        c,
        kiln_scatter(c->p, flatten_tensor(c, x), target_indices, updates, 0, KILN_SCATTER_REPLACE),
        shape);
}

static kiln_var assign_slice(const struct conversion *c, kiln_var x, kiln_var updates,
                             int starts_operand) {
    kiln_dims axes = get_dims_attribute(c, "axes"),
              dropped = get_dims_attribute(c, "decrease_axes");
    int rank = get_var_rank(c, x);
    unsigned dropped_mask = make_axis_mask(dropped, rank);
    updates =
        align_updates(c, cast_tensor(c, updates, kiln_var_dtype(c->p, x)), rank, dropped_mask);
    if (is_single_index(axes, dropped)) {
        updates = squeeze_axis_mask(c, updates, dropped_mask);
        return kiln_scatter(c->p, x, get_scalar_operand(c, starts_operand, KILN_I64), updates,
                            get_constant_axis(axes.at[0]), KILN_SCATTER_REPLACE);
    }
    struct slice s = read_slice(c, x, starts_operand, dropped_mask);
    return has_constant_steps(&s)
               ? kiln_update_slice(c->p, x, updates, s.axes, s.starts, s.ends, s.steps)
               : scatter_into_slice(c, x, updates, &s);
}

static kiln_var convert_set_value(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return assign_slice(c, x, build_constant_from_attributes(c, kiln_var_dtype(c->p, x)), 1);
}

static kiln_var convert_set_value_with_tensor(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return assign_slice(c, x, get_operand(c, 1), 2);
}

// ---- Padding

static kiln_var convert_pad(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x), paddings = get_dims_attribute(c, "paddings");
    kiln_dims before = {shape.count}, after = {shape.count};
    REQUIRE(paddings.count == 2 * shape.count,
            "its paddings has %d entries, but must have 2 for each of %d axes", paddings.count,
            shape.count);
    for (int axis = 0; axis < shape.count; axis++) {
        before.at[axis] = paddings.at[2 * axis];
        after.at[axis] = paddings.at[2 * axis + 1];
    }
    return pad_with_operand(c, x, before, after, 1, get_float_attribute(c, "pad_value", 0));
}

/// The paddings are (before, after) pairs, starting with the last spatial axis.
static kiln_var convert_pad3d(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims paddings = get_dims_operand(c, 1), before = {5}, after = {5};
    REQUIRE(paddings.count == 6, "its paddings has %d entries, but must have 6", paddings.count);
    for (int i = 0, last = get_first_spatial_axis(c) + 2; i < 3; i++) {
        before.at[last - i] = paddings.at[2 * i];
        after.at[last - i] = paddings.at[2 * i + 1];
    }
    kiln_pad_mode mode =
        GET_ENUM_ATTRIBUTE(c, "mode", "constant", "reflect", "replicate", "circular");
    return kiln_pad(c->p, x, before, after, mode, get_float_attribute(c, "pad_value", 0));
}

/// Paddle 1's op, whose paddings are top, bottom, left and right.
static kiln_var convert_pad2d(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims paddings = get_dims_operand(c, 1), before = {4}, after = {4};
    REQUIRE(paddings.count == 4, "its paddings has %d entries, but must have 4", paddings.count);
    for (int i = 0, first = get_first_spatial_axis(c); i < 2; i++) {
        before.at[first + i] = paddings.at[2 * i];
        after.at[first + i] = paddings.at[2 * i + 1];
    }
    kiln_pad_mode mode = GET_ENUM_ATTRIBUTE(c, "mode", "constant", "reflect", "edge");
    return kiln_pad(c->p, x, before, after, mode, get_float_attribute(c, "pad_value", 0));
}

const struct converter paddle_slice_converters[] = {
    {"slice", convert_slice},
    {"strided_slice", convert_slice, .variant = CLAMPS_END},
    {"set_value", convert_set_value},
    {"set_value_with_tensor", convert_set_value_with_tensor},
    {"pad", convert_pad},
    {"pad3d", convert_pad3d},
    {"crop", convert_crop},
    {"pad2d", convert_pad2d},
    {0},
};
