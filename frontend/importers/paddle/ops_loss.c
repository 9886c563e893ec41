// Converters for losses. Operand 0 is the prediction, and operand 1 the label.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/losses.h"
#include "frontend/importers/paddle/convert.h"

#include <math.h>

// ---- Elementwise

/// -(label * log_true + (1 - label) * log_false)
static kiln_var build_binary_entropy(const struct conversion *c, kiln_var log_true,
                                     kiln_var log_false) {
    kiln_var label = get_operand(c, 1), true_term = kiln_multiply(c->p, label, log_true);
    return kiln_primitive_negative(
        c->p, kiln_add(c->p, true_term, kiln_multiply(c->p, build_one_minus(c, label), log_false)));
}

/// Paddle clamps both logarithms to at least -100.
static kiln_var convert_bce_loss(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), logarithms[] = {x, build_one_minus(c, x)};
    for (int i = 0; i < 2; i++)
        logarithms[i] = kiln_clip(c->p, kiln_primitive_log(c->p, logarithms[i]), -100, INFINITY);
    return build_binary_entropy(c, logarithms[0], logarithms[1]);
}

static kiln_var convert_log_loss(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), logarithms[] = {x, build_one_minus(c, x)};
    for (int i = 0; i < 2; i++)
        logarithms[i] =
            kiln_primitive_log(c->p, apply_with_scalar(c, kiln_add, logarithms[i],
                                                       get_float_attribute(c, "epsilon", 1e-4)));
    return build_binary_entropy(c, logarithms[0], logarithms[1]);
}

/// Paddle 2 applies the optional operand `pos_weight` to only log(1 + exp(-|x|)).
static kiln_var convert_sigmoid_cross_entropy(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0), label = get_operand(c, 1),
             negated = kiln_primitive_negative(p, x);
    kiln_var smooth_term = build_softplus(c, kiln_primitive_min(p, x, negated), INFINITY);
    kiln_var linear_term = kiln_relu(p, negated);
    if (has_operand(c, 2))
        smooth_term = kiln_multiply(p, smooth_term, get_operand(c, 2));
    if (has_operand(c, 2) && !follows_paddle_2(c))
        linear_term = kiln_multiply(p, linear_term, get_operand(c, 2));
    linear_term = kiln_add(p, linear_term, kiln_multiply(p, build_one_minus(c, label), x));
    kiln_var is_counted =
        apply_with_scalar(c, kiln_primitive_not_equal, kiln_primitive_trunc(p, label),
                          get_int_attribute(c, "ignore_index", -100));
    kiln_var losses = build_where(c, is_counted, kiln_add(p, linear_term, smooth_term), 0);
    if (!get_bool_attribute(c, "normalize", false))
        return losses;
    kiln_var count =
        kiln_reduce_sum(p, cast_to_dtype(c, is_counted, kiln_var_dtype(p, x)), KILN_NO_DIMS, false);
    return kiln_primitive_divide(p, losses, apply_with_scalar(c, kiln_primitive_max, count, 1));
}

/// Result 1 is label - x.
static kiln_var convert_huber_loss(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), residual = kiln_primitive_subtract(c->p, get_operand(c, 1), x);
    set_result(c, 1, residual);
    kiln_var distance = kiln_primitive_abs(c->p, residual);
    kiln_var slope =
        apply_with_scalar(c, kiln_primitive_min, distance, get_float_attribute(c, "delta", 1));
    return kiln_multiply(
        c->p, slope, kiln_add(c->p, distance, apply_with_scalar(c, kiln_multiply, slope, -0.5)));
}

static kiln_var convert_kldiv_loss(const struct conversion *c) {
    enum { MEAN, SUM, BATCH_MEAN, NONE };
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0), label = get_operand(c, 1);
    bool is_logarithm = get_bool_attribute(c, "log_target", false);
    kiln_var target = is_logarithm ? kiln_primitive_exp(p, label) : label;
    kiln_var losses = kiln_multiply(
        p, target,
        kiln_primitive_subtract(p, is_logarithm ? label : kiln_primitive_log(p, label), x));
    if (!is_logarithm)
        losses = kiln_select(p, apply_with_scalar(c, kiln_primitive_less_equal, label, 0),
                             build_scalar_like(c, x, 0), losses);
    int reduction = GET_ENUM_ATTRIBUTE(c, "reduction", "mean", "sum", "batchmean", "none");
    if (reduction == NONE)
        return losses;
    kiln_var total =
        (reduction == MEAN ? kiln_reduce_mean : kiln_reduce_sum)(p, losses, KILN_NO_DIMS, false);
    if (reduction != BATCH_MEAN)
        return total;
    return kiln_primitive_divide(p, total,
                                 build_dim_scalar(c, kiln_var_dtype(p, x), get_axis_size(c, x, 0)));
}

// ---- Over classes

static kiln_var convert_label_smooth(const struct conversion *c) {
    kiln_var label = get_operand(c, 0);
    kiln_var class_count =
        build_dim_scalar(c, kiln_var_dtype(c->p, label), get_axis_size(c, label, -1));
    kiln_var prior = has_operand(c, 1)
                         ? flatten_tensor(c, get_operand(c, 1))
                         : kiln_primitive_divide(c->p, build_scalar_like(c, label, 1), class_count);
    return build_lerp(c, label, prior,
                      build_scalar_like(c, label, get_float_attribute(c, "epsilon", 0)));
}

/// The mean is 0 if the labels' total weight is.
static kiln_var convert_nll_loss(const struct conversion *c) {
    enum { MEAN, SUM, NONE };
    int reduction = GET_ENUM_ATTRIBUTE(c, "reduction", "mean", "sum", "none");
    kiln_var total_weight, losses = build_nll_losses(c, get_operand(c, 0), 1, &total_weight);
    if (reduction == NONE)
        return losses;
    kiln_var total = kiln_reduce_sum(c->p, losses, KILN_NO_DIMS, false);
    if (reduction == SUM)
        return total;
    kiln_var has_weight = apply_with_scalar(c, kiln_primitive_not_equal, total_weight, 0);
    return kiln_primitive_divide(c->p, total, build_where(c, has_weight, total_weight, 1));
}

/// Result 0 is the probabilities, and result 1 the loss. Paddle replaces log(0) with -1e20.
static kiln_var convert_softmax_cross_entropy(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0), total_weight, losses;
    int axis = normalize_axis(get_int_attribute(c, "axis", -1), get_var_rank(c, x));
    bool uses_softmax = get_bool_attribute(c, "use_softmax", true);
    kiln_var logarithms = uses_softmax
                              ? build_log_softmax(c, x, KILN_DIMS(axis), PADDLE_MAX_SOFTMAX_SHIFT)
                              : kiln_clip(p, kiln_primitive_log(p, x), -1e20, 1e20);
    if (get_bool_attribute(c, "soft_label", false))
        losses = kiln_primitive_negative(
            p, kiln_reduce_sum(p, kiln_multiply(p, get_operand(c, 1), logarithms), KILN_DIMS(axis),
                               true));
    else
        losses = kiln_expand_dims(p, build_nll_losses(c, logarithms, axis, &total_weight),
                                  KILN_DIMS(axis));
    set_result(c, 1, losses);
    return uses_softmax ? kiln_softmax(p, x, axis) : x;
}

// ---- Hierarchical sigmoid

enum { WEIGHTS = 2, BIAS, PATH_NODES, PATH_BITS }; // The operands.

/// The path from each label to the root of a binary tree. Both tensors are [batch, depth].
struct tree_paths {
    kiln_var nodes; ///< Negative past the end of a path.
    kiln_var bits;  ///< Which child of the node the path takes.
};

/// In the default tree, node i has the children 2 * i + 1 and 2 * i + 2.
static struct tree_paths build_default_paths(const struct conversion *c) {
    int class_count = get_int_attribute(c, "num_classes", 2), depth = 0;
    REQUIRE(class_count >= 2, "its num_classes is %d, but must be at least 2", class_count);
    while ((class_count - 1) >> depth)
        depth++;
    kiln_var labels = reshape_for_broadcast(c, cast_to_dtype(c, get_operand(c, 1), KILN_I64), 0, 2);
    kiln_var codes = apply_with_scalar(c, kiln_add, labels, class_count);
    codes = kiln_primitive_right_shift(c->p, codes, build_iota(c, depth, 1, 2));
    struct tree_paths paths = {apply_with_scalar(
        c, kiln_add, apply_with_scalar(c, kiln_primitive_right_shift, codes, 1), -1)};
    paths.bits = apply_with_scalar(c, kiln_primitive_bitwise_and, codes, 1);
    return paths;
}

/// Each level past the end of a path has the logit 0, and so adds log(2), as in Paddle.
static kiln_var convert_hsigmoid_loss(const struct conversion *c) {
    enum { MAX_LOGIT = 40 };
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0);
    struct tree_paths paths =
        has_operand(c, PATH_NODES)
            ? (struct tree_paths){get_operand(c, PATH_NODES), get_operand(c, PATH_BITS)}
            : build_default_paths(c);
    kiln_var is_past_end =
        cast_to_dtype(c, apply_with_scalar(c, kiln_primitive_less, paths.nodes, 0), KILN_I32);
    kiln_var is_on_path =
        apply_with_scalar(c, kiln_primitive_equal, kiln_cumsum(p, is_past_end, 1, false, false), 0);
    kiln_var nodes = build_where(c, is_on_path, paths.nodes, 0);
    kiln_var weights = kiln_gather(p, get_operand(c, WEIGHTS), nodes, 0);
    kiln_var logits = kiln_reduce_sum(
        p, kiln_multiply(p, weights, kiln_expand_dims(p, x, KILN_DIMS(1))), KILN_DIMS(2), false);
    if (has_operand(c, BIAS))
        logits =
            kiln_add(p, logits, kiln_gather(p, flatten_tensor(c, get_operand(c, BIAS)), nodes, 0));
    logits = build_where(c, is_on_path, kiln_clip(p, logits, -MAX_LOGIT, MAX_LOGIT), 0);
    kiln_var selected = build_where(c, cast_to_dtype(c, paths.bits, KILN_BOOL), logits, 0);
    kiln_var losses = kiln_primitive_subtract(p, build_softplus(c, logits, MAX_LOGIT), selected);
    return kiln_reduce_sum(p, losses, KILN_DIMS(1), true);
}

const struct converter paddle_loss_converters[] = {
    {"bce_loss", convert_bce_loss},
    {"log_loss", convert_log_loss},
    {"sigmoid_cross_entropy_with_logits", convert_sigmoid_cross_entropy},
    {"huber_loss", convert_huber_loss},
    {"kldiv_loss", convert_kldiv_loss},
    {"label_smooth", convert_label_smooth},
    {"nll_loss", convert_nll_loss},
    {"cross_entropy_with_softmax", convert_softmax_cross_entropy},
    {"hsigmoid_loss", convert_hsigmoid_loss},
    {0},
};
