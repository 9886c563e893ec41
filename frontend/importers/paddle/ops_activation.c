// Converters for activations.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/paddle/convert.h"

static kiln_var convert_hardsigmoid(const struct conversion *c) {
    return kiln_hard_sigmoid(c->p, get_operand(c, 0), get_float_attribute(c, "slope", 0.2),
                             get_float_attribute(c, "offset", 0.5));
}

static kiln_var convert_hardtanh(const struct conversion *c) {
    return kiln_clip(c->p, get_operand(c, 0), get_float_attribute(c, "t_min", 0),
                     get_float_attribute(c, "t_max", 24));
}

static kiln_var convert_gelu(const struct conversion *c) {
    return kiln_gelu(c->p, get_operand(c, 0), get_bool_attribute(c, "approximate", false));
}

// ---- Rectifiers and exponential units

static kiln_var convert_leaky_relu(const struct conversion *c) {
    return kiln_leaky_relu(c->p, get_operand(c, 0), get_float_attribute(c, "negative_slope", 0.02));
}

static kiln_var convert_rrelu(const struct conversion *c) {
    require_evaluation_mode(get_bool_attribute(c, "is_test", false));
    double lower = get_float_attribute(c, "lower", 1. / 8),
           upper = get_float_attribute(c, "upper", 1. / 3);
    return kiln_leaky_relu(c->p, get_operand(c, 0), (lower + upper) / 2);
}

static kiln_var convert_prelu(const struct conversion *c) {
    enum { ALL, CHANNEL, ELEMENT };
    kiln_var x = get_operand(c, 0), slope = get_operand(c, 1);
    kiln_dims shape = get_var_shape(c, x);
    switch (GET_ENUM_ATTRIBUTE(c, "mode", "all", "channel", "element")) {
    case ALL: slope = kiln_reshape(c->p, slope, KILN_SCALAR); break;
    case CHANNEL:
        slope = reshape_for_broadcast(c, slope, paddle_get_data_format(c) == KILN_NCHW ? 1 : -1,
                                      shape.count);
        break;
    default: shape.at[0] = 1; slope = reshape_exact(c, slope, shape);
    }
    return build_threshold(c, x, 0, kiln_multiply(c->p, x, slope));
}

static kiln_var convert_thresholded_relu(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_threshold(c, x, get_float_attribute(c, "threshold", 1),
                           build_scalar_like(c, x, get_float_attribute(c, "value", 0)));
}

static kiln_var convert_elu(const struct conversion *c) {
    return build_elu(c, get_float_attribute(c, "alpha", 1), 1);
}

static kiln_var convert_celu(const struct conversion *c) {
    double alpha = get_float_attribute(c, "alpha", 1);
    return build_elu(c, alpha, alpha);
}

static kiln_var convert_selu(const struct conversion *c) {
    kiln_var unit = build_elu(c, get_float_attribute(c, "alpha", SELU_ALPHA), 1);
    return apply_with_scalar(c, kiln_multiply, unit, get_float_attribute(c, "scale", SELU_SCALE));
}

// ---- Smooth activations

static kiln_var convert_softplus(const struct conversion *c) {
    double beta = get_float_attribute(c, "beta", 1);
    kiln_var x = apply_with_scalar(c, kiln_multiply, get_operand(c, 0), beta);
    return apply_with_scalar(c, kiln_primitive_divide,
                             build_softplus(c, x, get_float_attribute(c, "threshold", 20)), beta);
}

static kiln_var convert_mish(const struct conversion *c) {
    return build_mish(c, get_operand(c, 0), get_float_attribute(c, "lambda", 20));
}

static kiln_var convert_logsigmoid(const struct conversion *c) {
    kiln_var negated = kiln_primitive_negative(c->p, get_operand(c, 0));
    return kiln_primitive_negative(c->p, build_softplus(c, negated, SOFTPLUS_LINEAR_THRESHOLD));
}

static kiln_var convert_stanh(const struct conversion *c) {
    kiln_var x = apply_with_scalar(c, kiln_multiply, get_operand(c, 0),
                                   get_float_attribute(c, "scale_a", 0.67));
    return apply_with_scalar(c, kiln_multiply, kiln_primitive_tanh(c->p, x),
                             get_float_attribute(c, "scale_b", 1.7159));
}

// ---- Shrinking

static kiln_var convert_tanh_shrink(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_primitive_subtract(c->p, x, kiln_primitive_tanh(c->p, x));
}

static kiln_var convert_softshrink(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    double threshold = get_float_attribute(c, "threshold", 0.5);
    return kiln_primitive_subtract(c->p, x, kiln_clip(c->p, x, -threshold, threshold));
}

/// Paddle keeps a value that equals the threshold, contrary to its documentation.
static kiln_var convert_hardshrink(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_var is_below_threshold =
        apply_with_scalar(c, kiln_primitive_less, kiln_primitive_abs(c->p, x),
                          get_float_attribute(c, "threshold", 0.5));
    return kiln_select(c->p, is_below_threshold, build_scalar_like(c, x, 0), x);
}

// ---- Along an axis

static kiln_var convert_maxout(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    int axis = normalize_axis(get_int_attribute(c, "axis", 1), shape.count);
    kiln_dim output_channels =
        kiln_dim_floor_divide(c->p, shape.at[axis], get_int_attribute(c, "groups", 1));
    return kiln_reduce_max(c->p, split_axis(c, x, axis, output_channels), KILN_DIMS(axis + 1),
                           false);
}

/// Without a second operand, the two halves of the last axis are the operands.
static kiln_var convert_swiglu(const struct conversion *c) {
    const kiln_var *x =
        has_operand(c, 1) ? get_operands(c, 0, 2) : split_evenly(c, get_operand(c, 0), -1, 2);
    return kiln_multiply(c->p, kiln_silu(c->p, x[0]), x[1]);
}

const struct converter paddle_activation_converters[] = {
    {"relu", convert_builder_op, "relu"},
    {"relu6", convert_builder_op, "relu6"},
    {"sigmoid", convert_builder_op, "sigmoid"},
    {"silu", convert_builder_op, "silu"},
    {"swish", convert_builder_op, "silu"},
    {"hardswish", convert_builder_op, "hard_swish"},
    {"hardsigmoid", convert_hardsigmoid},
    {"hardtanh", convert_hardtanh},
    {"gelu", convert_gelu},
    {"leaky_relu", convert_leaky_relu},
    {"prelu", convert_prelu},
    {"thresholded_relu", convert_thresholded_relu},
    {"elu", convert_elu},
    {"celu", convert_celu},
    {"selu", convert_selu},
    {"softplus", convert_softplus},
    {"mish", convert_mish},
    {"logsigmoid", convert_logsigmoid},
    {"softsign", convert_softsign},
    {"stanh", convert_stanh},
    {"tanh_shrink", convert_tanh_shrink},
    {"softshrink", convert_softshrink},
    {"hardshrink", convert_hardshrink},
    {"maxout", convert_maxout},
    {"rrelu", convert_rrelu},
    {"swiglu", convert_swiglu},
    {0},
};
