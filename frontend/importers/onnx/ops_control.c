// Converters for sequences and optional values, in one table with the loops.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/sequences.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/loops.h"

// ---- Sequences. Each stays a tuple while its length and its indices are constants.

static bool is_tuple(const struct conversion *c) {
    return has_operand(c, 0) && c->op->inputs.items[0]->members;
}

static struct sequence get_sequence_operand(const struct conversion *c) {
    return read_sequence(c, get_operand_value(c, 0));
}

static kiln_var set_sequence_result(const struct conversion *c, struct sequence sequence) {
    if (c->op->outputs.count)
        bind_sequence(c->op->outputs.items[0], sequence);
    return KILN_NO_VAR;
}

static kiln_var convert_sequence_construct(const struct conversion *c) {
    int count = c->op->inputs.count;
    set_tuple_result(c, 0, count ? get_operands(c, 0, count) : NULL, count);
    return KILN_NO_VAR;
}

/// Splits `x` into elements of `size`, except that the last takes the remainder.
static kiln_var split_by_size(const struct conversion *c, kiln_var x, int axis, kiln_dim size) {
    REQUIRE(!kiln_dim_is_constant(size) || size > 0, "split is %s, but must be positive",
            dim_format(size));
    kiln_dim total = get_axis_size(c, x, axis), count = ceil_divide_dim(c, total, size);
    if (kiln_dim_is_constant(count) && count > 0) {
        kiln_ints sizes = make_uniform_split_sizes(c, size, count, true);
        set_tuple_result(c, 0, split_by_sizes(c, x, axis, sizes), sizes.count);
        return KILN_NO_VAR;
    }
    kiln_var step = build_dim_scalar(c, KILN_I64, size);
    kiln_var remainders =
        kiln_primitive_subtract(c->p, build_dim_scalar(c, KILN_I64, total),
                                kiln_multiply(c->p, build_iota(c, count, 0, 1), step));
    return set_sequence_result(
        c, split_to_sequence(c, x, axis, kiln_primitive_min(c->p, remainders, step)));
}

static kiln_var convert_split_to_sequence(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = normalize_axis(get_int_attribute(c, "axis", 0), get_var_rank(c, x));
    if (!has_operand(c, 1)) {
        if (get_bool_attribute(c, "keepdims", true))
            x = kiln_expand_dims(c->p, x, KILN_DIMS(axis + 1));
        return set_sequence_result(c, (struct sequence){move_axis(c, x, axis, 0)});
    }
    kiln_var split = cast_to_dtype(c, get_operand(c, 1), KILN_I64);
    if (get_var_rank(c, split) == 0)
        return split_by_size(c, x, axis, get_int_operand(c, 1));
    kiln_dim count = get_shape_of_rank(c, split, 1).at[0];
    kiln_tensor constant;
    if (!kiln_dim_is_constant(count) || count == 0 ||
        (count > KILN_MAX_DIMS && !kiln_var_evaluate(c->p, split, &constant)))
        return set_sequence_result(c, split_to_sequence(c, x, axis, split));
    kiln_ints sizes = get_int_list_operand(c, 1);
    set_tuple_result(c, 0, split_by_sizes(c, x, axis, sizes), sizes.count);
    return KILN_NO_VAR;
}

/// If operand 0 is a tuple, and operand `operand_index` is a constant position or is omitted, sets
/// `*index` and returns true. The last valid index, which is the default, is the length plus
/// `last_offset`.
static bool find_tuple_index(const struct conversion *c, int operand_index, int last_offset,
                             int *index) {
    int count = get_operand_value(c, 0)->member_count;
    double position = count + last_offset;
    if (!is_tuple(c) ||
        (has_operand(c, operand_index) && !try_get_constant_operand(c, operand_index, &position)))
        return false;
    REQUIRE(position >= -count && position <= count + last_offset,
            "position %s is out of range for a sequence of length %d", format_double(position),
            count);
    *index = (int)(position < 0 ? position + count : position);
    return true;
}

/// The same for a sequence of any `length`. Returns a non-negative i64 scalar.
static kiln_var build_sequence_index(const struct conversion *c, int operand_index, int last_offset,
                                     kiln_dim length) {
    kiln_program *p = c->p;
    kiln_dim last = kiln_dim_add(p, length, last_offset);
    kiln_dim position = has_operand(c, operand_index) ? get_int_operand(c, operand_index) : last;
    kiln_var index = build_dim_scalar(c, KILN_I64, wrap_negative_index(c, position, length));
    kiln_var clamped = build_clamp(c, index, build_scalar_like(c, index, 0),
                                   build_dim_scalar(c, KILN_I64, kiln_dim_max(p, last, 0)));
    kiln_assert_all(p, kiln_primitive_equal(p, index, clamped),
                    "position is out of range for the length of the sequence");
    return index;
}

/// Sets the result to the tuple in operand 0, with `inserted` before its member `index`, or without
/// that member if `inserted` is KILN_NO_VAR.
static kiln_var edit_tuple(const struct conversion *c, int index, kiln_var inserted) {
    const struct model_value *tuple = get_operand_value(c, 0);
    var_list members = {0};
    for (int i = 0; i <= tuple->member_count; i++) {
        if (i == index && inserted.id)
            PUSH(get_scratch_arena(), members, inserted);
        if (i < tuple->member_count && (i != index || inserted.id))
            PUSH(get_scratch_arena(), members, get_value_var(c, tuple->members[i]));
    }
    set_tuple_result(c, 0, members.items, members.count);
    return KILN_NO_VAR;
}

/// An element is appended, and then moved to its position.
static kiln_var convert_sequence_insert(const struct conversion *c) {
    kiln_program *p = c->p;
    int member_index = 0;
    if (find_tuple_index(c, 2, 0, &member_index))
        return edit_tuple(c, member_index, get_operand(c, 1));
    struct sequence sequence = get_sequence_operand(c);
    kiln_dim length = get_axis_size(c, sequence.elements, 0);
    sequence = append_element(c, sequence, get_operand(c, 1));
    if (!has_operand(c, 2))
        return set_sequence_result(c, sequence);
    kiln_var index = build_sequence_index(c, 2, 0, length);
    kiln_var targets = build_iota(c, kiln_dim_add(p, length, 1), 0, 1);
    kiln_var sources = kiln_primitive_subtract(
        p, targets, kiln_cast(p, kiln_primitive_greater(p, targets, index), KILN_I64));
    sources = kiln_select(p, kiln_primitive_equal(p, targets, index),
                          build_dim_scalar(c, KILN_I64, length), sources);
    return set_sequence_result(c, gather_sequence(c, sequence, sources));
}

static kiln_var convert_sequence_erase(const struct conversion *c) {
    kiln_program *p = c->p;
    int member_index = 0;
    if (find_tuple_index(c, 1, -1, &member_index))
        return edit_tuple(c, member_index, KILN_NO_VAR);
    struct sequence sequence = get_sequence_operand(c);
    kiln_dim length = get_axis_size(c, sequence.elements, 0);
    kiln_var index = build_sequence_index(c, 1, -1, length);
    kiln_var targets = build_iota(c, kiln_dim_subtract(p, length, 1), 0, 1);
    kiln_var shifts = kiln_cast(p, kiln_primitive_greater_equal(p, targets, index), KILN_I64);
    return set_sequence_result(c, gather_sequence(c, sequence, kiln_add(p, targets, shifts)));
}

static kiln_var convert_sequence_at(const struct conversion *c) {
    kiln_var position = get_operand(c, 1);
    int index = 0;
    return find_tuple_index(c, 1, -1, &index)
               ? get_value_var(c, get_operand_value(c, 0)->members[index])
               : read_element(c, get_sequence_operand(c), position);
}

static kiln_var convert_sequence_length(const struct conversion *c) {
    return is_tuple(c) ? build_dim_scalar(c, KILN_I64, c->op->inputs.items[0]->member_count)
                       : kiln_array_size(c->p, get_operand(c, 0));
}

static kiln_var convert_concat_from_sequence(const struct conversion *c) {
    int axis = get_int_attribute(c, "axis", 0), count = 0;
    bool stacks = get_bool_attribute(c, "new_axis", false);
    if (!is_tuple(c))
        return concat_sequence(c, get_sequence_operand(c), axis, stacks);
    const kiln_var *members = get_tuple_operand(c, 0, &count);
    return (stacks ? kiln_stack : kiln_concat)(c->p, members, count, axis);
}

// ---- Optional values. Only a present value can be created, so none needs a presence flag.

static kiln_var convert_has_element(const struct conversion *c) {
    return build_scalar(c, KILN_BOOL, has_operand(c, 0));
}

static kiln_var convert_optional(const struct conversion *c) {
    if (!has_operand(c, 0))
        UNSUPPORTED("operand 0 is omitted, but an empty optional is not supported");
    return convert_identity(c);
}

const struct converter onnx_control_converters[] = {
    {"Loop", onnx_convert_loop},
    {"Scan", onnx_convert_scan},
    {"SequenceEmpty", convert_sequence_construct},
    {"SequenceConstruct", convert_sequence_construct},
    {"SplitToSequence", convert_split_to_sequence},
    {"SequenceInsert", convert_sequence_insert},
    {"SequenceErase", convert_sequence_erase},
    {"SequenceMap", onnx_convert_sequence_map},
    {"SequenceAt", convert_sequence_at},
    {"SequenceLength", convert_sequence_length},
    {"ConcatFromSequence", convert_concat_from_sequence},
    {"Optional", convert_optional},
    {"OptionalGetElement", convert_identity},
    {"OptionalHasElement", convert_has_element},
    {0},
};
