// Converters for casts, new tensors, and the ops that rearrange, concatenate or repeat whole
// tensors.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/ranges.h"
#include "frontend/importers/common/rank_variants.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

// ---- Types and sizes

static kiln_var convert_cast(const struct conversion *c) {
    if (get_bool_attribute(c, "Truncate", false))
        UNSUPPORTED("its Truncate is true, and Kiln supports only false");
    return cast_operand(c, tensorflow_get_dtype_attribute(c, "DstT", NULL));
}

static kiln_var convert_bitcast(const struct conversion *c) {
    return kiln_bitcast(c->p, get_operand(c, 0), tensorflow_get_dtype_attribute(c, "type", NULL));
}

static kiln_var convert_shapes(const struct conversion *c) {
    for (int i = 0; i < c->op->inputs.count; i++)
        set_result(c, i,
                   kiln_dims_tensor(c->p, tensorflow_get_dtype_attribute(c, "out_type", "i32"),
                                    get_var_shape(c, get_operand(c, i))));
    return KILN_NO_VAR;
}

static kiln_var convert_size(const struct conversion *c) {
    return build_element_count(c, tensorflow_get_dtype_attribute(c, "out_type", "i32"));
}

static kiln_var convert_rank(const struct conversion *c) {
    return build_dim_scalar(c, KILN_I32, get_var_rank(c, get_operand(c, 0)));
}

/// A scalar is true unless it is 0, and any other tensor unless it is empty.
static kiln_var convert_to_bool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return cast_to_dtype(c, get_var_rank(c, x) ? build_element_count(c, KILN_I64) : x, KILN_BOOL);
}

/// The reader's own op, for a Case: whether the index is in [0, limit).
static kiln_var convert_is_case_below(const struct conversion *c) {
    kiln_var index = get_scalar_operand(c, 0, KILN_I32);
    return kiln_primitive_logical_and(
        c->p, apply_with_scalar(c, kiln_primitive_greater_equal, index, 0),
        apply_with_scalar(c, kiln_primitive_less, index, get_int_attribute(c, "limit", 0)));
}

// ---- New tensors

static kiln_var convert_fill(const struct conversion *c) {
    kiln_dims shape = get_dims_operand(c, 0);
    return build_broadcast(c, get_operand(c, 1), shape);
}

/// The converter's `variant` is the fill value.
static kiln_var convert_fill_like(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_broadcast(c, build_scalar_like(c, x, c->converter->variant), get_var_shape(c, x));
}

/// op(a, b), rounded to the operands' type even if that is f16 or bf16.
static kiln_var apply_in_type(const struct conversion *c, binary_builder *op, kiln_var a,
                              kiln_var b) {
    return cast_to_dtype(c, op(c->p, widen_half(c, a), widen_half(c, b)), kiln_var_dtype(c->p, a));
}

/// The count and each element are computed in the element type, with every operation rounded.
static kiln_var build_floating_range(const struct conversion *c, kiln_var start, kiln_var limit,
                                     kiln_var delta) {
    kiln_var span = apply_in_type(c, kiln_primitive_subtract, limit, start);
    kiln_var steps = widen_half(c, apply_in_type(c, kiln_primitive_divide, span, delta));
    kiln_dim count =
        read_scalar_as_dim(c, kiln_cast(c->p, kiln_primitive_ceil(c->p, steps), KILN_I64));
    kiln_var indices = kiln_arange(c->p, KILN_I64, kiln_dim_max(c->p, count, 0), 0, 1);
    indices = kiln_cast(c->p, indices, kiln_var_dtype(c->p, start));
    return apply_in_type(c, kiln_add, apply_in_type(c, kiln_multiply, indices, delta), start);
}

static void assert_range_direction(const struct conversion *c, kiln_var start, kiln_var limit,
                                   kiln_var delta) {
    kiln_var ascends = kiln_primitive_less_equal(c->p, start, limit);
    kiln_var descends = kiln_primitive_less_equal(c->p, limit, start);
    double step = 0;
    if (try_get_constant_operand(c, 2, &step) && step != 0) {
        kiln_assert_all(c->p, step > 0 ? ascends : descends,
                        step > 0 ? "start must not be above limit when delta is positive"
                                 : "limit must not be above start when delta is negative");
        return;
    }
    descends = kiln_primitive_logical_and(c->p, descends,
                                          apply_with_scalar(c, kiln_primitive_less, delta, 0));
    kiln_var is_positive = apply_with_scalar(c, kiln_primitive_greater, delta, 0);
    kiln_assert_all(c->p, kiln_select(c->p, is_positive, ascends, descends),
                    "delta must not be 0, and must have the sign of limit - start");
}

static kiln_var convert_checked_range(const struct conversion *c) {
    kiln_dtype dtype = kiln_var_dtype(c->p, get_operand(c, 0));
    kiln_var start = get_scalar_operand(c, 0, dtype), limit = get_scalar_operand(c, 1, dtype);
    kiln_var delta = get_scalar_operand(c, 2, dtype);
    assert_range_direction(c, widen_half(c, start), widen_half(c, limit), widen_half(c, delta));
    return dtype_is_floating(dtype) ? build_floating_range(c, start, limit, delta)
                                    : build_range_from_operands(c, dtype);
}

/// The last element is `stop` itself.
static kiln_var convert_lin_space(const struct conversion *c) {
    kiln_dtype dtype = kiln_var_dtype(c->p, get_operand(c, 0));
    kiln_var start = get_scalar_operand(c, 0, dtype), stop = get_scalar_operand(c, 1, dtype);
    kiln_dim count = get_int_operand(c, 2);
    assert_size_at_most(c, 1, count, "num must be positive");
    kiln_dim last = kiln_dim_max(c->p, kiln_dim_subtract(c->p, count, 1), 1);
    kiln_var step = kiln_primitive_divide(c->p, kiln_primitive_subtract(c->p, stop, start),
                                          build_dim_scalar(c, dtype, last));
    kiln_var is_last =
        kiln_primitive_equal(c->p, build_iota(c, count, 0, 1), build_dim_scalar(c, KILN_I64, last));
    return kiln_select(c->p, is_last, stop, build_range_of_length(c, start, step, count));
}

static kiln_var convert_broadcast_shapes(const struct conversion *c) {
    kiln_var tensors[2];
    for (int i = 0; i < 2; i++)
        tensors[i] = kiln_fill_constant(c->p, KILN_BOOL, get_dims_operand(c, i), 0, NULL);
    broadcast_to_common_shape(c, tensors, 2);
    return kiln_dims_tensor(c->p, get_original_dtype(c, 0), get_var_shape(c, tensors[0]));
}

static kiln_var convert_one_hot(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 4);
    return build_one_hot(c, x[0], get_int_operand(c, 1), get_int_attribute(c, "axis", -1), x[2],
                         x[3]);
}

// ---- Axes

static kiln_var convert_reshape(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_reshape(c, x, get_dims_operand(c, 1), false);
}

static kiln_var convert_squeeze(const struct conversion *c) {
    kiln_dims axes = get_dims_attribute_or(c, "squeeze_dims", KILN_NO_DIMS);
    return axes.count ? kiln_squeeze(c->p, get_operand(c, 0), axes) : squeeze_unit_axes(c);
}

enum { EXPAND_DIMS, TRANSPOSE, REVERSE, BROADCAST };

/// For the ops whose second operand is the list that the builder takes.
static kiln_var convert_by_list(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims list = get_dims_operand(c, 1);
    switch (c->converter->variant) {
    case EXPAND_DIMS: return kiln_expand_dims(c->p, x, list);
    case TRANSPOSE: return kiln_transpose(c->p, x, list);
    case REVERSE: return kiln_flip(c->p, x, list);
    default: return build_broadcast(c, x, list);
    }
}

/// The first version of the op takes a bool for each axis.
static kiln_var convert_reverse_by_mask(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims mask = kiln_dims_of(c->p, kiln_cast(c->p, get_operand(c, 1), KILN_I32)), axes = {0};
    REQUIRE(mask.count == get_var_rank(c, x), "its dims has %d entries, for an input of rank %d",
            mask.count, get_var_rank(c, x));
    for (int axis = 0; axis < mask.count; axis++) {
        if (!kiln_dim_is_constant(mask.at[axis]))
            UNSUPPORTED("its dims[%d] is computed during the run, but must be a constant", axis);
        if (mask.at[axis])
            axes.at[axes.count++] = axis;
    }
    return kiln_flip(c->p, x, axes);
}

static kiln_var convert_roll(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shifts = get_dims_operand(c, 1), axes = get_dims_operand(c, 2);
    REQUIRE(shifts.count == axes.count, "its shift has %d entries, but its axis has %d",
            shifts.count, axes.count);
    for (int i = 0; i < axes.count; i++)
        x = roll_axis(c, x, normalize_axis(axes.at[i], get_var_rank(c, x)), shifts.at[i]);
    return x;
}

enum { TO_SPACE, TO_DEPTH };

static kiln_var convert_block_shuffle(const struct conversion *c) {
    int channel_axis = tensorflow_get_data_format(c) == KILN_NCHW ? 1 : 3;
    kiln_var x = move_axis(c, get_operand(c, 0), channel_axis, 1);
    x = (c->converter->variant == TO_SPACE ? build_depth_to_space : build_space_to_depth)(
        c, x, get_int_attribute(c, "block_size", 0), true);
    return move_axis(c, x, 1, channel_axis);
}

// ---- Concatenating and splitting

enum { AXIS_LAST, AXIS_FIRST };

static kiln_var convert_concat(const struct conversion *c) {
    int count = c->op->inputs.count - 1, first = c->converter->variant == AXIS_FIRST;
    const kiln_var *inputs = get_operands(c, first, count);
    return kiln_concat(c->p, inputs, count, get_int_operand(c, first ? 0 : count));
}

static kiln_var convert_pack(const struct conversion *c) {
    int count = c->op->inputs.count;
    return kiln_stack(c->p, get_operands(c, 0, count), count, get_int_attribute(c, "axis", 0));
}

static kiln_var convert_unpack(const struct conversion *c) {
    int count = c->op->outputs.count;
    set_results(c, build_unstack(c, get_operand(c, 0), get_int_attribute(c, "axis", 0), count),
                count);
    return KILN_NO_VAR;
}

static kiln_var convert_split(const struct conversion *c) {
    kiln_dim axis = get_int_operand(c, 0);
    int count = get_int_attribute(c, "num_split", 0);
    set_results(c, split_evenly(c, get_operand(c, 1), axis, count), count);
    return KILN_NO_VAR;
}

static kiln_var convert_split_by_sizes(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim axis = get_int_operand(c, 2);
    kiln_ints sizes = resolve_split_sizes(c, get_int_list_operand(c, 1), get_axis_size(c, x, axis));
    set_results(c, split_by_sizes(c, x, axis, sizes), sizes.count);
    return KILN_NO_VAR;
}

const struct converter tensorflow_shape_converters[] = {
    {"Cast", convert_cast},
    {"Bitcast", convert_bitcast},
    {"Shape", convert_shapes},
    {"ShapeN", convert_shapes},
    {"Size", convert_size},
    {"Rank", convert_rank},
    {"ToBool", convert_to_bool},
    {"_IsCaseBelow", convert_is_case_below},
    {"Fill", convert_fill},
    {"ZerosLike", convert_fill_like, .variant = 0},
    {"OnesLike", convert_fill_like, .variant = 1},
    {"Range", convert_checked_range},
    {"LinSpace", convert_lin_space},
    {"BroadcastArgs", convert_broadcast_shapes},
    {"OneHot", convert_one_hot},
    {"Reshape", convert_reshape},
    {"Squeeze", convert_squeeze},
    {"ExpandDims", convert_by_list, .variant = EXPAND_DIMS},
    {"Transpose", convert_by_list, .variant = TRANSPOSE},
    {"Reverse", convert_reverse_by_mask},
    {"ReverseV2", convert_by_list, .variant = REVERSE},
    {"BroadcastTo", convert_by_list, .variant = BROADCAST},
    {"Roll", convert_roll},
    {"Tile", convert_tile_by_operand},
    {"DepthToSpace", convert_block_shuffle, .variant = TO_SPACE},
    {"SpaceToDepth", convert_block_shuffle, .variant = TO_DEPTH},
    {"Concat", convert_concat, .variant = AXIS_FIRST},
    {"ConcatV2", convert_concat, .variant = AXIS_LAST},
    {"Pack", convert_pack},
    {"Unpack", convert_unpack},
    {"Split", convert_split},
    {"SplitV", convert_split_by_sizes},
    {0},
};
