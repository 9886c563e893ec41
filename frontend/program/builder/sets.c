// Builder functions that select elements by value. Each is composed of other ops.
#include "kiln/control.h"

#include "frontend/program/program.h"
#include "kiln/ops.h"

static kiln_var flatten(kiln_program *p, kiln_var x) {
    return kiln_reshape(p, x, KILN_SHAPE(-1));
}

static kiln_var find_true_indices(kiln_program *p, kiln_var mask) {
    return flatten(p, kiln_nonzero(p, flatten(p, mask)));
}

kiln_var kiln_masked_select(kiln_program *p, kiln_var x, kiln_var mask) {
    mask = kiln_primitive_broadcast_to(p, mask, kiln_var_shape(p, x), KILN_NO_DIMS);
    kiln_var indices = find_true_indices(p, mask);
    return kiln_gather(p, flatten(p, x), indices, 0);
}

/// x[..., start:end]
static kiln_var slice_last_axis(kiln_program *p, kiln_var x, kiln_dim start, kiln_dim end) {
    return kiln_slice(p, x, KILN_DIMS(-1), KILN_DIMS(start), KILN_DIMS(end), KILN_NO_DIMS);
}

/// Whether each element differs from its next (if `compares_next`) or previous neighbour along the
/// last axis. True if it has no such neighbour.
static kiln_var build_run_boundaries(kiln_program *p, kiln_var x, bool compares_next) {
    kiln_dims shape = kiln_var_shape(p, x), before = {shape.count}, after = {shape.count};
    int last = shape.count ? shape.count - 1 : 0;
    (compares_next ? after.at : before.at)[last] = 1;
    kiln_var earlier = slice_last_axis(p, x, 0, -1), later = slice_last_axis(p, x, 1, INT64_MAX);
    kiln_var changes = kiln_primitive_not_equal(p, earlier, later);
    return slice_last_axis(p, kiln_pad(p, changes, before, after, KILN_PAD_CONSTANT, 1), 0,
                           shape.at[last]);
}

/// Equal values are runs in the sorted vector.
kiln_unique_results kiln_unique(kiln_program *p, kiln_var x) {
    x = flatten(p, x);
    kiln_dim length = kiln_var_shape(p, x).at[0];
    kiln_var order = {0}, sorted = kiln_topk(p, x, length, 0, false, &order);
    kiln_var is_run_start = build_run_boundaries(p, sorted, false);
    kiln_var starts = find_true_indices(p, is_run_start);
    kiln_var bounds = kiln_concat(
        p, (kiln_var[]){starts, kiln_dims_tensor(p, KILN_I64, KILN_DIMS(length))}, 2, 0);
    kiln_var run_indices = kiln_scale(
        p, kiln_cumsum(p, kiln_cast(p, is_run_start, KILN_I64), 0, false, false), 1, -1, true);
    kiln_unique_results results = {kiln_gather(p, sorted, starts, 0)};
    results.first = kiln_gather(p, order, starts, 0);
    results.inverse = kiln_scatter(p, order, order, run_indices, 0, KILN_SCATTER_REPLACE);
    results.counts = kiln_primitive_subtract(p, slice_last_axis(p, bounds, 1, INT64_MAX), starts);
    return results;
}

// ---- Set operations

/// Returns a mask of one element of `sorted` per result value. In a run of equal values, those of
/// `a` come first.
static kiln_var build_membership_mask(kiln_program *p, kiln_var sorted, kiln_var from_a,
                                      kiln_set_operator operation) {
    kiln_var is_run_start = build_run_boundaries(p, sorted, false),
             is_run_end = build_run_boundaries(p, sorted, true);
    switch (operation) {
    case KILN_SET_UNION: return is_run_start;
    case KILN_SET_A_MINUS_B: return kiln_primitive_logical_and(p, is_run_end, from_a);
    case KILN_SET_B_MINUS_A: return kiln_primitive_greater(p, is_run_start, from_a);
    default: return kiln_primitive_greater(p, build_run_boundaries(p, from_a, true), is_run_end);
    }
}

static kiln_var replace_last_column(kiln_program *p, kiln_var x, kiln_var column) {
    kiln_var inputs[2] = {slice_last_axis(p, x, 0, -1)};
    inputs[1] = kiln_expand_dims(p, column, KILN_DIMS(-1));
    return kiln_concat(p, inputs, 2, -1);
}

kiln_sparse kiln_set_operation(kiln_program *p, kiln_var a, kiln_var b,
                               kiln_set_operator operation) {
    if (program_is_valid(p) && (unsigned)operation > KILN_SET_B_MINUS_A) {
        set_last_error(KILN_INVALID,
                       "set_operation: operation is %d, which is not a kiln_set_operator",
                       operation);
        program_record_error(p);
    }
    kiln_var concatenated = kiln_concat(p, (kiln_var[]){a, b}, 2, -1), order = {0};
    kiln_dims shape = kiln_var_shape(p, concatenated);
    int last = shape.count ? shape.count - 1 : 0;
    kiln_var sorted = kiln_topk(p, concatenated, shape.at[last], -1, false, &order);
    kiln_var a_length = kiln_dims_tensor(p, KILN_I64, KILN_DIMS(kiln_var_shape(p, a).at[last]));
    kiln_var is_member =
        build_membership_mask(p, sorted, kiln_primitive_less(p, order, a_length), operation);

    kiln_var ones = kiln_cast(p, is_member, KILN_I64), indices = kiln_nonzero(p, is_member);
    kiln_var ranks = kiln_gather_nd(p, kiln_cumsum(p, ones, -1, true, false), indices, 0);
    kiln_var max_set_size =
        kiln_reduce_max(p, kiln_reduce_sum(p, ones, KILN_DIMS(-1), false), KILN_NO_DIMS, false);
    max_set_size = kiln_relu(p, max_set_size); // There may be no sets.
    kiln_sparse result = {replace_last_column(p, indices, ranks)};
    result.values = kiln_gather_nd(p, sorted, indices, 0);
    result.dense_shape = replace_last_column(p, kiln_dims_tensor(p, KILN_I64, shape), max_set_size);
    return result;
}
