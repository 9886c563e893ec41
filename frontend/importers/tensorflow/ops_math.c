// Converters for elementwise arithmetic, comparisons, logic and activations.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/tensorflow/convert.h"

static kiln_var convert_squared_difference(const struct conversion *c) {
    kiln_var difference = convert_builder_op(c);
    return kiln_multiply(c->p, difference, difference);
}

static kiln_var convert_unless_y_is_zero(const struct conversion *c) {
    kiln_var result = convert_builder_op(c);
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, get_operand(c, 1), 0),
                       result, 0);
}

/// Converts directly, and fails a run whose integer operand 1 has an element for which
/// `compare(element, 0)` is false, unless the result is empty.
static kiln_var convert_with_domain(const struct conversion *c, binary_builder *compare,
                                    const char *message) {
    kiln_var result = convert_builder_op(c), y = get_operand(c, 1);
    if (!dtype_is_in(kiln_var_dtype(c->p, y), INTEGER_TYPES))
        return result;
    kiln_var is_valid =
        kiln_reduce_all(c->p, apply_with_scalar(c, compare, y, 0), KILN_NO_DIMS, false);
    kiln_tensor constant;
    if (kiln_var_evaluate(c->p, is_valid, &constant) && *(const uint8_t *)constant.data)
        return result;
    kiln_var count = build_dim_scalar(c, KILN_I64, get_element_count(c, get_var_shape(c, result)));
    kiln_var is_empty = kiln_primitive_logical_not(c->p, count);
    kiln_assert_all(c->p, kiln_primitive_logical_or(c->p, is_valid, is_empty), message);
    return result;
}

static kiln_var convert_division(const struct conversion *c) {
    return convert_with_domain(c, kiln_primitive_not_equal,
                               "integer division by zero: y holds a 0");
}

static kiln_var convert_power(const struct conversion *c) {
    return convert_with_domain(c, kiln_primitive_greater_equal,
                               "an integer exponent y must not be negative");
}

static bool have_incompatible_sizes(kiln_dims a, kiln_dims b) {
    for (int offset = 1; offset <= a.count && offset <= b.count; offset++) {
        kiln_dim left = a.at[a.count - offset], right = b.at[b.count - offset];
        if (kiln_dim_is_constant(left) && kiln_dim_is_constant(right) && left != right &&
            left != 1 && right != 1)
            return true;
    }
    return false;
}

/// If incompatible_shape_error is false, shapes that do not broadcast give the converter's
/// `variant` as a scalar.
static kiln_var convert_equality(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    if (!get_bool_attribute(c, "incompatible_shape_error", true) &&
        have_incompatible_sizes(get_var_shape(c, x[0]), get_var_shape(c, x[1])))
        return build_scalar(c, KILN_BOOL, c->converter->variant);
    return convert_builder_op(c);
}

/// The lower bound is applied last, so it is the result where it exceeds the upper bound.
static kiln_var convert_clip(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    return kiln_primitive_max(c->p, kiln_primitive_min(c->p, x[0], x[2]), x[1]);
}

enum { PLAIN_Y, LOG_Y }; // A converter's `variant`.

/// The `builder_op` of x and y, or of x and log(y). It is 0 where x is, whatever y is.
static kiln_var convert_unless_x_is_zero(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    kiln_var result = c->converter->variant == LOG_Y
                          ? kiln_multiply(c->p, x[0], kiln_primitive_log(c->p, x[1]))
                          : convert_builder_op(c);
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, x[0], 0), result, 0);
}

/// TensorFlow clamps the count to the width of the type.
static kiln_var convert_shift(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    double bit_count = 8 * (double)kiln_dtype_size(kiln_var_dtype(c->p, x[0]));
    kiln_var operands[] = {x[0], kiln_clip(c->p, x[1], 0, bit_count - 1)};
    return kiln_append(c->p, &(kiln_instruction){c->converter->builder_op, operands, 2});
}

static kiln_var convert_truncated_division(const struct conversion *c) {
    return kiln_primitive_trunc(c->p, convert_division(c));
}

static kiln_var convert_leaky_relu(const struct conversion *c) {
    return kiln_leaky_relu(c->p, get_operand(c, 0), get_float_attribute(c, "alpha", 0.2));
}

static kiln_var convert_elu(const struct conversion *c) {
    return build_elu(c, 1, 1);
}

static kiln_var convert_selu(const struct conversion *c) {
    return apply_with_scalar(c, kiln_multiply, build_elu(c, SELU_ALPHA, 1), SELU_SCALE);
}

const struct converter tensorflow_math_converters[] = {
    {"Add", convert_builder_op, "add"},
    {"AddV2", convert_builder_op, "add"},
    {"AddN", convert_variadic_op, "add"},
    {"AccumulateNV2", convert_variadic_op, "add"},
    {"Sub", convert_builder_op, "primitive_subtract"},
    {"Mul", convert_builder_op, "multiply"},
    {"RealDiv", convert_builder_op, "primitive_divide"},
    {"Div", convert_division, "primitive_divide"},
    {"FloorDiv", convert_division, "primitive_floor_divide", .is_discontinuous = true},
    {"Invert", convert_builder_op, "primitive_bitwise_not"},
    {"BitwiseAnd", convert_builder_op, "primitive_bitwise_and"},
    {"BitwiseOr", convert_builder_op, "primitive_bitwise_or"},
    {"BitwiseXor", convert_builder_op, "primitive_bitwise_xor"},
    {"LeftShift", convert_shift, "primitive_left_shift"},
    {"RightShift", convert_shift, "primitive_right_shift"},
    {"TruncateDiv", convert_truncated_division, "primitive_divide", .is_discontinuous = true},
    {"Mod", convert_division, "primitive_mod", .is_discontinuous = true},
    {"TruncateMod", convert_division, "primitive_mod", .is_discontinuous = true},
    {"FloorMod", convert_division, "primitive_floor_mod", .is_discontinuous = true},
    {"Pow", convert_power, "primitive_power"},
    {"Maximum", convert_builder_op, "primitive_max"},
    {"Minimum", convert_builder_op, "primitive_min"},
    {"Atan2", convert_builder_op, "atan2"},
    {"Equal", convert_equality, "primitive_equal", false, .is_discontinuous = true},
    {"NotEqual", convert_equality, "primitive_not_equal", true, .is_discontinuous = true},
    {"Greater", convert_builder_op, "primitive_greater", .is_discontinuous = true},
    {"GreaterEqual", convert_builder_op, "primitive_greater_equal", .is_discontinuous = true},
    {"Less", convert_builder_op, "primitive_less", .is_discontinuous = true},
    {"LessEqual", convert_builder_op, "primitive_less_equal", .is_discontinuous = true},
    {"LogicalAnd", convert_builder_op, "primitive_logical_and"},
    {"LogicalOr", convert_builder_op, "primitive_logical_or"},
    {"LogicalNot", convert_builder_op, "primitive_logical_not"},
    {"IsNan", convert_builder_op, "primitive_isnan"},
    {"IsInf", convert_builder_op, "primitive_isinf", .is_discontinuous = true},
    {"IsFinite", convert_builder_op, "primitive_isfinite", .is_discontinuous = true},
    {"Neg", convert_builder_op, "primitive_negative"},
    {"Abs", convert_builder_op, "primitive_abs"},
    {"Sign", convert_builder_op, "primitive_sign", .is_discontinuous = true},
    {"Floor", convert_builder_op, "primitive_floor", .is_discontinuous = true},
    {"Ceil", convert_builder_op, "primitive_ceil", .is_discontinuous = true},
    {"Round", convert_builder_op, "round_even", .is_discontinuous = true},
    {"Rint", convert_builder_op, "round_even", .is_discontinuous = true},
    {"Sqrt", convert_builder_op, "primitive_sqrt"},
    {"Rsqrt", convert_builder_op, "primitive_rsqrt"},
    {"Exp", convert_builder_op, "primitive_exp"},
    {"Log", convert_builder_op, "primitive_log"},
    {"Erf", convert_builder_op, "primitive_erf"},
    {"Erfc", convert_builder_op, "erfc"},
    {"Sin", convert_builder_op, "primitive_sin"},
    {"Cos", convert_builder_op, "primitive_cos"},
    {"Tan", convert_builder_op, "primitive_tan"},
    {"Sinh", convert_builder_op, "primitive_sinh"},
    {"Cosh", convert_builder_op, "primitive_cosh"},
    {"Asin", convert_builder_op, "primitive_asin"},
    {"Acos", convert_builder_op, "primitive_acos"},
    {"Atan", convert_builder_op, "primitive_atan"},
    {"Asinh", convert_builder_op, "primitive_asinh"},
    {"Acosh", convert_builder_op, "primitive_acosh"},
    {"Atanh", convert_builder_op, "primitive_atanh"},
    {"Tanh", convert_builder_op, "primitive_tanh"},
    {"Relu", convert_builder_op, "relu"},
    {"Relu6", convert_builder_op, "relu6"},
    {"Sigmoid", convert_builder_op, "sigmoid"},
    {"SquaredDifference", convert_squared_difference, "primitive_subtract"},
    {"DivNoNan", convert_unless_y_is_zero, "primitive_divide", .is_discontinuous = true},
    {"MulNoNan", convert_unless_y_is_zero, "multiply", .is_discontinuous = true},
    {"Xdivy", convert_unless_x_is_zero, "primitive_divide", .is_discontinuous = true},
    {"Xlogy", convert_unless_x_is_zero, .variant = LOG_Y, .is_discontinuous = true},
    {"Inv", convert_reciprocal},
    {"Square", convert_square},
    {"Reciprocal", convert_reciprocal},
    {"Expm1", convert_expm1},
    {"Log1p", convert_log1p},
    {"ClipByValue", convert_clip},
    {"LeakyRelu", convert_leaky_relu},
    {"Elu", convert_elu},
    {"Selu", convert_selu},
    {"Softplus", convert_default_softplus},
    {"Softsign", convert_softsign},
    {0},
};
