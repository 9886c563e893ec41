// Converters for casts, and for the ops that rearrange, concatenate or repeat whole tensors.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/rank_variants.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/int4.h"

// ---- Types and sizes

static kiln_var cast_to_result_type(const struct conversion *c, kiln_dtype dtype) {
    return has_int4_result(c) ? cast_to_int4(c, get_operand(c, 0), dtype) : cast_operand(c, dtype);
}

static kiln_var convert_cast(const struct conversion *c) {
    REQUIRE(get_int_attribute(c, "to", 0), "attribute to is missing or 0");
    return cast_to_result_type(c, get_storage_dtype(c, "to", KILN_F32));
}

static kiln_var convert_cast_like(const struct conversion *c) {
    return cast_to_result_type(c, kiln_var_dtype(c->p, get_operand(c, 1)));
}

static kiln_var convert_bit_cast(const struct conversion *c) {
    REQUIRE(get_int_attribute(c, "to", 0), "attribute to is missing or 0");
    return kiln_bitcast(c->p, get_operand(c, 0), get_dtype_attribute(c, "to", KILN_F32));
}

static kiln_var convert_shape(const struct conversion *c) {
    return build_shape_tensor(c, KILN_I64, get_int_attribute(c, "start", 0),
                              get_int_attribute(c, "end", KILN_MAX_RANK));
}

static kiln_var convert_size(const struct conversion *c) {
    return build_element_count(c, KILN_I64);
}

// ---- Axes

static kiln_var convert_reshape(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_reshape(c, x, get_dims_operand(c, 1), !get_bool_attribute(c, "allowzero", false));
}

static kiln_var convert_flatten(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    int axis = get_int_attribute(c, "axis", 1);
    axis = axis == shape.count ? axis : normalize_axis(axis, shape.count);
    return reshape_exact(
        c, x,
        KILN_SHAPE(multiply_dims(c, shape, 0, axis), multiply_dims(c, shape, axis, shape.count)));
}

static kiln_var convert_squeeze(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    if (!has_argument(c, 1, "axes"))
        return squeeze_unit_axes(c);
    kiln_dims axes = get_dims_argument(c, 1, "axes");
    return axes.count ? kiln_squeeze(c->p, x, axes) : x;
}

static kiln_var convert_unsqueeze(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_expand_dims(c->p, x, get_dims_argument(c, 1, "axes"));
}

static kiln_var convert_transpose(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    return kiln_transpose(
        c->p, x, get_dims_attribute_or(c, "perm", make_arithmetic_dims(rank, rank - 1, -1)));
}

static kiln_var convert_depth_to_space(const struct conversion *c) {
    return build_depth_to_space(c, get_operand(c, 0), get_int_attribute(c, "blocksize", 0),
                                !GET_ENUM_ATTRIBUTE(c, "mode", "DCR", "CRD"));
}

static kiln_var convert_space_to_depth(const struct conversion *c) {
    return build_space_to_depth(c, get_operand(c, 0), get_int_attribute(c, "blocksize", 0),
                                !GET_ENUM_ATTRIBUTE(c, "mode", "DCR", "CRD"));
}

// ---- Concatenating, splitting and repeating

static kiln_var convert_concat(const struct conversion *c) {
    int count = c->op->inputs.count;
    return kiln_concat(c->p, get_operands(c, 0, count), count, get_int_attribute(c, "axis", 1));
}

/// Without explicit sizes, the last output takes the remainder.
static kiln_var convert_split(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = get_int_attribute(c, "axis", 0), count = c->op->outputs.count;
    kiln_ints sizes =
        has_operand(c, 1) ? get_int_list_operand(c, 1)
        : find_attribute(c, "split")
            ? get_int_list_attribute(c, "split")
            : make_uniform_split_sizes(c, ceil_divide_dim(c, get_axis_size(c, x, axis), count),
                                       count, true);
    set_results(c, split_by_sizes(c, x, axis, sizes), sizes.count);
    return KILN_NO_VAR;
}

/// Broadcasting is bidirectional: the requested shape broadcasts against the input's too.
static kiln_var convert_expand(const struct conversion *c) {
    kiln_var tensors[2] = {get_operand(c, 0)};
    tensors[1] = kiln_fill_constant(c->p, KILN_BOOL, get_dims_operand(c, 1), 0, NULL);
    broadcast_to_common_shape(c, tensors, 2);
    return tensors[0];
}

const struct converter onnx_shape_converters[] = {
    {"Identity", convert_identity},
    {"Cast", convert_cast},
    {"CastLike", convert_cast_like},
    {"BitCast", convert_bit_cast},
    {"Shape", convert_shape},
    {"Size", convert_size},
    {"Reshape", convert_reshape},
    {"Flatten", convert_flatten},
    {"Squeeze", convert_squeeze},
    {"Unsqueeze", convert_unsqueeze},
    {"Transpose", convert_transpose},
    {"DepthToSpace", convert_depth_to_space},
    {"SpaceToDepth", convert_space_to_depth},
    {"Concat", convert_concat},
    {"Split", convert_split},
    {"Expand", convert_expand},
    {"Tile", convert_tile_by_operand},
    {0},
};
