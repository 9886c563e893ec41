// Rounding, roots and transcendental functions. Most are calls to SLEEF.
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/sleef.h"

#include <float.h>
#include <math.h>

static ir_value emit_call(struct emitter *e, enum elementwise_op op, const ir_value *operands) {
    struct ir_type type = ir_get_type(e->ir, operands[0]);
    vector_function *function = sleef_find_function(op, type.dtype, e->target->isa);
    INVARIANT(function);
    ir_value second = elementwise_ops[op].arity == 2 ? operands[1] : 0;
    return ir_append(e->ir,
                     (struct ir_instruction){
                         IR_CALL, type, {operands[0], second, emit_function_pointer(e, function)}});
}

// ---- Arguments outside the range that SLEEF's functions handle

/// Emits `x` if |x| <= 2^-60, and otherwise `y` = f(x). For functions with f(x) = x to first order,
/// where SLEEF returns +0 for the smallest subnormal.
static ir_value emit_identity_if_tiny(struct ir *ir, ir_value x, ir_value y) {
    return ir_emit_select(ir, emit_greater_constant(ir, emit_float_abs(ir, x), 0x1p-60), y, x);
}

/// Near overflow, exp(x) is the square of its value at x / 2.
static ir_value emit_f64_exp(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    ir_value is_large = emit_greater_constant(ir, x, 709.78);
    ir_value y =
        emit_call(e, ELEMENTWISE_EXP,
                  (ir_value[]){ir_emit_select(ir, is_large, emit_mul_constant(ir, x, 0.5), x)});
    return ir_emit_select(ir, is_large, ir_emit_binary(ir, IR_MUL, y, y), y);
}

/// If the power overflows, recomputes it as the square of |base|^(exponent / 2). Exponents of
/// magnitude up to 0.5, which halving could round to 0, cannot make a finite base overflow.
static ir_value emit_f64_power(struct emitter *e, ir_value base, ir_value exponent) {
    struct ir *ir = e->ir;
    ir_value y = emit_call(e, ELEMENTWISE_POW, (ir_value[]){base, exponent}),
             result = ir_emit_variable(ir, y);
    ir_value is_infinite = emit_greater_constant(ir, emit_float_abs(ir, y), DBL_MAX);
    ir_value has_overflowed = ir_emit_binary(
        ir, IR_AND, is_infinite, emit_greater_constant(ir, emit_float_abs(ir, exponent), 0.5));
    emit_if_any(e, has_overflowed);
    ir_value half = emit_mul_constant(ir, exponent, 0.5);
    ir_value root = emit_call(e, ELEMENTWISE_POW, (ir_value[]){emit_float_abs(ir, base), half});
    ir_value square = ir_emit_binary(ir, IR_MUL, root, root);
    ir_emit_set(ir, result, ir_emit_select(ir, has_overflowed, emit_copy_sign(ir, square, y), y));
    ir_end_block(ir);
    return ir_emit_get(ir, result);
}

/// Near overflow, sinh(x) and cosh(x) are twice the square of their value at x / 2.
static ir_value emit_hyperbolic(struct emitter *e, enum elementwise_op op, ir_value x) {
    struct ir *ir = e->ir;
    ir_value is_large = emit_greater_constant(ir, emit_float_abs(ir, x), 80);
    ir_value y = emit_call(
        e, op, (ir_value[]){ir_emit_select(ir, is_large, emit_mul_constant(ir, x, 0.5), x)});
    ir_value twice = emit_mul_constant(ir, emit_float_abs(ir, y), 2);
    return ir_emit_select(ir, is_large, ir_emit_binary(ir, IR_MUL, twice, y), y);
}

/// For huge x, both inverses are log(2 |x|), which is twice their value at sqrt(|x| / 2).
static ir_value emit_inverse_hyperbolic(struct emitter *e, enum elementwise_op op, ir_value x) {
    struct ir *ir = e->ir;
    ir_value magnitude = emit_float_abs(ir, x),
             is_large = emit_greater_constant(ir, magnitude, 0x1p60);
    ir_value root =
        emit_copy_sign(ir, ir_emit_unary(ir, IR_SQRT, emit_mul_constant(ir, magnitude, 0.5), 0), x);
    ir_value y = emit_call(e, op, (ir_value[]){ir_emit_select(ir, is_large, root, x)});
    return ir_emit_select(ir, is_large, ir_emit_binary(ir, IR_ADD, y, y), y);
}

/// If a / b would overflow, first reduces `a` modulo large power-of-two multiples of `b`.
static ir_value emit_remainder(struct emitter *e, ir_value a, ir_value b) {
    struct ir *ir = e->ir;
    double scale = ir_get_type(ir, a).dtype == KILN_F32 ? 0x1p96 : 0x1p900;
    ir_value multiple = emit_mul_constant(ir, b, scale), dividend = ir_emit_variable(ir, a);
    ir_value is_large =
        ir_emit_binary(ir, IR_LESS, emit_float_abs(ir, multiple), emit_float_abs(ir, a));
    emit_if_any(e, is_large);
    ir_value reduced =
        emit_call(e, ELEMENTWISE_MOD, (ir_value[]){a, emit_mul_constant(ir, multiple, scale)});
    ir_emit_set(ir, dividend, emit_call(e, ELEMENTWISE_MOD, (ir_value[]){reduced, multiple}));
    ir_end_block(ir);
    return emit_call(e, ELEMENTWISE_MOD, (ir_value[]){ir_emit_get(ir, dividend), b});
}

static ir_value emit_rounding(struct emitter *e, enum elementwise_op op, enum ir_rounding rounding,
                              ir_value x) {
    return e->target->has_round ? ir_emit_unary(e->ir, IR_ROUND, x, rounding)
                                : emit_call(e, op, (ir_value[2]){x});
}

/// Uses exp(-|x|), which cannot overflow, so tiny results keep their precision.
static ir_value emit_f64_sigmoid(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    ir_value exponential = emit_call(
        e, ELEMENTWISE_EXP, (ir_value[]){emit_mul_constant(ir, emit_float_abs(ir, x), -1)});
    ir_value dividend = ir_emit_select(ir, emit_greater_constant(ir, x, 0),
                                       ir_emit_constant_like(ir, x, 1), exponential);
    return ir_emit_binary(ir, IR_DIV, dividend, emit_add_constant(ir, exponential, 1));
}

static ir_value emit_f64_normal_cdf(struct emitter *e, ir_value x) {
    ir_value erf_value =
        emit_call(e, ELEMENTWISE_ERF, (ir_value[]){emit_mul_constant(e->ir, x, M_SQRT1_2)});
    return emit_mul_constant(e->ir, emit_add_constant(e->ir, erf_value, 1), 0.5);
}

ir_value emit_float_function(struct emitter *e, enum elementwise_op op, const ir_value *operands) {
    ir_value x = operands[0];
    bool is_f32 = ir_get_type(e->ir, x).dtype == KILN_F32;
    switch (op) {
    case ELEMENTWISE_FLOOR: return emit_rounding(e, op, IR_DOWN, x);
    case ELEMENTWISE_CEIL: return emit_rounding(e, op, IR_UP, x);
    case ELEMENTWISE_TRUNC: return emit_rounding(e, op, IR_TO_ZERO, x);
    case ELEMENTWISE_RINT: return emit_rounding(e, op, IR_TO_EVEN, x);
    case ELEMENTWISE_SQRT: return ir_emit_unary(e->ir, IR_SQRT, x, 0);
    case ELEMENTWISE_MOD: return emit_remainder(e, x, operands[1]);
    case ELEMENTWISE_POW:
        return is_f32 ? emit_call(e, op, operands) : emit_f64_power(e, x, operands[1]);
    case ELEMENTWISE_EXP: return is_f32 ? emit_exp(e, x) : emit_f64_exp(e, x);
    case ELEMENTWISE_TANH: return is_f32 ? emit_tanh(e, x) : emit_call(e, op, operands);
    case ELEMENTWISE_ERF: return is_f32 ? emit_erf(e, x) : emit_call(e, op, operands);
    case ELEMENTWISE_ERFC: return is_f32 ? emit_erfc(e, x) : emit_call(e, op, operands);
    case ELEMENTWISE_SIGMOID: return is_f32 ? emit_sigmoid(e, x) : emit_f64_sigmoid(e, x);
    case ELEMENTWISE_NORMAL_CDF: return is_f32 ? emit_normal_cdf(e, x) : emit_f64_normal_cdf(e, x);
    case ELEMENTWISE_TAN: return emit_identity_if_tiny(e->ir, x, emit_call(e, op, operands));
    case ELEMENTWISE_SINH:
    case ELEMENTWISE_COSH: return emit_hyperbolic(e, op, x);
    case ELEMENTWISE_ASINH:
        return emit_identity_if_tiny(e->ir, x, emit_inverse_hyperbolic(e, op, x));
    case ELEMENTWISE_ACOSH: return emit_inverse_hyperbolic(e, op, x);
    default: return emit_call(e, op, operands);
    }
}
