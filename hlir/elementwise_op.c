#include "hlir/elementwise_op.h"

#include "base/error.h"
#include "base/integer.h"

#include <math.h>

// Integers of every width are computed in 64 bits; storing the result wraps it.
#define DEFINE_WRAPPING_OP(name, operator)                                                         \
    static int64_t name##_integers(int64_t a, int64_t b) {                                         \
        return (int64_t)((uint64_t)a operator(uint64_t) b);                                        \
    }
#define DEFINE_FLOAT_OP(name, operator)                                                            \
    static double name##_floats(double a, double b) {                                              \
        return a operator b;                                                                       \
    }
#define DEFINE_ARITHMETIC_OP(name, operator)                                                       \
    DEFINE_WRAPPING_OP(name, operator) DEFINE_FLOAT_OP(name, operator)
#define DEFINE_COMPARISON_OP(name, operator)                                                       \
    DEFINE_FLOAT_OP(name, operator)                                                                \
    static int64_t name##_integers(int64_t a, int64_t b) {                                         \
        return a operator b;                                                                       \
    }

DEFINE_ARITHMETIC_OP(add, +)
DEFINE_ARITHMETIC_OP(sub, -)
DEFINE_ARITHMETIC_OP(mul, *)
DEFINE_FLOAT_OP(div, /)
DEFINE_WRAPPING_OP(and, &)
DEFINE_WRAPPING_OP(or, |)
DEFINE_WRAPPING_OP(xor, ^)
DEFINE_COMPARISON_OP(less, <)
DEFINE_COMPARISON_OP(less_equal, <=)
DEFINE_COMPARISON_OP(equal, ==)
DEFINE_COMPARISON_OP(not_equal, !=)

static int64_t div_integers(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? mul_integers(a, b) : a / b;
}

static int64_t mod_integers(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

static int64_t pow_integers(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0; // The reciprocal, truncated.
    int64_t power = 1;
    for (uint64_t bits = exponent; bits; bits >>= 1, base = mul_integers(base, base))
        if (bits & 1)
            power = mul_integers(power, base);
    return power;
}

static int64_t neg_integer(int64_t a, int64_t unused) {
    (void)unused;
    return sub_integers(0, a);
}

static int64_t abs_integer(int64_t a, int64_t unused) {
    return a < 0 ? neg_integer(a, unused) : a;
}

static int64_t shift_left(int64_t a, int64_t count) {
    return (uint64_t)count < 64 ? (int64_t)((uint64_t)a << count) : 0;
}

static int64_t shift_right(int64_t a, int64_t count) {
    return a >> ((uint64_t)count < 64 ? count : 63);
}

static double max_floats(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static double max_number_floats(double a, double b) {
    return a > b ? a : b;
}

static double min_floats(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

static double neg_float(double a) {
    return -a;
}

static double compute_sigmoid(double a) {
    double exponential = exp(-fabs(a));
    return (a < 0 ? exponential : 1) / (exponential + 1);
}

static double compute_normal_cdf(double a) {
    return erfc(-a * M_SQRT1_2) / 2;
}

#define EVALUATORS(name) .evaluate_binary = name##_floats, .evaluate_integer = name##_integers

// Name, arity, operand types, cost, and the reference implementations.
const struct elementwise_op_info elementwise_ops[ELEMENTWISE_OP_COUNT] = {
    [ELEMENTWISE_COPY] = {"copy", 1, ANY_TYPE, 0},
    [ELEMENTWISE_CAST] = {"cast", 1, ANY_TYPE, 2},
    [ELEMENTWISE_SELECT] = {"select", 3, ANY_TYPE, 1},
    [ELEMENTWISE_CHECK_INDEX] = {"check_index", 2, INTEGER_TYPES, 4},

    [ELEMENTWISE_QUANTIZE] = {"quantize", 3, INTEGER_TYPES, 5},
    [ELEMENTWISE_REQUANTIZE] = {"requantize", 3, INTEGER_TYPES, 5},
    [ELEMENTWISE_DEQUANTIZE] = {"dequantize", 3, INTEGER_TYPES, 3},

    [ELEMENTWISE_ADD] = {"add", 2, NUMERIC_TYPES, 1, EVALUATORS(add)},
    [ELEMENTWISE_SUB] = {"sub", 2, NUMERIC_TYPES, 1, EVALUATORS(sub)},
    [ELEMENTWISE_MUL] = {"mul", 2, NUMERIC_TYPES, 1, EVALUATORS(mul)},
    [ELEMENTWISE_DIV] = {"div", 2, NUMERIC_TYPES, 10, EVALUATORS(div)},
    [ELEMENTWISE_MOD] = {"mod", 2, NUMERIC_TYPES, 30, .evaluate_binary = fmod,
                         .evaluate_integer = mod_integers},
    [ELEMENTWISE_POW] = {"pow", 2, NUMERIC_TYPES, 30, .evaluate_binary = pow,
                         .evaluate_integer = pow_integers},
    [ELEMENTWISE_MAX] = {"max", 2, ORDERED_TYPES, 1, .evaluate_binary = max_floats,
                         .evaluate_integer = max_i64},
    [ELEMENTWISE_MIN] = {"min", 2, ORDERED_TYPES, 1, .evaluate_binary = min_floats,
                         .evaluate_integer = min_i64},
    [ELEMENTWISE_MAX_NUMBER] = {"max_number", 2, FLOAT_TYPES, 1,
                                .evaluate_binary = max_number_floats},
    [ELEMENTWISE_NEG] = {"neg", 1, NUMERIC_TYPES, 1, .evaluate_unary = neg_float,
                         .evaluate_integer = neg_integer},
    [ELEMENTWISE_ABS] = {"abs", 1, NUMERIC_TYPES, 1, .evaluate_unary = fabs,
                         .evaluate_integer = abs_integer},

    [ELEMENTWISE_LESS] = {"less", 2, ORDERED_TYPES, 1, .is_comparison = true, EVALUATORS(less)},
    [ELEMENTWISE_LESS_EQUAL] = {"less_equal", 2, ORDERED_TYPES, 1, .is_comparison = true,
                                EVALUATORS(less_equal)},
    [ELEMENTWISE_EQUAL] = {"equal", 2, ORDERED_TYPES, 1, .is_comparison = true, EVALUATORS(equal)},
    [ELEMENTWISE_NOT_EQUAL] = {"not_equal", 2, ORDERED_TYPES, 1, .is_comparison = true,
                               EVALUATORS(not_equal)},

    [ELEMENTWISE_AND] = {"and", 2, BITWISE_TYPES, 1, .evaluate_integer = and_integers},
    [ELEMENTWISE_OR] = {"or", 2, BITWISE_TYPES, 1, .evaluate_integer = or_integers},
    [ELEMENTWISE_XOR] = {"xor", 2, BITWISE_TYPES, 1, .evaluate_integer = xor_integers},
    [ELEMENTWISE_SHIFT_LEFT] = {"shift_left", 2, INTEGER_TYPES, 3, .evaluate_integer = shift_left},
    [ELEMENTWISE_SHIFT_RIGHT] = {"shift_right", 2, INTEGER_TYPES, 3,
                                 .evaluate_integer = shift_right},

    [ELEMENTWISE_FLOOR] = {"floor", 1, FLOAT_TYPES, 1, .evaluate_unary = floor},
    [ELEMENTWISE_CEIL] = {"ceil", 1, FLOAT_TYPES, 1, .evaluate_unary = ceil},
    [ELEMENTWISE_TRUNC] = {"trunc", 1, FLOAT_TYPES, 1, .evaluate_unary = trunc},
    [ELEMENTWISE_RINT] = {"rint", 1, FLOAT_TYPES, 1, .evaluate_unary = rint},
    [ELEMENTWISE_SQRT] = {"sqrt", 1, FLOAT_TYPES, 10, .evaluate_unary = sqrt},
    [ELEMENTWISE_EXP] = {"exp", 1, FLOAT_TYPES, 15, .evaluate_unary = exp},
    [ELEMENTWISE_ERF] = {"erf", 1, FLOAT_TYPES, 20, .evaluate_unary = erf},
    [ELEMENTWISE_ERFC] = {"erfc", 1, FLOAT_TYPES, 40, .evaluate_unary = erfc},
    [ELEMENTWISE_SIGMOID] = {"sigmoid", 1, FLOAT_TYPES, 25, .evaluate_unary = compute_sigmoid},
    [ELEMENTWISE_NORMAL_CDF] = {"normal_cdf", 1, FLOAT_TYPES, 25,
                                .evaluate_unary = compute_normal_cdf},
    [ELEMENTWISE_TANH] = {"tanh", 1, FLOAT_TYPES, 25, .evaluate_unary = tanh},
    [ELEMENTWISE_LOG] = {"log", 1, FLOAT_TYPES, 20, .evaluate_unary = log},
    [ELEMENTWISE_LOG2] = {"log2", 1, FLOAT_TYPES, 20, .evaluate_unary = log2},
    [ELEMENTWISE_LOG10] = {"log10", 1, FLOAT_TYPES, 20, .evaluate_unary = log10},
    [ELEMENTWISE_SIN] = {"sin", 1, FLOAT_TYPES, 20, .evaluate_unary = sin},
    [ELEMENTWISE_COS] = {"cos", 1, FLOAT_TYPES, 20, .evaluate_unary = cos},
    [ELEMENTWISE_TAN] = {"tan", 1, FLOAT_TYPES, 20, .evaluate_unary = tan},
    [ELEMENTWISE_SINH] = {"sinh", 1, FLOAT_TYPES, 20, .evaluate_unary = sinh},
    [ELEMENTWISE_COSH] = {"cosh", 1, FLOAT_TYPES, 20, .evaluate_unary = cosh},
    [ELEMENTWISE_ASIN] = {"asin", 1, FLOAT_TYPES, 20, .evaluate_unary = asin},
    [ELEMENTWISE_ACOS] = {"acos", 1, FLOAT_TYPES, 20, .evaluate_unary = acos},
    [ELEMENTWISE_ATAN] = {"atan", 1, FLOAT_TYPES, 20, .evaluate_unary = atan},
    [ELEMENTWISE_ASINH] = {"asinh", 1, FLOAT_TYPES, 20, .evaluate_unary = asinh},
    [ELEMENTWISE_ACOSH] = {"acosh", 1, FLOAT_TYPES, 20, .evaluate_unary = acosh},
    [ELEMENTWISE_ATANH] = {"atanh", 1, FLOAT_TYPES, 20, .evaluate_unary = atanh},
    [ELEMENTWISE_ATAN2] = {"atan2", 2, FLOAT_TYPES, 20, .evaluate_binary = atan2},
};

scalar evaluate_quantization(enum elementwise_op op, kiln_dtype dtype, scalar value, double scale,
                             int64_t zero_point) {
    if (op == ELEMENTWISE_DEQUANTIZE)
        return (scalar){.floating = (float)(int32_t)(value.integer - zero_point) * scale};
    double product = value.floating * scale; // Exact, for two f32 factors.
    double rounded = op == ELEMENTWISE_QUANTIZE ? rint(product) + (double)zero_point
                                                : rint(product + (double)zero_point);
    return isnan(rounded) ? scalar_get_lowest(dtype) : scalar_from_double(rounded, dtype);
}

scalar get_reduction_identity(enum elementwise_op op, kiln_dtype dtype) {
    switch (op) {
    case ELEMENTWISE_MAX_NUMBER:
    case ELEMENTWISE_MAX: return scalar_get_lowest(dtype);
    case ELEMENTWISE_MIN: return scalar_get_highest(dtype);
    default: return scalar_from_double(op == ELEMENTWISE_MUL, dtype);
    }
}
