// Conversions between element types, with the semantics of scalar_cast.
#include "jit/codegen/constant_operands.h"

static ir_value emit_saturating_cast(struct ir *ir, ir_value x, kiln_dtype to) {
    scalar highest = scalar_get_highest(to);
    ir_value zero = ir_emit_constant_like(ir, x, 0);
    ir_value is_too_large =
        ir_emit_binary(ir, IR_LESS_EQUAL, ir_emit_constant_like(ir, x, (double)highest.integer), x);
    ir_value is_unrepresentable = ir_emit_binary(ir, IR_OR, is_too_large, ir_emit_is_nan(ir, x));
    x = ir_emit_binary(ir, IR_MAX, x,
                       ir_emit_constant_like(ir, x, (double)scalar_get_lowest(to).integer));
    ir_value integer = ir_emit_convert(ir, ir_emit_select(ir, is_unrepresentable, zero, x),
                                       to == KILN_I64 ? to : KILN_I32);
    integer = ir_emit_select(ir, is_too_large,
                             ir_emit_constant(ir, ir_get_type(ir, integer), highest), integer);
    return ir_emit_convert(ir, integer, to);
}

static ir_value emit_f16_to_f32(struct ir *ir, ir_value half) {
    ir_value bits = ir_emit_convert(ir, half, KILN_I32);
    ir_value magnitude_bits = emit_integer_constant_op(
        ir, IR_SHIFT_LEFT, emit_integer_constant_op(ir, IR_AND, bits, 0x7fff), 13);
    ir_value normal = emit_integer_constant_op(ir, IR_ADD, magnitude_bits, (127 - 15) << 23);
    // Decode a subnormal with the lowest normal exponent, then subtract the implicit leading one.
    ir_value with_implicit_one =
        ir_emit_bitcast(ir, emit_integer_constant_op(ir, IR_ADD, normal, 1 << 23), KILN_F32);
    ir_value subnormal = ir_emit_integer_bitcast(
        ir, ir_emit_binary(ir, IR_SUB, with_implicit_one,
                           ir_emit_constant_like(ir, with_implicit_one, 0x1p-14)));
    ir_value non_finite = emit_integer_constant_op(ir, IR_OR, magnitude_bits, 0x7f800000);
    ir_value result =
        ir_emit_select(ir, emit_integer_constant_op(ir, IR_LESS, magnitude_bits, 0x7c00 << 13),
                       normal, non_finite);
    result = ir_emit_select(ir, emit_integer_constant_op(ir, IR_LESS, magnitude_bits, 1 << 23),
                            subnormal, result);
    return ir_emit_bitcast(
        ir,
        ir_emit_binary(ir, IR_OR, result, emit_integer_constant_op(ir, IR_AND, bits, INT32_MIN)),
        KILN_F32);
}

/// Shifts `bits` right by `shift`, rounding to nearest with ties to even.
static ir_value emit_rounding_shift(struct ir *ir, ir_value bits, int shift) {
    ir_value odd = emit_integer_constant_op(
        ir, IR_AND, emit_integer_constant_op(ir, IR_SHIFT_RIGHT, bits, shift), 1);
    ir_value biased = emit_integer_constant_op(ir, IR_ADD, bits, (1 << (shift - 1)) - 1);
    return emit_integer_constant_op(ir, IR_SHIFT_RIGHT, ir_emit_binary(ir, IR_ADD, biased, odd),
                                    shift);
}

static ir_value emit_f16_magnitude_bits(struct ir *ir, ir_value magnitude) {
    ir_value bits = ir_emit_integer_bitcast(ir, magnitude);
    ir_value normal = emit_integer_constant_op(
        ir, IR_MIN,
        emit_rounding_shift(ir, emit_integer_constant_op(ir, IR_SUB, bits, (127 - 15) << 23), 13),
        0x7c00);
    // Adding one half rounds a small number to a multiple of 2^-24, and leaves that in the low
    // bits.
    ir_value sum = ir_emit_integer_bitcast(
        ir, ir_emit_binary(ir, IR_ADD, magnitude, ir_emit_constant_like(ir, magnitude, 0.5)));
    ir_value subnormal = emit_integer_constant_op(ir, IR_SUB, sum, 126 << 23);
    return ir_emit_select(ir, emit_integer_constant_op(ir, IR_LESS, bits, (127 - 14) << 23),
                          subnormal, normal);
}

static ir_value emit_f32_to_half(struct ir *ir, ir_value x, kiln_dtype to) {
    ir_value magnitude = emit_float_abs(ir, x);
    ir_value magnitude_bits =
        to == KILN_F16 ? emit_f16_magnitude_bits(ir, magnitude)
                       : emit_rounding_shift(ir, ir_emit_integer_bitcast(ir, magnitude), 16);
    ir_value nan = ir_emit_constant_like(ir, magnitude_bits, to == KILN_F16 ? 0x7e00 : 0x7fc0);
    magnitude_bits = ir_emit_select(ir, ir_emit_is_nan(ir, x), nan, magnitude_bits);
    ir_value sign = emit_integer_constant_op(ir, IR_SHIFT_RIGHT, emit_sign_bit(ir, x), 16);
    return ir_emit_convert(ir, ir_emit_binary(ir, IR_OR, magnitude_bits, sign), KILN_I16);
}

/// Adding a power of two 13 binades up leaves 10 fraction bits, or fewer for a subnormal.
static ir_value round_magnitude_to_f16(struct ir *ir, ir_value magnitude) {
    ir_value exponent =
        emit_integer_constant_op(ir, IR_AND, ir_emit_integer_bitcast(ir, magnitude), 0x7f800000);
    exponent = emit_integer_constant_op(ir, IR_MAX, exponent, (127 - 14) << 23);
    exponent = emit_integer_constant_op(ir, IR_MIN, exponent, (127 + 16) << 23);
    ir_value addend =
        ir_emit_bitcast(ir, emit_integer_constant_op(ir, IR_ADD, exponent, 13 << 23), KILN_F32);
    ir_value rounded =
        ir_emit_binary(ir, IR_SUB, ir_emit_binary(ir, IR_ADD, magnitude, addend), addend);
    // This scale overflows f32 for exactly the values that overflow f16.
    ir_value scaled =
        ir_emit_binary(ir, IR_MUL, rounded, ir_emit_constant_like(ir, rounded, 0x1p112));
    return ir_emit_integer_bitcast(
        ir, ir_emit_binary(ir, IR_MUL, scaled, ir_emit_constant_like(ir, scaled, 0x1p-112)));
}

static ir_value round_magnitude_to_bf16(struct ir *ir, ir_value magnitude) {
    ir_value bits = emit_integer_constant_op(
        ir, IR_SHIFT_LEFT, emit_rounding_shift(ir, ir_emit_integer_bitcast(ir, magnitude), 16), 16);
    return ir_emit_select(ir, ir_emit_is_nan(ir, magnitude),
                          ir_emit_constant_like(ir, bits, 0x7fc00000), bits);
}

ir_value emit_half_round_trip(struct ir *ir, ir_value x, kiln_dtype half_type) {
    ir_value magnitude = emit_float_abs(ir, x);
    ir_value bits = half_type == KILN_F16 ? round_magnitude_to_f16(ir, magnitude)
                                          : round_magnitude_to_bf16(ir, magnitude);
    return ir_emit_bitcast(ir, ir_emit_binary(ir, IR_OR, bits, emit_sign_bit(ir, x)), KILN_F32);
}

ir_value emit_cast(struct emitter *e, ir_value x, kiln_dtype from, kiln_dtype to) {
    struct ir *ir = e->ir;
    struct ir_type type = get_compute_type(e, to, ir_get_type(ir, x).lanes);
    if (from == KILN_BOOL) {
        ir_value one = ir_emit_integer(ir, type, 1);
        return ir_emit_select(ir, x, one, ir_emit_integer(ir, type, 0));
    }
    if (to == KILN_BOOL)
        return emit_elementwise(e, ELEMENTWISE_NOT_EQUAL, from,
                                (ir_value[]){x, ir_emit_constant_like(ir, x, 0)});
    if (from == KILN_F16 && e->target->has_f16 && type.lanes >= 4)
        return ir_append(ir, (struct ir_instruction){IR_FROM_F16, type, {x}});
    if (from == KILN_F16)
        return emit_f16_to_f32(ir, x);
    if (from == KILN_BF16)
        return ir_emit_bitcast(
            ir, emit_integer_constant_op(ir, IR_SHIFT_LEFT, ir_emit_convert(ir, x, KILN_I32), 16),
            KILN_F32);
    if (dtype_is_in(to, HALF_TYPES))
        return emit_f32_to_half(ir, x, to);
    if (dtype_is_floating(from) && !dtype_is_floating(to))
        return emit_saturating_cast(ir, x, to);
    if (dtype_is_floating(to) && dtype_get_size(from) < 4)
        x = ir_emit_convert(ir, x, KILN_I32);
    return ir_emit_convert(ir, x, to);
}
