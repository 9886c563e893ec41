// Rounding adds a constant after which an f32 has no fraction bits. A fused multiply-add then
// rounds the exact product once, and leaves the integer in the low bits.
#include "jit/codegen/quantization.h"

#include "jit/codegen/constant_operands.h"

#define F32_ROUNDING_ADDEND 0x1.8p23
#define F64_ROUNDING_ADDEND 0x1.8p52
enum { F32_ROUNDING_ADDEND_BITS = 0x4b400000 };

static bool is_constant_number(const struct ir *ir, ir_value value, double number) {
    scalar constant = {0};
    return ir_is_constant(ir, value, &constant) &&
           constant.integer == scalar_from_double(number, ir_get_type(ir, value).dtype).integer;
}

/// Emits rint(x * multiplier + addend) + F32_ROUNDING_ADDEND. `addend` holds integers.
static ir_value emit_rounded_product(struct emitter *e, ir_value x, ir_value multiplier,
                                     ir_value addend) {
    struct ir *ir = e->ir;
    ir_value biased_addend = emit_add_constant(ir, addend, F32_ROUNDING_ADDEND);
    if (is_constant_number(ir, multiplier, 1))
        return ir_emit_binary(ir, IR_ADD, x, biased_addend);
    if (e->target->has_fma)
        return ir_emit_fma(ir, x, multiplier, biased_addend);
    ir_value wide_x = ir_emit_convert(ir, x, KILN_F64);
    ir_value wide_multiplier = ir_emit_convert(ir, multiplier, KILN_F64);
    ir_value sum = ir_emit_fma(
        ir, wide_x, wide_multiplier,
        emit_add_constant(ir, ir_emit_convert(ir, addend, KILN_F64), F64_ROUNDING_ADDEND));
    return ir_emit_convert(
        ir, emit_add_constant(ir, sum, F32_ROUNDING_ADDEND - F64_ROUNDING_ADDEND), KILN_F32);
}

/// A quantised value q, saturated only from below, as the f32 whose bits are `zero_bits` + q.
struct biased_value {
    ir_value value, zero_bits;
};

/// Emits the f32 that represents `bound` in `biased`.
static ir_value emit_biased_bound(struct ir *ir, const struct biased_value *biased, scalar bound) {
    return ir_emit_bitcast(ir, emit_add_constant(ir, biased->zero_bits, (double)bound.integer),
                           KILN_F32);
}

static struct biased_value emit_biased_value(struct emitter *e, enum elementwise_op op,
                                             const ir_value *operands) {
    struct ir *ir = e->ir;
    kiln_dtype dtype = ir_get_type(ir, operands[2]).dtype;
    ir_value zero_point = ir_emit_convert(ir, operands[2], KILN_I32);
    ir_value zero = ir_emit_constant_like(ir, zero_point, 0);
    ir_value before_rounding = op == ELEMENTWISE_REQUANTIZE ? zero_point : zero;
    ir_value after_rounding = op == ELEMENTWISE_REQUANTIZE ? zero : zero_point;
    struct biased_value biased = {
        .zero_bits = emit_rsub_constant(ir, after_rounding, F32_ROUNDING_ADDEND_BITS)};
    ir_value rounded = emit_rounded_product(e, operands[0], operands[1],
                                            ir_emit_convert(ir, before_rounding, KILN_F32));
    biased.value = ir_emit_binary(ir, IR_MAX, rounded,
                                  emit_biased_bound(ir, &biased, scalar_get_lowest(dtype)));
    return biased;
}

ir_value emit_unsaturated_quantization(struct emitter *e, enum elementwise_op op,
                                       const ir_value *operands) {
    struct biased_value biased = emit_biased_value(e, op, operands);
    return ir_emit_binary(e->ir, IR_SUB, ir_emit_integer_bitcast(e->ir, biased.value),
                          biased.zero_bits);
}

static ir_value apply_scale(struct ir *ir, ir_value x, ir_value scale) {
    return is_constant_number(ir, scale, 1) ? x : ir_emit_binary(ir, IR_MUL, x, scale);
}

ir_value emit_quantization_round_trip(struct emitter *e, enum elementwise_op op,
                                      const ir_value *operands, ir_value scale,
                                      ir_value zero_point) {
    struct ir *ir = e->ir;
    struct biased_value biased = emit_biased_value(e, op, operands);
    scalar highest = scalar_get_highest(ir_get_type(ir, operands[2]).dtype);
    ir_value saturated =
        ir_emit_binary(ir, IR_MIN, biased.value, emit_biased_bound(ir, &biased, highest));
    ir_value origin =
        ir_emit_binary(ir, IR_ADD, biased.zero_bits, ir_emit_convert(ir, zero_point, KILN_I32));
    return apply_scale(
        ir, ir_emit_binary(ir, IR_SUB, saturated, ir_emit_bitcast(ir, origin, KILN_F32)), scale);
}

ir_value emit_quantization(struct emitter *e, enum elementwise_op op, const ir_value *operands) {
    struct ir *ir = e->ir;
    if (op != ELEMENTWISE_DEQUANTIZE)
        return ir_emit_saturate(ir, emit_unsaturated_quantization(e, op, operands),
                                ir_get_type(ir, operands[2]).dtype);
    ir_value x = ir_emit_convert(ir, operands[0], KILN_I32);
    if (!is_constant_number(ir, operands[2], 0))
        x = ir_emit_binary(ir, IR_SUB, x, ir_emit_convert(ir, operands[2], KILN_I32));
    return apply_scale(ir, ir_emit_convert(ir, x, KILN_F32), operands[1]);
}
