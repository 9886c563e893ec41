// Ops with a constant operand, and the inline approximations of floating-point functions.
#pragma once

#include "jit/codegen/arithmetic.h"

/// a `op` constant, on integers.
static inline ir_value emit_integer_constant_op(struct ir *ir, enum ir_op op, ir_value a,
                                                int64_t constant) {
    return ir_emit_binary(ir, op, a, ir_emit_integer(ir, ir_get_type(ir, a), constant));
}

static inline ir_value emit_add_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_ADD, ir_emit_constant_like(ir, x, constant), x);
}

static inline ir_value emit_mul_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_MUL, ir_emit_constant_like(ir, x, constant), x);
}

/// constant - x
static inline ir_value emit_rsub_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_SUB, ir_emit_constant_like(ir, x, constant), x);
}

/// The minimum and the maximum propagate a NaN in `x`.
static inline ir_value emit_min_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_MIN, ir_emit_constant_like(ir, x, constant), x);
}

static inline ir_value emit_max_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_MAX, ir_emit_constant_like(ir, x, constant), x);
}

/// The comparisons return masks.
static inline ir_value emit_greater_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_LESS, ir_emit_constant_like(ir, x, constant), x);
}

static inline ir_value emit_equal_constant(struct ir *ir, ir_value x, double constant) {
    return ir_emit_binary(ir, IR_EQUAL, ir_emit_constant_like(ir, x, constant), x);
}

/// Emits `magnitude`, whose sign bit must be clear, with the sign of `x`.
static inline ir_value emit_copy_sign(struct ir *ir, ir_value magnitude, ir_value x) {
    ir_value bits = ir_emit_integer_bitcast(ir, magnitude);
    return ir_emit_bitcast(ir, ir_emit_binary(ir, IR_OR, bits, emit_sign_bit(ir, x)),
                           ir_get_type(ir, x).dtype);
}

// ---- approximations.c, for f32 only

ir_value emit_exp(struct emitter *e, ir_value x);
/// For x <= 0 or NaN, as a softmax's weight. Its error is 3 ULP, plus less than what the rounding
/// of x causes. A result below the smallest normal number may be 0.
ir_value emit_nonpositive_exp(struct emitter *e, ir_value x);

ir_value emit_sigmoid(struct emitter *e, ir_value x);
ir_value emit_normal_cdf(struct emitter *e, ir_value x);
ir_value emit_tanh(struct emitter *e, ir_value x);
ir_value emit_erf(struct emitter *e, ir_value x);
ir_value emit_erfc(struct emitter *e, ir_value x);
