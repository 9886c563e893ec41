// Elementwise ops of one operand.
#include "ops/compose.h"

#include "base/error.h"

#include <math.h>

/// A copy, or the rounding of an integer, returns the operand itself.
static struct node *lower_elementwise(const struct lowering *l) {
    struct node *x = l->operands[0];
    bool applies = l->op->variant != ELEMENTWISE_COPY &&
                   dtype_is_in(x->dtype, elementwise_ops[l->op->variant].operand_types);
    return applies ? graph_add_unary(l->graph, l->op->variant, x) : x;
}

static struct node *lower_rsqrt(const struct lowering *l) {
    return compose_reciprocal(l->graph,
                              graph_add_unary(l->graph, ELEMENTWISE_SQRT, l->operands[0]));
}

/// Zeros and NaN stay as they are.
static struct node *build_sign(struct graph *graph, struct node *x) {
    struct node *positive =
        graph_add_binary(graph, ELEMENTWISE_LESS, compose_full_like(graph, x, 0), x);
    struct node *negative = compose_with_scalar(graph, ELEMENTWISE_LESS, x, 0);
    return graph_select(graph, positive, compose_full_like(graph, x, 1),
                        graph_select(graph, negative, compose_full_like(graph, x, -1), x));
}

static struct node *lower_sign(const struct lowering *l) {
    return build_sign(l->graph, l->operands[0]);
}

/// trunc(x + 0.5) would round up the largest value below 0.5.
static struct node *lower_round(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    if (!dtype_is_floating(x->dtype))
        return x;
    struct node *truncated = graph_add_unary(graph, ELEMENTWISE_TRUNC, x);
    struct node *fraction = graph_add_unary(graph, ELEMENTWISE_ABS,
                                            graph_add_binary(graph, ELEMENTWISE_SUB, x, truncated));
    return graph_select(graph, compose_with_scalar(graph, ELEMENTWISE_LESS, fraction, 0.5),
                        truncated,
                        graph_add_binary(graph, ELEMENTWISE_ADD, truncated, build_sign(graph, x)));
}

static struct node *lower_isnan(const struct lowering *l) {
    struct node *x = l->operands[0];
    return dtype_is_floating(x->dtype)
               ? graph_add_binary(l->graph, ELEMENTWISE_NOT_EQUAL, x, x)
               : graph_add_splat(l->graph, KILN_BOOL, &x->shape, (scalar){0});
}

/// Compares the magnitude with infinity.
static struct node *lower_infinity_test(const struct lowering *l) {
    struct node *x = l->operands[0];
    if (!dtype_is_floating(x->dtype))
        return graph_add_splat(l->graph, KILN_BOOL, &x->shape,
                               (scalar){.integer = l->op->variant == ELEMENTWISE_LESS});
    return compose_with_scalar(l->graph, l->op->variant,
                               graph_add_unary(l->graph, ELEMENTWISE_ABS, x), INFINITY);
}

static struct node *lower_bitwise_not(const struct lowering *l) {
    struct node *x = l->operands[0];
    scalar ones = scalar_cast((scalar){.integer = -1}, KILN_I64, x->dtype);
    return graph_add_binary(l->graph, ELEMENTWISE_XOR, x,
                            graph_add_splat(l->graph, x->dtype, &x->shape, ones));
}

static struct node *lower_logical_not(const struct lowering *l) {
    return compose_with_scalar(l->graph, ELEMENTWISE_EQUAL, l->operands[0], 0);
}

static struct node *lower_scale(const struct lowering *l) {
    struct node *x = l->operands[0];
    double scale =
        require_representable(lowering_get_attribute(l, "scale")->as.real, x->dtype, "scale");
    double bias =
        require_representable(lowering_get_attribute(l, "bias")->as.real, x->dtype, "bias");
    if (bias == 0)
        return compose_with_scalar(l->graph, ELEMENTWISE_MUL, x, scale);
    if (lowering_get_attribute(l, "bias_after_scale")->as.boolean)
        return compose_with_scalar(l->graph, ELEMENTWISE_ADD,
                                   compose_with_scalar(l->graph, ELEMENTWISE_MUL, x, scale), bias);
    return compose_with_scalar(l->graph, ELEMENTWISE_MUL,
                               compose_with_scalar(l->graph, ELEMENTWISE_ADD, x, bias), scale);
}

static struct node *lower_clip(const struct lowering *l) {
    struct node *x = l->operands[0];
    double low = lowering_get_attribute(l, "low")->as.real,
           high = lowering_get_attribute(l, "high")->as.real;
    REQUIRE(dtype_is_floating(x->dtype) || (low == floor(low) && high == floor(high)),
            "low is %s and high is %s, but both must be integers when x is %s: use cast",
            format_double(low), format_double(high), kiln_dtype_name(x->dtype));
    return compose_clamp(l->graph, x, low, high);
}

static struct node *lower_cast(const struct lowering *l) {
    return graph_cast(l->graph, l->operands[0], lowering_get_attribute(l, "dtype")->as.dtype);
}

const struct op unary_ops[] = {
    {"assign", 1, ANY_TYPE, lower_elementwise, ELEMENTWISE_COPY, .doc = "x itself."},
    {"primitive_identity", 1, ANY_TYPE, lower_elementwise, ELEMENTWISE_COPY, .doc = "x itself."},
    {"primitive_negative", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_NEG, .doc = "-x"},
    {"primitive_abs", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_ABS, .doc = "|x|"},
    {"primitive_sign", 1, NUMERIC_TYPES, lower_sign, .doc = "-1, 0 or 1; NaN stays NaN."},
    {"primitive_floor", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_FLOOR,
     .doc = "Rounds down."},
    {"primitive_ceil", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_CEIL, .doc = "Rounds up."},
    {"primitive_trunc", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_TRUNC,
     .doc = "Rounds towards zero."},
    {"primitive_round", 1, NUMERIC_TYPES, lower_round, .doc = "Rounds halves away from zero."},
    {"round_even", 1, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_RINT,
     .doc = "Rounds halves to the even neighbour."},
    {"primitive_sqrt", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_SQRT,
     .doc = "The square root."},
    {"primitive_rsqrt", 1, FLOAT_TYPES, lower_rsqrt, .doc = "1 / sqrt(x)"},
    {"primitive_exp", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_EXP,
     .doc = "e to the power x."},
    {"primitive_erf", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ERF,
     .doc = "The error function."},
    {"erfc", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ERFC,
     .doc = "1 - erf(x), with full relative accuracy where erf(x) is close to 1."},
    {"primitive_log", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_LOG,
     .doc = "The natural logarithm."},
    {"primitive_log2", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_LOG2,
     .doc = "The logarithm to base 2."},
    {"primitive_log10", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_LOG10,
     .doc = "The logarithm to base 10."},
    {"primitive_sin", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_SIN, .doc = "The sine."},
    {"primitive_cos", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_COS, .doc = "The cosine."},
    {"primitive_tan", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_TAN, .doc = "The tangent."},
    {"primitive_sinh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_SINH,
     .doc = "The hyperbolic sine."},
    {"primitive_cosh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_COSH,
     .doc = "The hyperbolic cosine."},
    {"primitive_tanh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_TANH,
     .doc = "The hyperbolic tangent."},
    {"primitive_asin", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ASIN,
     .doc = "The inverse of sin."},
    {"primitive_acos", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ACOS,
     .doc = "The inverse of cos."},
    {"primitive_atan", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ATAN,
     .doc = "The inverse of tan."},
    {"primitive_asinh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ASINH,
     .doc = "The inverse of sinh."},
    {"primitive_acosh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ACOSH,
     .doc = "The inverse of cosh."},
    {"primitive_atanh", 1, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ATANH,
     .doc = "The inverse of tanh."},
    {"primitive_isnan", 1, NUMERIC_TYPES, lower_isnan, .doc = "Whether x is NaN."},
    {"primitive_isfinite", 1, NUMERIC_TYPES, lower_infinity_test, ELEMENTWISE_LESS,
     .doc = "Whether x is finite."},
    {"primitive_isinf", 1, NUMERIC_TYPES, lower_infinity_test, ELEMENTWISE_EQUAL,
     .doc = "Whether x is infinite."},
    {"primitive_bitwise_not", 1, BITWISE_TYPES, lower_bitwise_not, .doc = "~x"},
    {"primitive_logical_not", 1, ORDERED_TYPES, lower_logical_not, .doc = "Whether x is 0."},
    {"scale", 1, NUMERIC_TYPES, lower_scale,
     ATTRIBUTES(OPTIONAL("scale", REAL, .real = 1), OPTIONAL("bias", REAL, .real = 0),
                OPTIONAL("bias_after_scale", BOOL, .boolean = true)),
     .doc = "scale * x + bias, or scale * (x + bias). For integers, `scale` and `bias` must be "
            "integers."},
    {"clip", 1, NUMERIC_TYPES, lower_clip,
     ATTRIBUTES(OPTIONAL("low", REAL, .real = -INFINITY), OPTIONAL("high", REAL, .real = INFINITY)),
     .doc = "min(max(x, low), high). An infinite bound is no bound."},
    {"cast", 1, ANY_TYPE, lower_cast, ATTRIBUTES(REQUIRED("dtype", DTYPE)),
     .doc = "Integers wrap. Floats become integers by truncating and saturating, with NaN "
            "giving 0. A cast to f16 or bf16 rounds to f32 first."},
    {0},
};
