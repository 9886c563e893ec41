// Converters for reductions, softmax, cumulative sums and sorting.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/cumulative.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/paddle/casts.h"
#include "frontend/importers/paddle/convert.h"

#include <math.h>

// ---- Over several axes

/// Returns the axes to reduce. An empty list means all axes.
static kiln_dims get_reduced_axes(const struct conversion *c, kiln_var x) {
    bool reduces_all =
        get_bool_attribute(c, "reduce_all", false) || get_bool_attribute(c, "asvector", false);
    return reduces_all || get_var_rank(c, x) == 0 ? KILN_NO_DIMS : get_dims_argument(c, 1, "axis");
}

static bool keeps_axes(const struct conversion *c) {
    return get_bool_attribute(c, "keepdim", get_bool_attribute(c, "keep_dim", false));
}

/// The result type can differ from the input's: sum takes a dtype, and promotes narrow integers.
static kiln_var convert_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    if (get_declared_result_dtype(c) != c->op->inputs.items[0]->dtype)
        x = cast_tensor(c, x, get_declared_result_dtype(c));
    return reduce_with_builder_op(c, x, get_reduced_axes(c, x), keeps_axes(c));
}

/// The mean of integers is truncated.
static kiln_var convert_mean(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_reduce_mean(c, x, get_reduced_axes(c, x), keeps_axes(c));
}

/// Every norm of no elements is 0.
static kiln_var convert_p_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    double order = get_float_attribute(c, "porder", 2);
    kiln_var norm = build_p_norm(c, x, order, get_reduced_axes(c, x), keeps_axes(c));
    kiln_dim has_elements = kiln_dim_min(c->p, get_element_count(c, get_var_shape(c, x)), 1);
    if (has_elements == 1 || (order >= 0 && isfinite(order)))
        return norm;
    return build_where(c, build_dim_scalar(c, KILN_BOOL, has_elements), norm, 0);
}

static kiln_var convert_logsumexp(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_log_sum_exp(c, x, get_reduced_axes(c, x), keeps_axes(c));
}

static kiln_var convert_dist(const struct conversion *c) {
    return build_p_norm(c, convert_builder_op(c), get_float_attribute(c, "p", 2), KILN_NO_DIMS,
                        false);
}

static kiln_var convert_mean_all(const struct conversion *c) {
    return build_reduce_mean(c, get_operand(c, 0), KILN_NO_DIMS, false);
}

static kiln_var convert_squared_l2_norm(const struct conversion *c) {
    return flatten_tensor(c, kiln_reduce_sum(c->p, convert_square(c), KILN_NO_DIMS, false));
}

// ---- Along one axis, which Paddle also allows for a scalar

static kiln_var get_input_with_axis(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return get_var_rank(c, x) == 0 || get_bool_attribute(c, "flatten", false) ? flatten_tensor(c, x)
                                                                              : x;
}

static kiln_var restore_scalar_rank(const struct conversion *c, kiln_var result) {
    return get_var_rank(c, get_operand(c, 0)) == 0 ? kiln_reshape(c->p, result, KILN_SCALAR)
                                                   : result;
}

static kiln_var convert_softmax(const struct conversion *c) {
    return restore_scalar_rank(
        c, kiln_softmax(c->p, get_input_with_axis(c), get_int_attribute(c, "axis", -1)));
}

static kiln_var convert_log_softmax(const struct conversion *c) {
    kiln_dims axes = KILN_DIMS(get_int_attribute(c, "axis", -1));
    return restore_scalar_rank(
        c, build_log_softmax(c, get_input_with_axis(c), axes, PADDLE_MAX_SOFTMAX_SHIFT));
}

static kiln_var convert_cumsum(const struct conversion *c) {
    kiln_var x = get_input_with_axis(c);
    bool flattens = get_bool_attribute(c, "flatten", false);
    x = kiln_cumsum(c->p, x, flattens ? 0 : get_axis_operand(c, 1),
                    get_bool_attribute(c, "exclusive", false),
                    get_bool_attribute(c, "reverse", false));
    return flattens ? x : restore_scalar_rank(c, x);
}

static kiln_var convert_cumulative_reduction(const struct conversion *c) {
    bool flattens = get_bool_attribute(c, "flatten", false);
    kiln_var x = get_input_with_axis(c);
    int axis = flattens ? 0 : get_int_attribute(c, "axis", get_int_attribute(c, "dim", -1));
    x = build_cumulative_reduction(c, x, normalize_axis(axis, get_var_rank(c, x)),
                                   c->converter->variant);
    return flattens ? x : restore_scalar_rank(c, x);
}

enum { ARGMIN, ARGMAX };

/// The states are the index and the value of the extreme so far. A tie or a NaN replaces it.
static void build_running_extreme_step(const struct conversion *c, const void *cell, kiln_var time,
                                       kiln_var *states) {
    kiln_var x = *(const kiln_var *)cell, element = kiln_gather(c->p, x, time, 0);
    kiln_var replaces =
        (c->converter->variant == ARGMAX ? kiln_primitive_greater_equal
                                         : kiln_primitive_less_equal)(c->p, element, states[1]);
    replaces =
        kiln_primitive_logical_or(c->p, replaces, kiln_primitive_not_equal(c->p, element, element));
    states[0] = kiln_select(c->p, replaces, time, states[0]);
    states[1] = kiln_select(c->p, replaces, element, states[1]);
}

static kiln_var convert_running_extreme(const struct conversion *c) {
    kiln_var input = get_input_with_axis(c);
    int axis = get_int_attribute(c, "axis", -1);
    kiln_var x = move_axis(c, input, axis, 0);
    kiln_var first = kiln_reduce_max(c->p, slice_axis(c, x, 0, 0, 1), KILN_DIMS(0), false);
    struct recurrence loop = {
        get_var_shape(c, x).at[0], .state_count = 2,
        .states = {kiln_fill_constant(c->p, KILN_I64, get_var_shape(c, first), 0, NULL), first},
        .build_step = build_running_extreme_step, .cell = &x};
    kiln_var indices = move_axis(c, build_recurrence(c, &loop), 0, axis);
    set_result(
        c, 1,
        cast_to_dtype(c, restore_scalar_rank(c, indices), paddle_get_dtype_attribute(c, "dtype")));
    return restore_scalar_rank(c, kiln_gather_elements(c->p, input, indices, axis));
}

static kiln_var convert_arg_reduction(const struct conversion *c) {
    kiln_var x = get_input_with_axis(c);
    bool flattens = get_bool_attribute(c, "flatten", false),
         keep_dims = get_bool_attribute(c, "keepdims", false);
    kiln_var index = (c->converter->variant == ARGMAX ? kiln_argmax : kiln_argmin)(
        c->p, x, flattens ? 0 : get_axis_operand(c, 1), keep_dims && !flattens);
    for (int axis = 0; flattens && keep_dims && axis < get_var_rank(c, get_operand(c, 0)); axis++)
        index = kiln_expand_dims(c->p, index, KILN_DIMS(0));
    return cast_to_dtype(c, restore_scalar_rank(c, index), paddle_get_dtype_attribute(c, "dtype"));
}

static kiln_var build_topk(const struct conversion *c, kiln_var x, kiln_dim count, bool largest) {
    kiln_var indices = {0};
    kiln_var values =
        kiln_topk(c->p, x, count, get_int_attribute(c, "axis", -1), largest, &indices);
    set_result(c, 1, restore_scalar_rank(c, indices));
    return restore_scalar_rank(c, values);
}

static kiln_var convert_topk(const struct conversion *c) {
    kiln_var x = get_input_with_axis(c);
    return build_topk(c, x, get_int_operand(c, 1), get_bool_attribute(c, "largest", true));
}

static kiln_var convert_argsort(const struct conversion *c) {
    kiln_var x = get_input_with_axis(c);
    kiln_dims shape = get_var_shape(c, x);
    return build_topk(c, x, shape.at[normalize_axis(get_int_attribute(c, "axis", -1), shape.count)],
                      get_bool_attribute(c, "descending", false));
}

static kiln_var convert_kthvalue(const struct conversion *c) {
    int k = get_int_attribute(c, "k", 1), axis = get_int_attribute(c, "axis", -1);
    REQUIRE(k >= 1, "its k is %d, but must be at least 1", k);
    kiln_var results[2];
    results[0] = kiln_topk(c->p, get_input_with_axis(c), k, axis, false, &results[1]);
    for (int i = 0; i < 2; i++) {
        results[i] = keeps_axes(c) ? slice_axis(c, results[i], axis, k - 1, k)
                                   : select_index(c, results[i], axis, k - 1);
        results[i] = restore_scalar_rank(c, results[i]);
    }
    set_results(c, results, 2);
    return KILN_NO_VAR;
}

const struct converter paddle_reduction_converters[] = {
    {"sum", convert_reduction, "reduce_sum"},
    {"prod", convert_reduction, "reduce_prod"},
    {"mean", convert_mean},
    {"max", convert_reduction, "reduce_max"},
    {"min", convert_reduction, "reduce_min"},
    {"amax", convert_reduction, "reduce_max"},
    {"amin", convert_reduction, "reduce_min"},
    {"any", convert_reduction, "reduce_any"},
    {"all", convert_reduction, "reduce_all"},
    {"p_norm", convert_p_norm},
    {"frobenius_norm", convert_p_norm},
    {"logsumexp", convert_logsumexp},
    {"softmax", convert_softmax},
    {"log_softmax", convert_log_softmax},
    {"cumsum", convert_cumsum},
    {"argmax", convert_arg_reduction, .variant = ARGMAX},
    {"argmin", convert_arg_reduction, .variant = ARGMIN},
    {"topk", convert_topk},
    {"argsort", convert_argsort},
    {"kthvalue", convert_kthvalue},
    {"dist", convert_dist, "primitive_subtract"},
    {"mean_all", convert_mean_all},
    {"squared_l2_norm", convert_squared_l2_norm},
    {"cumprod", convert_cumulative_reduction, .variant = CUMULATIVE_PRODUCT},
    {"logcumsumexp", convert_cumulative_reduction, .variant = CUMULATIVE_LOG_SUM_EXP},
    {"cummax", convert_running_extreme, .variant = ARGMAX},
    {"cummin", convert_running_extreme, .variant = ARGMIN},
    {0},
};
