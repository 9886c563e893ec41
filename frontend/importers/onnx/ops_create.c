// Converters for ops that create tensors from shapes and scalars.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/ranges.h"
#include "frontend/importers/onnx/convert.h"

static kiln_var convert_constant_of_shape(const struct conversion *c) {
    const struct model_attribute *value = find_attribute(c, "value");
    REQUIRE(!value || value->tensor, "attribute value is not a tensor");
    kiln_var element = value ? get_value_var(c, value->tensor) : build_scalar(c, KILN_F32, 0);
    return build_broadcast(c, kiln_reshape(c->p, element, KILN_SCALAR), get_dims_operand(c, 0));
}

static kiln_var convert_eye_like(const struct conversion *c) {
    kiln_var x = get_operand(c, 0),
             offset = build_dim_scalar(c, KILN_I64, get_int_attribute(c, "k", 0));
    kiln_dims shape = get_shape_of_rank(c, x, 2);
    return cast_to_dtype(
        c, build_diagonal_mask(c, kiln_primitive_equal, shape.at[0], shape.at[1], offset),
        get_dtype_attribute(c, "dtype", kiln_var_dtype(c->p, x)));
}

/// Before opset 11, a negative index is out of range and produces only the off value.
static kiln_var convert_one_hot(const struct conversion *c) {
    enum { WRAPPING_OPSET = 11 };
    kiln_var indices = cast_to_dtype(c, get_operand(c, 0), KILN_I64), values = get_operand(c, 2);
    kiln_dim depth = get_int_operand(c, 1);
    kiln_var wrap_offsets = build_where(
        c, apply_with_scalar(c, kiln_primitive_less, indices, 0),
        build_dim_scalar(c, KILN_I64, c->op->opset_version < WRAPPING_OPSET ? 0 : depth), 0);
    kiln_var off_value = select_index(c, values, 0, 0), on_value = select_index(c, values, 0, 1);
    return build_one_hot(c, kiln_add(c->p, indices, wrap_offsets), depth,
                         get_int_attribute(c, "axis", -1), on_value, off_value);
}

/// Returns the frequency bins of the `count` corners of the mel filters, which are evenly spaced in
/// log(1 + hertz / 700).
static kiln_var build_mel_corners(const struct conversion *c, kiln_dim count) {
    enum { DFT_LENGTH = 1, SAMPLE_RATE, LOWER_EDGE, BREAK_HERTZ = 700 };
    kiln_program *p = c->p;
    kiln_var edges[2];
    for (int i = 0; i < 2; i++)
        edges[i] =
            kiln_primitive_log(p, kiln_scale(p, get_scalar_operand(c, LOWER_EDGE + i, KILN_F64),
                                             1.0 / BREAK_HERTZ, 1, true));
    kiln_var fractions = kiln_primitive_divide(p, kiln_arange(p, KILN_F64, count, 0, 1),
                                               build_dim_scalar(c, KILN_F64, count));
    kiln_var hertz =
        kiln_scale(p, kiln_primitive_exp(p, build_lerp(c, edges[0], edges[1], fractions)),
                   BREAK_HERTZ, -1, false);
    kiln_var length =
        apply_with_scalar(c, kiln_add, get_scalar_operand(c, DFT_LENGTH, KILN_F64), 1);
    return kiln_primitive_floor(
        p, kiln_primitive_divide(p, kiln_multiply(p, hertz, length),
                                 get_scalar_operand(c, SAMPLE_RATE, KILN_F64)));
}

/// Each column is a triangle that is 1 at one corner, and 0 at the two beside it.
static kiln_var convert_mel_weight_matrix(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_dim band_count = get_int_operand(c, 0);
    kiln_dim bin_count = kiln_dim_add(p, kiln_dim_floor_divide(p, get_int_operand(c, 1), 2), 1);
    kiln_var corners = build_mel_corners(c, kiln_dim_add(p, band_count, 2)), edges[3];
    for (int i = 0; i < 3; i++)
        edges[i] = slice_axis(c, corners, 0, i, kiln_dim_add(p, band_count, i));
    kiln_var offsets = kiln_primitive_subtract(
        p, kiln_cast(p, build_iota(c, bin_count, 0, 2), KILN_F64), edges[1]);
    kiln_var feet =
        kiln_select(p, apply_with_scalar(c, kiln_primitive_less, offsets, 0), edges[0], edges[2]);
    kiln_var widths =
        apply_with_scalar(c, kiln_primitive_max,
                          kiln_primitive_abs(p, kiln_primitive_subtract(p, feet, edges[1])), 1);
    kiln_var weights = kiln_relu(
        p, build_one_minus(c, kiln_primitive_divide(p, kiln_primitive_abs(p, offsets), widths)));
    return cast_to_dtype(c, weights, get_dtype_attribute(c, "output_datatype", KILN_F32));
}

const struct converter onnx_creation_converters[] = {
    {"ConstantOfShape", convert_constant_of_shape},
    {"EyeLike", convert_eye_like},
    {"MelWeightMatrix", convert_mel_weight_matrix},
    {"OneHot", convert_one_hot},
    {"Range", convert_range},
    {0},
};
