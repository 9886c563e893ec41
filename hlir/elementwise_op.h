// The elementwise primitives. Everything else elementwise is composed from these in ops/.
#pragma once

#include "base/dtype.h"

enum elementwise_op {
    ELEMENTWISE_COPY,
    ELEMENTWISE_CAST,
    ELEMENTWISE_SELECT,
    ELEMENTWISE_CHECK_INDEX, ///< Returns a; the run fails unless 0 <= a < b. See index_check.h.

    // Quantisation. The operands are a value, an f32 scale and an integer zero point. The first two
    // ops take an f32 value, round only their result, and saturate it to the zero point's type.
    ELEMENTWISE_QUANTIZE,   ///< rint(a * b) + c. NaN gives the lowest value.
    ELEMENTWISE_REQUANTIZE, ///< rint(a * b + c), which differs for a tie if c is odd.
    ELEMENTWISE_DEQUANTIZE, ///< f32(a - c) * b, with the difference in i32.

    ELEMENTWISE_ADD,
    ELEMENTWISE_SUB,
    ELEMENTWISE_MUL,
    ELEMENTWISE_DIV, ///< Integers truncate, and give 0 when divided by 0.
    ELEMENTWISE_MOD, ///< Has the dividend's sign.
    ELEMENTWISE_POW,
    ELEMENTWISE_MAX, ///< Propagates NaN.
    ELEMENTWISE_MIN,
    ELEMENTWISE_MAX_NUMBER, ///< a > b ? a : b, so a reduction with it ignores NaN.
    ELEMENTWISE_NEG,
    ELEMENTWISE_ABS,

    ELEMENTWISE_LESS,
    ELEMENTWISE_LESS_EQUAL,
    ELEMENTWISE_EQUAL,
    ELEMENTWISE_NOT_EQUAL,

    ELEMENTWISE_AND,
    ELEMENTWISE_OR,
    ELEMENTWISE_XOR,
    ELEMENTWISE_SHIFT_LEFT,
    ELEMENTWISE_SHIFT_RIGHT,

    // The remaining ops take only floating-point operands.
    ELEMENTWISE_FLOOR,
    ELEMENTWISE_CEIL,
    ELEMENTWISE_TRUNC,
    ELEMENTWISE_RINT, ///< Rounds ties to even.
    ELEMENTWISE_SQRT,
    ELEMENTWISE_EXP,
    ELEMENTWISE_ERF,
    ELEMENTWISE_ERFC,
    ELEMENTWISE_SIGMOID,
    ELEMENTWISE_NORMAL_CDF, ///< (1 + erf(a / sqrt(2))) / 2, with an absolute error, as that sum
                            ///< has.
    ELEMENTWISE_TANH,
    ELEMENTWISE_LOG,
    ELEMENTWISE_LOG2,
    ELEMENTWISE_LOG10,
    ELEMENTWISE_SIN,
    ELEMENTWISE_COS,
    ELEMENTWISE_TAN,
    ELEMENTWISE_SINH,
    ELEMENTWISE_COSH,
    ELEMENTWISE_ASIN,
    ELEMENTWISE_ACOS,
    ELEMENTWISE_ATAN,
    ELEMENTWISE_ASINH,
    ELEMENTWISE_ACOSH,
    ELEMENTWISE_ATANH,
    ELEMENTWISE_ATAN2,
    ELEMENTWISE_OP_COUNT
};

struct elementwise_op_info {
    const char *name;
    int arity;
    unsigned operand_types; ///< The dtype_class of its operands.
    int cost;               ///< Estimated number of vector instructions.
    bool is_comparison;     ///< The result is a bool.

    // Reference implementations. NULL for the ops before ELEMENTWISE_ADD.
    double (*evaluate_unary)(double);
    double (*evaluate_binary)(double, double);
    int64_t (*evaluate_integer)(int64_t, int64_t);
};

extern const struct elementwise_op_info elementwise_ops[ELEMENTWISE_OP_COUNT];

static inline bool is_quantization_op(enum elementwise_op op) {
    return op >= ELEMENTWISE_QUANTIZE && op <= ELEMENTWISE_DEQUANTIZE;
}

/// The reference implementation of the quantisation ops. `dtype` is that of `zero_point`.
scalar evaluate_quantization(enum elementwise_op op, kiln_dtype dtype, scalar value, double scale,
                             int64_t zero_point);

/// Returns the identity element of a reduction with `op`.
scalar get_reduction_identity(enum elementwise_op op, kiln_dtype dtype);
