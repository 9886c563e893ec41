// Converters for slicing, padding and masking.
#include "base/dim.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"

static kiln_var convert_slice(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    struct slice slice = {.starts = get_dims_argument(c, 1, "starts")};
    slice.ends = get_dims_argument(c, 2, "ends");
    slice.axes = has_argument(c, 3, "axes") ? get_dims_argument(c, 3, "axes")
                                            : make_arithmetic_dims(slice.starts.count, 0, 1);
    slice.steps =
        has_operand(c, 4) ? get_dims_operand(c, 4) : make_arithmetic_dims(slice.starts.count, 1, 0);
    // With a negative step, a start before index 0 still selects the first element.
    for (int i = 0; i < slice.starts.count && i < slice.steps.count && i < slice.axes.count; i++)
        if (dim_get_lower_bound(slice.steps.at[i]) < 0 &&
            dim_get_lower_bound(slice.starts.at[i]) < -1)
            slice.starts.at[i] =
                kiln_dim_max(c->p, slice.starts.at[i],
                             kiln_dim_subtract(c->p, 0, get_axis_size(c, x, slice.axes.at[i])));
    return build_slice(c, x, &slice);
}

/// Returns `rank` entries, with list[i] at axes[i] and 0 elsewhere. `axes` may be dynamic.
static kiln_dims scatter_to_axes(const struct conversion *c, const kiln_dim *list, kiln_dims axes,
                                 int rank) {
    kiln_dims per_axis = {rank};
    for (int i = 0; i < axes.count; i++) {
        kiln_dim target_axis = normalize_dynamic_axis(c, axes.at[i], rank);
        for (int axis = 0; axis < rank; axis++)
            per_axis.at[axis] = kiln_dim_add(
                c->p, per_axis.at[axis],
                kiln_dim_multiply(c->p, list[i], are_dims_equal(c, target_axis, axis)));
    }
    return per_axis;
}

/// Replaces each entry of `list` with op(entry, 0).
static kiln_dims apply_with_zero(const struct conversion *c,
                                 kiln_dim (*op)(kiln_program *, kiln_dim, kiln_dim),
                                 kiln_dims list) {
    for (int i = 0; i < list.count; i++)
        list.at[i] = op(c->p, list.at[i], 0);
    return list;
}

static kiln_var convert_pad(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    kiln_dims widths = get_dims_argument(c, 1, "pads");
    kiln_dims axes = has_operand(c, 3) ? get_dims_operand(c, 3) : make_arithmetic_dims(rank, 0, 1);
    REQUIRE(widths.count == 2 * axes.count,
            "pads has %d entries, but must have 2 for each of %d axes", widths.count, axes.count);
    kiln_dims before = scatter_to_axes(c, widths.at, axes, rank);
    kiln_dims after = scatter_to_axes(c, widths.at + axes.count, axes, rank);
    kiln_pad_mode mode = GET_ENUM_ATTRIBUTE(c, "mode", "constant", "reflect", "edge", "wrap");
    if (mode != KILN_PAD_CONSTANT)
        return kiln_pad(c->p, x, before, after, mode, 0);
    // Negative padding may crop past the data, into the padding at the other end.
    x = pad_with_operand(c, x, apply_with_zero(c, kiln_dim_max, before),
                         apply_with_zero(c, kiln_dim_max, after), 2,
                         get_float_attribute(c, "value", 0));
    return kiln_pad(c->p, x, apply_with_zero(c, kiln_dim_min, before),
                    apply_with_zero(c, kiln_dim_min, after), mode, 0);
}

/// For both padding and cropping, the extra element of an odd difference is at the end.
static kiln_var convert_center_crop_pad(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    kiln_dims output_sizes = get_dims_operand(c, 1);
    kiln_dims axes = get_dims_attribute_or(c, "axes", make_arithmetic_dims(rank, 0, 1));
    kiln_dims before = axes;
    kiln_dims after = axes;
    REQUIRE(output_sizes.count == axes.count,
            "shape has %d entries, but must have one for each of %d axes", output_sizes.count,
            axes.count);
    for (int i = 0; i < axes.count; i++) {
        kiln_dim growth = kiln_dim_subtract(p, output_sizes.at[i], get_axis_size(c, x, axes.at[i]));
        before.at[i] =
            kiln_dim_floor_divide(p, kiln_dim_add(p, growth, is_dim_negative(c, growth)), 2);
        after.at[i] = kiln_dim_subtract(p, growth, before.at[i]);
    }
    return kiln_pad(p, x, scatter_to_axes(c, before.at, axes, rank),
                    scatter_to_axes(c, after.at, axes, rank), KILN_PAD_CONSTANT, 0);
}

static kiln_var convert_trilu(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_var offset =
        has_operand(c, 1) ? get_scalar_operand(c, 1, KILN_I64) : build_dim_scalar(c, KILN_I64, 0);
    offset =
        apply_with_scalar(c, kiln_primitive_min, offset, 0x1p62); // Adding a row must not overflow.
    return build_triangle(c, x,
                          get_bool_attribute(c, "upper", true) ? kiln_primitive_greater_equal
                                                               : kiln_primitive_less_equal,
                          offset);
}

static kiln_var convert_reverse_sequence(const struct conversion *c) {
    return reverse_sequences(c, get_int_attribute(c, "batch_axis", 1),
                             get_int_attribute(c, "time_axis", 0));
}

const struct converter onnx_slice_converters[] = {
    {"Slice", convert_slice},
    {"Pad", convert_pad},
    {"CenterCropPad", convert_center_crop_pad},
    {"Trilu", convert_trilu},
    {"ReverseSequence", convert_reverse_sequence},
    {0},
};
