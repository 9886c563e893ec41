// Converters for reductions, softmax, cumulative reductions, sorting and losses.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/cumulative.h"
#include "frontend/importers/common/losses.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"

#include <math.h>

// ---- Over several axes

enum reduction { BUILDER_OP, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static kiln_var build_reduction(const struct conversion *c, kiln_var x, kiln_dims axes,
                                bool keep_dims) {
    switch (c->converter->variant) {
    case MEAN: return build_reduce_mean(c, x, axes, keep_dims);
    case L1: return build_p_norm(c, x, 1, axes, keep_dims);
    case L2: return build_p_norm(c, cast_to_exact_float(c, x), 2, axes, keep_dims);
    case SUM_SQUARE: return kiln_reduce_sum(c->p, kiln_multiply(c->p, x, x), axes, keep_dims);
    case LOG_SUM:
        return kiln_primitive_log(
            c->p, kiln_reduce_sum(c->p, cast_to_exact_float(c, x), axes, keep_dims));
    case LOG_SUM_EXP: return build_log_sum_exp(c, cast_to_exact_float(c, x), axes, keep_dims);
    default: return reduce_with_builder_op(c, x, axes, keep_dims);
    }
}

/// With no axes to reduce, the elementwise part of the reduction, such as a square, still applies.
static kiln_var convert_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = has_argument(c, 1, "axes") ? get_dims_argument(c, 1, "axes") : KILN_NO_DIMS;
    kiln_var y =
        axes.count == 0 && get_bool_attribute(c, "noop_with_empty_axes", false)
            ? build_reduction(c, kiln_expand_dims(c->p, x, KILN_DIMS(0)), KILN_DIMS(0), false)
            : build_reduction(c, x, axes, get_bool_attribute(c, "keepdims", true));
    return cast_to_dtype(c, y, kiln_var_dtype(c->p, x));
}

// ---- Along one axis

enum { ARG_MIN, ARG_MAX };

static kiln_var convert_arg_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = get_int_attribute(c, "axis", 0);
    bool selects_last = get_bool_attribute(c, "select_last_index", false);
    kiln_var index = (c->converter->variant == ARG_MAX ? kiln_argmax : kiln_argmin)(
        c->p, selects_last ? kiln_flip(c->p, x, KILN_DIMS(axis)) : x, axis,
        get_bool_attribute(c, "keepdims", true));
    if (!selects_last)
        return index;
    kiln_dim end = kiln_dim_subtract(c->p, get_axis_size(c, x, axis), 1);
    return kiln_primitive_subtract(c->p, build_dim_scalar(c, KILN_I64, end), index);
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static kiln_var build_softmax_variant(const struct conversion *c, kiln_var x, int axis) {
    if (c->converter->variant == SOFTMAX)
        return kiln_softmax(c->p, x, axis);
    if (c->converter->variant == LOG_SOFTMAX)
        return build_log_softmax(c, x, KILN_DIMS(axis), INFINITY);
    // argmax rejects an empty axis, so such an axis is padded to one element.
    kiln_dim size = get_axis_size(c, x, axis);
    kiln_dims before = {get_var_rank(c, x)}, after = before;
    after.at[axis] = are_dims_equal(c, size, 0);
    kiln_var padded = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, 0);
    kiln_var on_value = build_scalar_like(c, x, 1), off_value = build_scalar_like(c, x, 0);
    return build_one_hot(c, kiln_argmax(c->p, padded, axis, false), size, axis, on_value,
                         off_value);
}

/// Before opset 13, all axes from `axis` to the last are merged into one.
static kiln_var convert_softmax(const struct conversion *c) {
    enum { ONE_AXIS_OPSET = 13 };
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    bool merges = c->op->opset_version < ONE_AXIS_OPSET;
    int axis = normalize_axis(get_int_attribute(c, "axis", merges ? 1 : -1), shape.count);
    if (!merges || axis == shape.count - 1)
        return build_softmax_variant(c, x, axis);
    return reshape_exact(c, build_softmax_variant(c, merge_axes(c, x, axis, shape.count - 1), axis),
                         shape);
}

static kiln_var convert_top_k(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = {0};
    kiln_dims k = get_dims_argument(c, 1, "k");
    REQUIRE(k.count == 1, "k has %d elements, but must have 1", k.count);
    kiln_var values = kiln_topk(c->p, x, k.at[0], get_int_attribute(c, "axis", -1),
                                get_bool_attribute(c, "largest", true), &indices);
    set_result(c, 1, indices);
    return values;
}

// ---- Cumulative reductions that the builder has no op for

static kiln_var convert_cumulative_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim axis = has_operand(c, 1) ? get_int_operand(c, 1) : get_int_attribute(c, "axis", 0);
    return build_cumulative_reduction(c, x, axis, c->converter->variant);
}

// ---- Losses

static kiln_var reduce_nll_loss(const struct conversion *c, kiln_var log_likelihoods) {
    enum { LOSS_MEAN, LOSS_SUM, LOSS_NONE };
    int reduction = GET_ENUM_ATTRIBUTE(c, "reduction", "mean", "sum", "none");
    kiln_var total_weight, losses = build_nll_losses(c, log_likelihoods, 1, &total_weight);
    if (reduction == LOSS_NONE)
        return losses;
    kiln_var total = kiln_reduce_sum(c->p, losses, KILN_NO_DIMS, false);
    return reduction == LOSS_SUM ? total : kiln_primitive_divide(c->p, total, total_weight);
}

static kiln_var convert_likelihood_loss(const struct conversion *c) {
    return reduce_nll_loss(c, get_operand(c, 0));
}

static kiln_var convert_cross_entropy(const struct conversion *c) {
    kiln_var log_likelihoods = build_log_softmax(c, get_operand(c, 0), KILN_DIMS(1), INFINITY);
    set_result(c, 1, log_likelihoods);
    return reduce_nll_loss(c, log_likelihoods);
}

const struct converter onnx_reduction_converters[] = {
    {"ReduceSum", convert_reduction, "reduce_sum"},
    {"ReduceProd", convert_reduction, "reduce_prod"},
    {"ReduceMax", convert_reduction, "reduce_max"},
    {"ReduceMin", convert_reduction, "reduce_min"},
    {"ReduceMean", convert_reduction, .variant = MEAN},
    {"ReduceL1", convert_reduction, .variant = L1},
    {"ReduceL2", convert_reduction, .variant = L2},
    {"ReduceSumSquare", convert_reduction, .variant = SUM_SQUARE},
    {"ReduceLogSum", convert_reduction, .variant = LOG_SUM},
    {"ReduceLogSumExp", convert_reduction, .variant = LOG_SUM_EXP},
    {"ArgMax", convert_arg_reduction, .variant = ARG_MAX, .is_discontinuous = true},
    {"ArgMin", convert_arg_reduction, .variant = ARG_MIN, .is_discontinuous = true},
    {"Softmax", convert_softmax, .variant = SOFTMAX},
    {"LogSoftmax", convert_softmax, .variant = LOG_SOFTMAX},
    {"Hardmax", convert_softmax, .variant = HARDMAX, .is_discontinuous = true},
    {"TopK", convert_top_k, .is_discontinuous = true},
    {"CumSum", convert_cumsum_by_operand},
    {"CumProd", convert_cumulative_reduction, .variant = CUMULATIVE_PRODUCT},
    {"LogCumSumExp", convert_cumulative_reduction, .variant = CUMULATIVE_LOG_SUM_EXP},
    {"NegativeLogLikelihoodLoss", convert_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", convert_cross_entropy},
    {0},
};
