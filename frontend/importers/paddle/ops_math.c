// Converters for elementwise arithmetic, comparisons and logic.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/fourier.h"
#include "frontend/importers/paddle/casts.h"
#include "frontend/importers/paddle/convert.h"

#include <math.h>

static kiln_var convert_floating_function(const struct conversion *c) {
    kiln_var x = get_float_operand(c);
    return kiln_append(c->p, &(kiln_instruction){c->converter->builder_op, &x, 1});
}

static bool has_bool_operands(const struct conversion *c) {
    return kiln_var_dtype(c->p, get_operand(c, 0)) == KILN_BOOL;
}

static kiln_var convert_add(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return (has_bool_operands(c) ? kiln_primitive_logical_or : kiln_add)(c->p, x[0], x[1]);
}

static kiln_var convert_multiply(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return (has_bool_operands(c) ? kiln_primitive_logical_and : kiln_multiply)(c->p, x[0], x[1]);
}

/// Integers give f64 here, though Paddle's other functions of them give f32.
static kiln_var convert_atan2(const struct conversion *c) {
    kiln_var *x = get_operands(c, 0, 2);
    for (int i = 0; i < 2; i++)
        if (dtype_is_in(kiln_var_dtype(c->p, x[i]), INTEGER_TYPES))
            x[i] = kiln_cast(c->p, x[i], KILN_F64);
    return kiln_atan2(c->p, x[0], x[1]);
}

static kiln_var convert_pow(const struct conversion *c) {
    double exponent = get_float_attribute(c, "y", NAN);
    if (has_operand(c, 1))
        try_get_constant_operand(c, 1, &exponent);
    if (exponent == 2)
        return convert_square(c);
    kiln_var x = get_operand(c, 0);
    return kiln_primitive_power(c->p, x, get_scalar_argument(c, 1, "y", kiln_var_dtype(c->p, x)));
}

static kiln_var convert_round(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int decimals = get_int_attribute(c, "decimals", 0);
    if (decimals == 0)
        return (follows_paddle_2(c) ? kiln_primitive_round : kiln_round_even)(c->p, x);
    if (!dtype_is_floating(kiln_var_dtype(c->p, x)))
        UNSUPPORTED("its decimals is %d, and Kiln supports only 0 for an integer input", decimals);
    double scale_factor = pow(10, fabs((double)decimals));
    binary_builder *apply_scale = decimals > 0 ? kiln_multiply : kiln_primitive_divide;
    binary_builder *undo_scale = decimals > 0 ? kiln_primitive_divide : kiln_multiply;
    return apply_with_scalar(
        c, undo_scale, kiln_round_even(c->p, apply_with_scalar(c, apply_scale, x, scale_factor)),
        scale_factor);
}

static kiln_var convert_logit(const struct conversion *c) {
    double epsilon = get_float_attribute(c, "eps", 1e-6);
    kiln_var x = get_operand(c, 0);
    if (epsilon != 0)
        x = kiln_clip(c->p, x, epsilon, 1 - epsilon);
    return kiln_primitive_log(c->p, kiln_primitive_divide(c->p, x, build_one_minus(c, x)));
}

/// Whether to add a bias of 0, which turns -0 into 0 and so matters to atan2. Next to weights it
/// would cost time, so it is kept there only if `factor` makes -0 of other values.
static bool keeps_zero_bias(const struct conversion *c, double factor) {
    const struct model_value *x = get_operand_value(c, 0);
    return factor <= 0 || !(x->follows_weights || x->precedes_weights);
}

/// The scale and the bias are cast to the type of x first.
static kiln_var convert_scale(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    double factor = 0, bias = get_float_attribute(c, "bias", 0);
    bool bias_last = get_bool_attribute(c, "bias_after_scale", true);
    if (dtype_is_floating(dtype) && try_get_constant_operand(c, 1, &factor) &&
        (bias != 0 || !keeps_zero_bias(c, factor)))
        return kiln_scale(c->p, x, factor, bias, bias_last);
    // For integers, both numbers are truncated and then wrap, so that u8 can have 1 subtracted.
    kiln_dtype wide_dtype = dtype_is_floating(dtype) ? dtype : KILN_I64;
    kiln_var shift = cast_to_dtype(c, build_scalar(c, wide_dtype, bias), dtype);
    kiln_var scale = cast_to_dtype(c, get_scalar_operand(c, 1, wide_dtype), dtype);
    return bias_last ? kiln_add(c->p, kiln_multiply(c->p, x, scale), shift)
                     : kiln_multiply(c->p, kiln_add(c->p, x, shift), scale);
}

static kiln_var convert_increment(const struct conversion *c) {
    return apply_with_scalar(c, kiln_add, get_operand(c, 0), get_float_attribute(c, "value", 1));
}

static kiln_var convert_clip(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), low = get_scalar_argument(c, 1, "min", kiln_var_dtype(c->p, x));
    return build_clamp(c, x, low, get_scalar_argument(c, 2, "max", kiln_var_dtype(c->p, x)));
}

static kiln_var convert_cast(const struct conversion *c) {
    return cast_tensor(c, get_operand(c, 0), paddle_get_dtype_attribute(c, "dtype"));
}

/// fmax or fmin: if one operand is NaN, the result is the other.
static kiln_var convert_fmax_fmin(const struct conversion *c) {
    kiln_var a = get_operand(c, 0), b = get_operand(c, 1), extreme = convert_builder_op(c);
    if (!dtype_is_floating(kiln_var_dtype(c->p, a)))
        return extreme;
    extreme = kiln_select(c->p, kiln_primitive_isnan(c->p, a), b, extreme);
    return kiln_select(c->p, kiln_primitive_isnan(c->p, b), a, extreme);
}

static kiln_var convert_lerp(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    return build_lerp(c, x[0], x[1], x[2]);
}

static kiln_var convert_masked_fill(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), mask = cast_to_dtype(c, get_operand(c, 1), KILN_BOOL);
    return kiln_select(c->p, mask, cast_to_dtype(c, get_operand(c, 2), kiln_var_dtype(c->p, x)), x);
}

static kiln_var convert_add_n(const struct conversion *c) {
    int count = 0;
    const kiln_var *terms = get_tuple_operand(c, 0, &count);
    kiln_var sum = terms[0];
    for (int i = 1; i < count; i++)
        sum = kiln_add(c->p, sum, terms[i]);
    return sum;
}

static kiln_var convert_heaviside(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), is_zero = apply_with_scalar(c, kiln_primitive_equal, x, 0);
    kiln_var is_positive = apply_with_scalar(c, kiln_primitive_greater, x, 0);
    return kiln_select(c->p, is_zero, get_operand(c, 1),
                       cast_to_dtype(c, is_positive, kiln_var_dtype(c->p, x)));
}

/// |a - b| <= atol + rtol * |b| in f64, where an infinity is close only to itself.
static kiln_var convert_isclose(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var a = cast_to_dtype(c, get_operand(c, 0), KILN_F64),
             b = cast_to_dtype(c, get_operand(c, 1), KILN_F64);
    kiln_var limit =
        kiln_multiply(p, get_scalar_argument(c, 2, "rtol", KILN_F64), kiln_primitive_abs(p, b));
    limit = kiln_add(p, limit, get_scalar_argument(c, 3, "atol", KILN_F64));
    kiln_var distance = kiln_primitive_abs(p, kiln_primitive_subtract(p, a, b));
    kiln_var is_close = kiln_primitive_less_equal(p, distance, limit);
    is_close = kiln_select(p, kiln_primitive_isfinite(p, distance), is_close,
                           kiln_primitive_equal(p, a, b));
    if (!get_bool_attribute(c, "equal_nan", false))
        return is_close;
    return kiln_select(p, kiln_primitive_isnan(p, a), kiln_primitive_isnan(p, b), is_close);
}

static kiln_var convert_allclose(const struct conversion *c) {
    return kiln_reduce_all(c->p, convert_isclose(c), KILN_NO_DIMS, false);
}

/// Tensors of different shapes are unequal, so only their common part is compared.
static kiln_var convert_equal_all(const struct conversion *c) {
    kiln_var a = get_operand(c, 0), b = get_operand(c, 1);
    kiln_dims a_shape = get_var_shape(c, a), b_shape = get_var_shape(c, b);
    if (a_shape.count != b_shape.count)
        return build_scalar(c, KILN_BOOL, 0);
    kiln_dim has_equal_shapes = 1;
    for (int axis = 0; axis < a_shape.count; axis++) {
        kiln_dim size = kiln_dim_min(c->p, a_shape.at[axis], b_shape.at[axis]);
        has_equal_shapes = kiln_dim_min(c->p, has_equal_shapes,
                                        are_dims_equal(c, a_shape.at[axis], b_shape.at[axis]));
        a = slice_axis(c, a, axis, 0, size);
        b = slice_axis(c, b, axis, 0, size);
    }
    kiln_var is_equal =
        kiln_reduce_all(c->p, kiln_primitive_equal(c->p, a, b), KILN_NO_DIMS, false);
    return kiln_primitive_logical_and(c->p, is_equal,
                                      build_dim_scalar(c, KILN_BOOL, has_equal_shapes));
}

static kiln_var convert_abs(const struct conversion *c) {
    return is_complex_operand(c, 0) ? convert_complex_part(c) : convert_builder_op(c);
}

const struct converter paddle_math_converters[] = {
    {"add", convert_add},
    {"subtract", convert_builder_op, "primitive_subtract"},
    {"multiply", convert_multiply},
    {"divide", convert_builder_op, "primitive_divide"},
    {"floor_divide", convert_builder_op, "exact_floor_divide"},
    {"remainder", convert_builder_op, "primitive_floor_mod"},
    {"elementwise_pow", convert_builder_op, "primitive_power"},
    {"maximum", convert_builder_op, "primitive_max"},
    {"minimum", convert_builder_op, "primitive_min"},
    {"atan2", convert_atan2},
    {"abs", convert_abs, "primitive_abs", COMPLEX_MAGNITUDE},
    {"sign", convert_builder_op, "primitive_sign"},
    {"floor", convert_builder_op, "primitive_floor"},
    {"ceil", convert_builder_op, "primitive_ceil"},
    {"trunc", convert_builder_op, "primitive_trunc"},
    {"isnan", convert_builder_op, "primitive_isnan"},
    {"isinf", convert_builder_op, "primitive_isinf"},
    {"isfinite", convert_builder_op, "primitive_isfinite"},
    {"equal", convert_builder_op, "primitive_equal"},
    {"not_equal", convert_builder_op, "primitive_not_equal"},
    {"less_than", convert_builder_op, "primitive_less"},
    {"less_equal", convert_builder_op, "primitive_less_equal"},
    {"greater_than", convert_builder_op, "primitive_greater"},
    {"greater_equal", convert_builder_op, "primitive_greater_equal"},
    {"logical_not", convert_builder_op, "primitive_logical_not"},
    {"logical_and", convert_builder_op, "primitive_logical_and"},
    {"logical_or", convert_builder_op, "primitive_logical_or"},
    {"logical_xor", convert_builder_op, "primitive_logical_xor"},
    {"bitwise_not", convert_builder_op, "primitive_bitwise_not"},
    {"bitwise_and", convert_builder_op, "primitive_bitwise_and"},
    {"bitwise_or", convert_builder_op, "primitive_bitwise_or"},
    {"bitwise_xor", convert_builder_op, "primitive_bitwise_xor"},
    {"where", convert_builder_op, "select"},
    {"sqrt", convert_floating_function, "primitive_sqrt"},
    {"rsqrt", convert_floating_function, "primitive_rsqrt"},
    {"exp", convert_floating_function, "primitive_exp"},
    {"erf", convert_floating_function, "primitive_erf"},
    {"log", convert_floating_function, "primitive_log"},
    {"log2", convert_floating_function, "primitive_log2"},
    {"log10", convert_floating_function, "primitive_log10"},
    {"sin", convert_floating_function, "primitive_sin"},
    {"cos", convert_floating_function, "primitive_cos"},
    {"tan", convert_floating_function, "primitive_tan"},
    {"sinh", convert_floating_function, "primitive_sinh"},
    {"cosh", convert_floating_function, "primitive_cosh"},
    {"tanh", convert_floating_function, "primitive_tanh"},
    {"asin", convert_floating_function, "primitive_asin"},
    {"acos", convert_floating_function, "primitive_acos"},
    {"atan", convert_floating_function, "primitive_atan"},
    {"asinh", convert_floating_function, "primitive_asinh"},
    {"acosh", convert_floating_function, "primitive_acosh"},
    {"atanh", convert_floating_function, "primitive_atanh"},
    {"fmax", convert_fmax_fmin, "primitive_max"},
    {"fmin", convert_fmax_fmin, "primitive_min"},
    {"expm1", convert_expm1},
    {"log1p", convert_log1p},
    {"reciprocal", convert_reciprocal},
    {"square", convert_square},
    {"pow", convert_pow},
    {"round", convert_round},
    {"logit", convert_logit},
    {"scale", convert_scale},
    {"increment", convert_increment},
    {"clip", convert_clip},
    {"cast", convert_cast},
    {"lerp", convert_lerp},
    {"masked_fill", convert_masked_fill},
    {"add_n", convert_add_n},
    {"heaviside", convert_heaviside},
    {"isclose", convert_isclose},
    {"allclose", convert_allclose},
    {"equal_all", convert_equal_all},
    {0},
};
