// Converters for elementwise arithmetic, comparisons and logic.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/onnx/convert.h"

#include <float.h>
#include <math.h>

/// The exponent may have any type. The result has the type of the base.
static kiln_var convert_pow(const struct conversion *c) {
    kiln_var base = get_operand(c, 0), exponent = get_operand(c, 1);
    kiln_dtype base_dtype = kiln_var_dtype(c->p, base);
    kiln_dtype common_dtype =
        dtype_is_floating(kiln_var_dtype(c->p, exponent)) && !dtype_is_floating(base_dtype)
            ? KILN_F64
            : base_dtype;
    base = cast_to_dtype(c, base, common_dtype);
    return cast_to_dtype(
        c, kiln_primitive_power(c->p, base, cast_to_dtype(c, exponent, common_dtype)), base_dtype);
}

static kiln_var convert_mod(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return (get_bool_attribute(c, "fmod", false) ? kiln_primitive_mod
                                                 : kiln_primitive_floor_mod)(c->p, x[0], x[1]);
}

static kiln_var convert_bit_shift(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    bool right = GET_ENUM_ATTRIBUTE(c, "direction", "LEFT", "RIGHT");
    return (right ? kiln_primitive_right_shift : kiln_primitive_left_shift)(c->p, x[0], x[1]);
}

static kiln_var convert_mean(const struct conversion *c) {
    return apply_with_scalar(c, kiln_primitive_divide, convert_variadic_op(c), c->op->inputs.count);
}

/// An omitted bound defaults to the type's extreme finite value, so an infinity is still clipped.
static kiln_var apply_clip_bound(const struct conversion *c, kiln_var x, bool is_upper) {
    static const double max_finite[DTYPE_COUNT] = {[KILN_F16] = 0x1.ffcp15,
                                                   [KILN_BF16] = 0x1.fep127,
                                                   [KILN_F32] = FLT_MAX,
                                                   [KILN_F64] = DBL_MAX};
    binary_builder *bound_op = is_upper ? kiln_primitive_min : kiln_primitive_max;
    const char *name = is_upper ? "max" : "min";
    if (has_argument(c, 1 + is_upper, name))
        return bound_op(c->p, x,
                        get_scalar_argument(c, 1 + is_upper, name, kiln_var_dtype(c->p, x)));
    double limit = max_finite[get_original_dtype(c, 0)];
    return limit ? apply_with_scalar(c, bound_op, x, is_upper ? limit : -limit) : x;
}

static kiln_var convert_clip(const struct conversion *c) {
    return apply_clip_bound(c, apply_clip_bound(c, get_operand(c, 0), false), true);
}

static kiln_var convert_is_inf(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    // A sign that is not detected is compared with NaN, which equals nothing.
    double high = get_bool_attribute(c, "detect_positive", true) ? INFINITY : NAN;
    double low = get_bool_attribute(c, "detect_negative", true) ? -INFINITY : NAN;
    if (isinf(high) && isinf(low))
        return kiln_primitive_isinf(c->p, x);
    kiln_var is_high = apply_with_scalar(c, kiln_primitive_equal, x, high);
    return kiln_primitive_logical_or(c->p, is_high,
                                     apply_with_scalar(c, kiln_primitive_equal, x, low));
}

const struct converter onnx_math_converters[] = {
    {"Add", convert_builder_op, "add"},
    {"Sub", convert_builder_op, "primitive_subtract"},
    {"Mul", convert_builder_op, "multiply"},
    {"Div", convert_builder_op, "primitive_divide"},
    {"Neg", convert_builder_op, "primitive_negative"},
    {"Abs", convert_builder_op, "primitive_abs"},
    {"Sign", convert_builder_op, "primitive_sign", .is_discontinuous = true},
    {"Floor", convert_builder_op, "primitive_floor", .is_discontinuous = true},
    {"Ceil", convert_builder_op, "primitive_ceil", .is_discontinuous = true},
    {"Round", convert_builder_op, "round_even", .is_discontinuous = true},
    {"Sqrt", convert_builder_op, "primitive_sqrt"},
    {"Exp", convert_builder_op, "primitive_exp"},
    {"Log", convert_builder_op, "primitive_log"},
    {"Erf", convert_builder_op, "primitive_erf"},
    {"Sin", convert_builder_op, "primitive_sin"},
    {"Cos", convert_builder_op, "primitive_cos"},
    {"Tan", convert_builder_op, "primitive_tan"},
    {"Sinh", convert_builder_op, "primitive_sinh"},
    {"Cosh", convert_builder_op, "primitive_cosh"},
    {"Tanh", convert_builder_op, "primitive_tanh"},
    {"Asin", convert_builder_op, "primitive_asin"},
    {"Acos", convert_builder_op, "primitive_acos"},
    {"Atan", convert_builder_op, "primitive_atan"},
    {"Asinh", convert_builder_op, "primitive_asinh"},
    {"Acosh", convert_builder_op, "primitive_acosh"},
    {"Atanh", convert_builder_op, "primitive_atanh"},
    {"IsNaN", convert_builder_op, "primitive_isnan"},
    {"Equal", convert_builder_op, "primitive_equal", .is_discontinuous = true},
    {"Less", convert_builder_op, "primitive_less", .is_discontinuous = true},
    {"LessOrEqual", convert_builder_op, "primitive_less_equal", .is_discontinuous = true},
    {"Greater", convert_builder_op, "primitive_greater", .is_discontinuous = true},
    {"GreaterOrEqual", convert_builder_op, "primitive_greater_equal", .is_discontinuous = true},
    {"Not", convert_builder_op, "primitive_logical_not"},
    {"And", convert_builder_op, "primitive_logical_and"},
    {"Or", convert_builder_op, "primitive_logical_or"},
    {"Xor", convert_builder_op, "primitive_logical_xor"},
    {"BitwiseNot", convert_builder_op, "primitive_bitwise_not"},
    {"BitwiseAnd", convert_builder_op, "primitive_bitwise_and"},
    {"BitwiseOr", convert_builder_op, "primitive_bitwise_or"},
    {"BitwiseXor", convert_builder_op, "primitive_bitwise_xor"},
    {"Where", convert_builder_op, "select"},
    {"Sum", convert_variadic_op, "add"},
    {"Max", convert_variadic_op, "primitive_max"},
    {"Min", convert_variadic_op, "primitive_min"},
    {"Mean", convert_mean, "add"},
    {"Reciprocal", convert_reciprocal},
    {"Expm1", convert_expm1},
    {"Log1p", convert_log1p},
    {"Pow", convert_pow},
    {"Mod", convert_mod, .is_discontinuous = true},
    {"BitShift", convert_bit_shift},
    {"Clip", convert_clip},
    {"IsInf", convert_is_inf, .is_discontinuous = true},
    {0},
};
