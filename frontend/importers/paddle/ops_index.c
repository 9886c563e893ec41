// Converters for gathering, scattering, and the ops whose sizes depend on data.
#include "frontend/importers/common/indexing.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/paddle/convert.h"

// ---- Gathering

/// Returns operand `operand_index`, squeezed from [n, 1] to [n] if it has rank 2.
static kiln_var get_index_vector(const struct conversion *c, int operand_index) {
    kiln_var indices = get_operand(c, operand_index);
    return get_var_rank(c, indices) == 2 ? kiln_squeeze(c->p, indices, KILN_DIMS(1)) : indices;
}

static kiln_var convert_gather(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = get_index_vector(c, 1);
    return kiln_gather(c->p, x, indices,
                       has_operand(c, 2) ? get_axis_operand(c, 2)
                                         : get_int_attribute(c, "axis", 0));
}

static kiln_var convert_index_select(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_gather(c->p, x, flatten_tensor(c, get_operand(c, 1)),
                       get_int_attribute(c, "axis", 0));
}

static kiln_var convert_gather_nd(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_gather_nd(c->p, x, get_operand(c, 1), 0);
}

static kiln_var convert_take_along_axis(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_gather_elements(c->p, x, get_operand(c, 1), get_int_attribute(c, "axis", 1));
}

static kiln_var convert_embedding(const struct conversion *c) {
    kiln_var ids = get_operand(c, 0), rows = kiln_gather(c->p, get_operand(c, 1), ids, 0);
    int padding = get_int_attribute(c, "padding_idx", -1);
    if (padding == -1)
        return rows;
    kiln_var is_not_padding = apply_with_scalar(c, kiln_primitive_not_equal, ids, padding);
    return build_where(c, kiln_expand_dims(c->p, is_not_padding, KILN_DIMS(-1)), rows, 0);
}

/// Row i of the result is row i of the input that index i selects.
static kiln_var convert_multiplex(const struct conversion *c) {
    int count = 0;
    const kiln_var *inputs = get_tuple_operand(c, 0, &count);
    kiln_var indices =
        kiln_check_indices(c->p, get_operand(c, 1), build_scalar_like(c, get_operand(c, 1), count));
    kiln_var candidates = slice_axis(c, kiln_stack(c->p, inputs, count, 1), 0, 0,
                                     get_shape_of_rank(c, indices, 2).at[0]);
    return kiln_gather_nd(c->p, candidates, indices, 1);
}

/// The states are the tokens at `time`, and the beams that they extend.
static void build_backtracking_step(const struct conversion *c, const void *cell, kiln_var time,
                                    kiln_var *states) {
    const kiln_var *tokens_and_parents = cell;
    for (int i = 0; i < 2; i++)
        states[i] = kiln_gather_elements(c->p, kiln_gather(c->p, tokens_and_parents[i], time, 0),
                                         states[1], 1);
}

/// Follows each beam of a beam search back from its last step.
static kiln_var convert_gather_tree(const struct conversion *c) {
    const kiln_var *operands = get_operands(c, 0, 2);
    kiln_dims shape = get_shape_of_rank(c, operands[0], 3);
    kiln_var beams = kiln_arange(c->p, kiln_var_dtype(c->p, operands[0]), shape.at[2], 0, 1);
    beams = build_broadcast(c, beams, slice_dims(shape, 1, 3));
    return build_recurrence(c, &(struct recurrence){shape.at[0], .is_reversed = true,
                                                    .state_count = 2, .states = {beams, beams},
                                                    build_backtracking_step, operands});
}

// ---- Searching

static kiln_var convert_searchsorted(const struct conversion *c) {
    kiln_var *x = get_operands(c, 0, 2);
    if (kiln_var_dtype(c->p, x[0]) != kiln_var_dtype(c->p, x[1]))
        for (int i = 0; i < 2; i++)
            x[i] = cast_to_dtype(c, x[i], KILN_F64);
    kiln_var indices = search_sorted(c, x[0], x[1], get_bool_attribute(c, "right", false));
    return cast_to_dtype(c, indices,
                         get_bool_attribute(c, "out_int32", false) ? KILN_I32 : KILN_I64);
}

// ---- Scattering

/// If `overwrite` is false, an indexed row becomes the sum of its updates.
static kiln_var convert_scatter(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = get_index_vector(c, 1), updates = get_operand(c, 2);
    if (get_var_rank(c, indices) == 1)
        updates = slice_axis(c, updates, 0, 0, get_var_shape(c, indices).at[0]);
    if (get_bool_attribute(c, "overwrite", true))
        return kiln_scatter(c->p, x, indices, updates, 0, KILN_SCATTER_REPLACE);
    x = kiln_scatter(c->p, x, indices, build_scalar_like(c, x, 0), 0, KILN_SCATTER_REPLACE);
    return kiln_scatter(c->p, x, indices, updates, 0, KILN_SCATTER_ADD);
}

static kiln_var convert_scatter_nd_add(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = get_operand(c, 1);
    return kiln_scatter_nd(c->p, x, indices, get_operand(c, 2), KILN_SCATTER_ADD);
}

static kiln_var convert_index_add(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = get_operand(c, 1);
    return kiln_scatter(c->p, x, indices, get_operand(c, 2), get_int_attribute(c, "axis", 0),
                        KILN_SCATTER_ADD);
}

/// Paddle 2 truncates a mean of integers, which Paddle 3 rounds down.
static kiln_var put_means(const struct conversion *c, kiln_var x, struct scatter_destinations to,
                          kiln_var updates, bool includes_self) {
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    kiln_dtype sum_dtype = follows_paddle_2(c) && !dtype_is_floating(dtype) ? KILN_F64 : dtype;
    x = cast_to_dtype(c, x, sum_dtype);
    return cast_to_dtype(
        c, build_scatter_mean(c, x, to, cast_to_dtype(c, updates, sum_dtype), includes_self),
        dtype);
}

static kiln_var convert_put_along_axis(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = get_operand(c, 1), updates = get_operand(c, 2);
    int axis = get_int_attribute(c, "axis", 0);
    kiln_dims shape = get_var_shape(c, indices);
    updates =
        kiln_slice(c->p, updates, KILN_NO_DIMS, (kiln_dims){shape.count}, shape, KILN_NO_DIMS);
    bool includes_self = get_bool_attribute(c, "include_self", true);
    if (attribute_equals(c, "reduce", "mean"))
        return put_means(c, x, (struct scatter_destinations){indices, .axis = axis}, updates,
                         includes_self);
    kiln_scatter_reduction reduction =
        attribute_equals(c, "reduce", "multiply")
            ? KILN_SCATTER_MULTIPLY
            : GET_ENUM_ATTRIBUTE(c, "reduce", "assign", "add", "mul", "amin", "amax");
    if (!includes_self) {
        bool has_identity = reduction == KILN_SCATTER_ADD || reduction == KILN_SCATTER_MULTIPLY;
        kiln_var initial =
            has_identity ? build_scalar_like(c, x, reduction == KILN_SCATTER_MULTIPLY) : updates;
        x = kiln_scatter_elements(c->p, x, indices, initial, axis, KILN_SCATTER_REPLACE);
    }
    return kiln_scatter_elements(c->p, x, indices, updates, axis, reduction);
}

/// Converts the NumPy advanced indices in operand `operand_index` to index tuples along a new last
/// axis. A boolean mask indexes as many axes as it has.
static kiln_var build_index_tuples(const struct conversion *c, int operand_index) {
    int count = 0;
    const kiln_var *members = get_tuple_operand(c, operand_index, &count);
    LIST(kiln_var) indices = {0};
    for (int i = 0; i < count; i++) {
        if (kiln_var_dtype(c->p, members[i]) != KILN_BOOL) {
            PUSH(get_scratch_arena(), indices, cast_to_dtype(c, members[i], KILN_I64));
            continue;
        }
        kiln_var coordinates = kiln_nonzero(c->p, members[i]);
        for (int axis = 0; axis < get_var_rank(c, members[i]); axis++)
            PUSH(get_scratch_arena(), indices, select_index(c, coordinates, 1, axis));
    }
    if (indices.count == 0)
        UNSUPPORTED("its indices are masks of rank 0, and Kiln supports only rank 1 or more");
    broadcast_to_common_shape(c, indices.items, indices.count);
    return kiln_stack(c->p, indices.items, indices.count, -1);
}

static kiln_var convert_index_put(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), tuples = build_index_tuples(c, 1);
    bool accumulates = get_bool_attribute(c, "accumulate", false);
    return kiln_scatter_nd(c->p, x, tuples, get_operand(c, 2),
                           accumulates ? KILN_SCATTER_ADD : KILN_SCATTER_REPLACE);
}

// ---- Sizes from data

static kiln_var convert_masked_select(const struct conversion *c) {
    kiln_var operands[2] = {get_operand(c, 0)};
    operands[1] = get_operand(c, 1);
    broadcast_to_common_shape(c, operands, 2);
    return kiln_masked_select(c->p, operands[0], operands[1]);
}

static void assert_not_negative(const struct conversion *c, kiln_var x, const char *name) {
    kiln_assert_all(c->p, apply_with_scalar(c, kiln_primitive_greater_equal, x, 0),
                    scratch_format("an element of %s is negative", name));
}

static kiln_var convert_repeat_by_tensor(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), repeats = cast_to_dtype(c, get_operand(c, 1), KILN_I64);
    int axis = get_int_attribute(c, "axis", 0);
    assert_not_negative(c, repeats, "repeats");
    repeats = build_broadcast(c, repeats, KILN_SHAPE(get_axis_size(c, x, axis)));
    kiln_dim count = read_scalar_as_dim(c, kiln_reduce_sum(c->p, repeats, KILN_NO_DIMS, false));
    kiln_var ends = kiln_cumsum(c->p, repeats, 0, false, false);
    return kiln_gather(
        c->p, x, search_sorted(c, ends, build_iota(c, kiln_dim_max(c->p, count, 0), 0, 1), true),
        axis);
}

static kiln_var convert_bincount(const struct conversion *c) {
    kiln_var x = cast_to_dtype(c, get_operand(c, 0), KILN_I64);
    assert_not_negative(c, x, "x");
    kiln_var maximum = kiln_reduce_max(c->p, x, KILN_NO_DIMS, false);
    kiln_dim count =
        read_scalar_as_dim(c, kiln_relu(c->p, apply_with_scalar(c, kiln_add, maximum, 1)));
    count = kiln_dim_max(c->p, count, get_int_operand(c, 2));
    kiln_dtype dtype = get_declared_result_dtype(c);
    kiln_var weights =
        has_operand(c, 1) ? cast_to_dtype(c, get_operand(c, 1), dtype) : build_scalar(c, dtype, 1);
    return kiln_scatter(c->p, kiln_fill_constant(c->p, dtype, KILN_SHAPE(count), 0, NULL), x,
                        weights, 0, KILN_SCATTER_ADD);
}

static kiln_var convert_unique(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = get_dims_attribute(c, "axis");
    kiln_unique_results unique =
        axes.count ? build_unique_slices(c, x, normalize_axis(axes.at[0], get_var_rank(c, x)))
                   : kiln_unique(c->p, x);
    kiln_var integers[] = {unique.first, unique.inverse, unique.counts};
    for (int i = 0; i < COUNT_OF(integers); i++)
        set_result(c, 1 + i, cast_to_dtype(c, integers[i], paddle_get_dtype_attribute(c, "dtype")));
    return unique.values;
}

const struct converter paddle_index_converters[] = {
    {"gather", convert_gather},
    {"index_select", convert_index_select},
    {"gather_nd", convert_gather_nd},
    {"take_along_axis", convert_take_along_axis},
    {"index_sample", convert_take_along_axis},
    {"embedding", convert_embedding},
    {"scatter", convert_scatter},
    {"scatter_nd_add", convert_scatter_nd_add},
    {"index_add", convert_index_add},
    {"put_along_axis", convert_put_along_axis},
    {"index_put", convert_index_put},
    {"nonzero", convert_builder_op, "nonzero"},
    {"masked_select", convert_masked_select},
    {"unique", convert_unique},
    {"multiplex", convert_multiplex},
    {"gather_tree", convert_gather_tree},
    {"searchsorted", convert_searchsorted},
    {"repeat_interleave_with_tensor_index", convert_repeat_by_tensor},
    {"bincount", convert_bincount},
    {0},
};
