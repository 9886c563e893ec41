// Converters for activations.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/onnx/convert.h"

static double get_alpha(const struct conversion *c, double default_value) {
    return get_float_attribute(c, "alpha", default_value);
}

static kiln_var convert_leaky_relu(const struct conversion *c) {
    return kiln_leaky_relu(c->p, get_operand(c, 0), get_alpha(c, 0.01));
}

static kiln_var convert_prelu(const struct conversion *c) {
    return build_threshold(c, get_operand(c, 0), 0, convert_builder_op(c));
}

static kiln_var convert_thresholded_relu(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_threshold(c, x, get_alpha(c, 1), build_scalar_like(c, x, 0));
}

static kiln_var convert_elu(const struct conversion *c) {
    return build_elu(c, get_alpha(c, 1), 1);
}

static kiln_var convert_celu(const struct conversion *c) {
    return build_elu(c, get_alpha(c, 1), get_alpha(c, 1));
}

static kiln_var convert_selu(const struct conversion *c) {
    kiln_var elu = build_elu(c, get_alpha(c, SELU_ALPHA), 1);
    return apply_with_scalar(c, kiln_multiply, elu, get_float_attribute(c, "gamma", SELU_SCALE));
}

static kiln_var convert_hard_sigmoid(const struct conversion *c) {
    return kiln_hard_sigmoid(c->p, get_operand(c, 0), get_alpha(c, 0.2),
                             get_float_attribute(c, "beta", 0.5));
}

static kiln_var convert_mish(const struct conversion *c) {
    return build_mish(c, get_operand(c, 0), SOFTPLUS_LINEAR_THRESHOLD);
}

static kiln_var convert_shrink(const struct conversion *c) {
    kiln_var input = get_operand(c, 0), x = cast_to_exact_float(c, input);
    double bias = get_float_attribute(c, "bias", 0), limit = get_float_attribute(c, "lambd", 0.5);
    kiln_var y = build_where(c, apply_with_scalar(c, kiln_primitive_greater, x, limit),
                             apply_with_scalar(c, kiln_primitive_subtract, x, bias), 0);
    y = kiln_select(c->p, apply_with_scalar(c, kiln_primitive_less, x, -limit),
                    apply_with_scalar(c, kiln_add, x, bias), y);
    return cast_to_dtype(c, y, kiln_var_dtype(c->p, input));
}

// ---- Activations that may gate a second operand

static kiln_var apply_gate(const struct conversion *c, kiln_var x) {
    return has_operand(c, 1) ? kiln_multiply(c->p, x, get_operand(c, 1)) : x;
}

static kiln_var convert_gelu(const struct conversion *c) {
    return apply_gate(c, kiln_gelu(c->p, get_operand(c, 0),
                                   GET_ENUM_ATTRIBUTE(c, "approximate", "none", "tanh")));
}

static kiln_var convert_swish(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return apply_gate(c, kiln_multiply(c->p, x,
                                       kiln_sigmoid(c->p, apply_with_scalar(c, kiln_multiply, x,
                                                                            get_alpha(c, 1)))));
}

const struct converter onnx_activation_converters[] = {
    {"Relu", convert_builder_op, "relu"},
    {"Sigmoid", convert_builder_op, "sigmoid"},
    {"HardSwish", convert_builder_op, "hard_swish"},
    {"HardSigmoid", convert_hard_sigmoid},
    {"LeakyRelu", convert_leaky_relu},
    {"PRelu", convert_prelu, "multiply"},
    {"ThresholdedRelu", convert_thresholded_relu, .is_discontinuous = true},
    {"Elu", convert_elu},
    {"Celu", convert_celu},
    {"Selu", convert_selu},
    {"Softplus", convert_default_softplus},
    {"Softsign", convert_softsign},
    {"Mish", convert_mish},
    {"Shrink", convert_shrink, .is_discontinuous = true},
    {"Gelu", convert_gelu},
    {"GeGLU", convert_gelu},
    {"Swish", convert_swish},
    {"SwiGLU", convert_swish},
    {0},
};
