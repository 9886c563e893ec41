#include "frontend/importers/common/composite_ops.h"

#include <inttypes.h>
#include <math.h>

// ---- Unary functions

/// tanh(x / 2) is (exp(x) - 1) / (exp(x) + 1), and is accurate near 0.
static kiln_var build_expm1(const struct conversion *c, kiln_var x) {
    kiln_var ratio = kiln_primitive_tanh(c->p, apply_with_scalar(c, kiln_multiply, x, 0.5));
    return kiln_multiply(c->p, ratio,
                         apply_with_scalar(c, kiln_add, kiln_primitive_exp(c->p, x), 1));
}

/// Adds a first-order correction for the rounding error of 1 + x.
static kiln_var build_log1p(const struct conversion *c, kiln_var x) {
    kiln_var sum = apply_with_scalar(c, kiln_add, x, 1), logarithm = kiln_primitive_log(c->p, sum);
    kiln_var rounding_error =
        kiln_primitive_subtract(c->p, x, apply_with_scalar(c, kiln_add, sum, -1));
    kiln_var corrected =
        kiln_add(c->p, logarithm, kiln_primitive_divide(c->p, rounding_error, sum));
    return kiln_select(c->p, kiln_primitive_isfinite(c->p, logarithm), corrected, logarithm);
}

kiln_var get_float_operand(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return dtype_is_floating(kiln_var_dtype(c->p, x)) ? x : kiln_cast(c->p, x, KILN_F32);
}

kiln_var convert_expm1(const struct conversion *c) {
    return build_expm1(c, get_float_operand(c));
}

kiln_var convert_log1p(const struct conversion *c) {
    return build_log1p(c, get_float_operand(c));
}

kiln_var convert_reciprocal(const struct conversion *c) {
    kiln_var x = get_float_operand(c);
    return kiln_primitive_divide(c->p, build_scalar_like(c, x, 1), x);
}

kiln_var convert_square(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_multiply(c->p, x, x);
}

kiln_var convert_softsign(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_primitive_divide(c->p, x,
                                 apply_with_scalar(c, kiln_add, kiln_primitive_abs(c->p, x), 1));
}

kiln_var convert_default_softplus(const struct conversion *c) {
    return build_softplus(c, get_operand(c, 0), SOFTPLUS_LINEAR_THRESHOLD);
}

// ---- Activations

kiln_var build_threshold(const struct conversion *c, kiln_var x, double threshold,
                         kiln_var else_value) {
    return kiln_select(c->p, apply_with_scalar(c, kiln_primitive_greater, x, threshold), x,
                       else_value);
}

kiln_var build_elu(const struct conversion *c, double alpha, double width) {
    kiln_var x = get_operand(c, 0);
    kiln_var negative_part = build_expm1(c, apply_with_scalar(c, kiln_primitive_divide, x, width));
    return build_threshold(c, x, 0, apply_with_scalar(c, kiln_multiply, negative_part, alpha));
}

kiln_var build_softplus(const struct conversion *c, kiln_var x, double threshold) {
    return build_threshold(c, x, threshold, build_log1p(c, kiln_primitive_exp(c->p, x)));
}

kiln_var build_mish(const struct conversion *c, kiln_var x, double threshold) {
    return kiln_multiply(c->p, x, kiln_primitive_tanh(c->p, build_softplus(c, x, threshold)));
}

// ---- Reductions

kiln_var reduce_with_builder_op(const struct conversion *c, kiln_var x, kiln_dims axes,
                                bool keep_dims) {
    kiln_attribute attributes[] = {
        {"axes", KILN_ATTRIBUTE_INTS, {.ints = {axes.at, axes.count}}},
        {"keep_dim", KILN_ATTRIBUTE_BOOL, {.boolean = keep_dims}},
    };
    return kiln_append(c->p, &(kiln_instruction){c->converter->builder_op, &x, 1, attributes,
                                                 COUNT_OF(attributes)});
}

kiln_var build_reduce_mean(const struct conversion *c, kiln_var x, kiln_dims axes, bool keep_dims) {
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    kiln_var floats = dtype_is_floating(dtype) ? x : kiln_cast(c->p, x, KILN_F64);
    return cast_to_dtype(c, kiln_reduce_mean(c->p, floats, axes, keep_dims), dtype);
}

kiln_var build_p_norm(const struct conversion *c, kiln_var x, double order, kiln_dims axes,
                      bool keep_dims) {
    if (order == 2)
        return kiln_primitive_sqrt(
            c->p, kiln_reduce_sum(c->p, kiln_multiply(c->p, x, x), axes, keep_dims));
    x = kiln_primitive_abs(c->p, x);
    if (isinf(order))
        return (order > 0 ? kiln_reduce_max : kiln_reduce_min)(c->p, x, axes, keep_dims);
    if (order == 0 || order == 1)
        return kiln_reduce_sum(c->p, order ? x : kiln_primitive_sign(c->p, x), axes, keep_dims);
    kiln_var sum = kiln_reduce_sum(c->p, apply_with_scalar(c, kiln_primitive_power, x, order), axes,
                                   keep_dims);
    return apply_with_scalar(c, kiln_primitive_power, sum, 1 / order);
}

/// Subtracting the maximum keeps the exponentials in range.
kiln_var build_log_sum_exp(const struct conversion *c, kiln_var x, kiln_dims axes, bool keep_dims) {
    kiln_var maximum = kiln_reduce_max(c->p, x, axes, true);
    maximum = build_where(c, kiln_primitive_isfinite(c->p, maximum), maximum, 0);
    x = kiln_primitive_exp(c->p, kiln_primitive_subtract(c->p, x, maximum));
    x = kiln_add(c->p, kiln_primitive_log(c->p, kiln_reduce_sum(c->p, x, axes, true)), maximum);
    return keep_dims ? x : kiln_squeeze(c->p, x, axes);
}

kiln_var build_log_add_exp(const struct conversion *c, kiln_var a, kiln_var b) {
    kiln_var maximum = kiln_primitive_max(c->p, a, b);
    kiln_var distance = kiln_primitive_subtract(c->p, kiln_primitive_min(c->p, a, b), maximum);
    kiln_var correction = build_log1p(c, kiln_primitive_exp(c->p, distance));
    return kiln_add(c->p, maximum,
                    build_where(c, kiln_primitive_isfinite(c->p, maximum), correction, 0));
}

/// The maximum contributes exactly 1 to the sum. Applying log1p to the rest keeps a result near 0
/// accurate.
kiln_var build_log_softmax(const struct conversion *c, kiln_var x, kiln_dims axes,
                           double max_distance) {
    x = kiln_primitive_subtract(c->p, x, kiln_reduce_max(c->p, x, axes, true));
    x = kiln_clip(c->p, x, -max_distance, INFINITY);
    kiln_var is_below = apply_with_scalar(c, kiln_primitive_not_equal, x, 0);
    kiln_var sum_minus_one =
        kiln_reduce_sum(c->p, build_where(c, is_below, kiln_primitive_exp(c->p, x), 0), axes, true);
    kiln_var maximum_count =
        kiln_reduce_sum(c->p, build_where(c, is_below, build_scalar_like(c, x, 0), 1), axes, true);
    sum_minus_one =
        kiln_add(c->p, sum_minus_one, apply_with_scalar(c, kiln_add, maximum_count, -1));
    return kiln_primitive_subtract(c->p, x, build_log1p(c, sum_minus_one));
}

kiln_var build_variance(const struct conversion *c, kiln_var x, kiln_dims axes, kiln_var *mean) {
    *mean = kiln_reduce_mean(c->p, x, axes, true);
    kiln_var deviation = kiln_primitive_subtract(c->p, x, *mean);
    return kiln_reduce_mean(c->p, kiln_multiply(c->p, deviation, deviation), axes, true);
}

// ---- Normalisation

kiln_var normalize_by_rms(const struct conversion *c, kiln_var x, kiln_dims axes, double epsilon) {
    kiln_var mean_square = kiln_reduce_mean(c->p, kiln_multiply(c->p, x, x), axes, true);
    return kiln_multiply(
        c->p, x, kiln_primitive_rsqrt(c->p, apply_with_scalar(c, kiln_add, mean_square, epsilon)));
}

kiln_var normalize_channel_groups(const struct conversion *c, kiln_var x, kiln_dim group_count,
                                  double epsilon) {
    kiln_var grouped = split_axis(c, x, 1, group_count);
    grouped = kiln_layer_norm(c->p, grouped, KILN_NO_VAR, KILN_NO_VAR, 2, epsilon);
    return reshape_exact(c, grouped, get_var_shape(c, x));
}

kiln_var add_channel_bias(const struct conversion *c, kiln_var x, int operand_index) {
    return has_operand(c, operand_index)
               ? kiln_add(
                     c->p, x,
                     reshape_for_broadcast(c, get_operand(c, operand_index), 1, get_var_rank(c, x)))
               : x;
}

kiln_var apply_channel_affine(const struct conversion *c, kiln_var x) {
    if (has_operand(c, 1))
        x = kiln_multiply(c->p, x,
                          reshape_for_broadcast(c, get_operand(c, 1), 1, get_var_rank(c, x)));
    return add_channel_bias(c, x, 2);
}

/// Computes the window sums by 1-D average pooling along the axis.
kiln_var build_lrn(const struct conversion *c, kiln_var x, struct lrn_options options) {
    REQUIRE(options.before >= 0 && options.after >= 0,
            "the window extends %" PRId64 " channels before and %" PRId64
            " after, but neither may be negative",
            options.before, options.after);
    kiln_dims shape = get_var_shape(c, x);
    int axis = normalize_axis(options.axis, shape.count);
    int64_t window_size = options.before + 1 + options.after;
    kiln_var squares = reshape_exact(c, kiln_multiply(c->p, x, x),
                                     KILN_SHAPE(multiply_dims(c, shape, 0, axis), shape.at[axis],
                                                multiply_dims(c, shape, axis + 1, shape.count)));
    kiln_pool_options window = {KILN_POOL_AVG, KILN_DIMS(window_size), .inclusive = true,
                                .data_format = KILN_NHWC};
    if (options.before ==
        (window_size - 1) / 2) // Unlike explicit padding, this allows an empty axis.
        window.padding_algorithm = KILN_PADDING_SAME;
    else
        window.padding_size = KILN_DIMS(options.before, options.after);
    kiln_var means = kiln_pool1d(c->p, squares, &window);
    kiln_var base = kiln_scale(c->p, reshape_exact(c, means, shape),
                               options.alpha * (double)window_size, options.bias, true);
    return kiln_multiply(c->p, x, apply_with_scalar(c, kiln_primitive_power, base, -options.beta));
}
