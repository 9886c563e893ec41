#include "jit/codegen/arithmetic.h"

#include "jit/codegen/quantization.h"

#include <float.h>
#include <math.h>

struct ir_type get_compute_type(const struct emitter *e, kiln_dtype dtype, int lanes) {
    return ir_make_vector_type(
        dtype == KILN_BOOL ? get_signed_dtype(e->vector_bytes / lanes) : dtype, lanes);
}

ir_value emit_constant(struct emitter *e, kiln_dtype dtype, int lanes, scalar value) {
    if (dtype == KILN_BOOL) {
        value.integer = -value.integer;
    } else if (dtype_is_in(dtype, HALF_TYPES)) {
        int16_t bits = 0;
        scalars_store(&value, dtype, &bits, 1, 1);
        value.integer = bits;
    }
    return ir_emit_constant(e->ir, get_compute_type(e, dtype, lanes), value);
}

static ir_value convert_mask_to_bool(struct emitter *e, ir_value mask) {
    return ir_emit_convert(e->ir, mask,
                           get_compute_type(e, KILN_BOOL, ir_get_type(e->ir, mask).lanes).dtype);
}

ir_value emit_from_memory(struct emitter *e, kiln_dtype dtype, ir_value value) {
    if (dtype != KILN_BOOL)
        return value;
    ir_value wide = convert_mask_to_bool(e, value);
    return ir_emit_binary(e->ir, IR_NOT_EQUAL, wide, ir_emit_constant_like(e->ir, wide, 0));
}

ir_value emit_to_memory(struct emitter *e, kiln_dtype dtype, ir_value value) {
    if (dtype != KILN_BOOL)
        return value;
    return ir_emit_convert(
        e->ir, ir_emit_binary(e->ir, IR_AND, value, ir_emit_constant_like(e->ir, value, 1)),
        KILN_I8);
}

// ---- Floating point

static ir_value emit_sign_mask(struct ir *ir, ir_value x) {
    struct ir_type type = ir_get_integer_type(ir_get_type(ir, x));
    return ir_emit_constant(ir, type, scalar_get_lowest(type.dtype));
}

ir_value emit_sign_bit(struct ir *ir, ir_value x) {
    ir_value bits = ir_emit_integer_bitcast(ir, x);
    return ir_emit_binary(ir, IR_AND, bits, emit_sign_mask(ir, x));
}

ir_value emit_float_abs(struct ir *ir, ir_value x) {
    ir_value bits = ir_emit_integer_bitcast(ir, x);
    struct ir_type type = ir_get_type(ir, bits);
    bits = ir_emit_binary(ir, IR_AND, bits,
                          ir_emit_constant(ir, type, scalar_get_highest(type.dtype)));
    return ir_emit_bitcast(ir, bits, ir_get_type(ir, x).dtype);
}

static bool is_non_nan_constant(const struct ir *ir, ir_value value) {
    scalar constant = {0};
    return ir->code.items[value].op == IR_LITERAL ||
           (ir_is_constant(ir, value, &constant) && !isnan(constant.floating));
}

/// Propagates NaN. IR_MIN and IR_MAX alone return their second operand if either is NaN.
static ir_value emit_float_min_max(struct ir *ir, enum ir_op op, ir_value a, ir_value b) {
    if (is_non_nan_constant(ir, b))
        return ir_emit_binary(ir, op, b, a);
    ir_value result = ir_emit_binary(ir, op, a, b);
    return is_non_nan_constant(ir, a) ? result
                                      : ir_emit_select(ir, ir_emit_is_nan(ir, a), a, result);
}

static ir_value emit_float_op(struct emitter *e, enum elementwise_op op, const ir_value *operands) {
    struct ir *ir = e->ir;
    ir_value a = operands[0];
    switch (op) {
    case ELEMENTWISE_DIV: return ir_emit_binary(ir, IR_DIV, a, operands[1]);
    case ELEMENTWISE_MAX: return emit_float_min_max(ir, IR_MAX, a, operands[1]);
    case ELEMENTWISE_MIN: return emit_float_min_max(ir, IR_MIN, a, operands[1]);
    case ELEMENTWISE_MAX_NUMBER: return ir_emit_binary(ir, IR_MAX, a, operands[1]);
    case ELEMENTWISE_ABS: return emit_float_abs(ir, a);
    case ELEMENTWISE_NEG: {
        ir_value bits = ir_emit_integer_bitcast(ir, a);
        return ir_emit_bitcast(ir, ir_emit_binary(ir, IR_XOR, bits, emit_sign_mask(ir, a)),
                               ir_get_type(ir, a).dtype);
    }
    default: return emit_float_function(e, op, operands);
    }
}

// ---- Integers

static bool is_signed(const struct ir *ir, ir_value value) {
    return ir_get_type(ir, value).dtype != KILN_U8;
}

static ir_value emit_compare_constant(struct ir *ir, enum ir_op op, ir_value a, double constant) {
    return ir_emit_binary(ir, op, a, ir_emit_constant_like(ir, a, constant));
}

kiln_dtype get_division_dtype(kiln_dtype dtype) {
    return dtype == KILN_I32 ? KILN_F64 : dtype_get_size(dtype) < 4 ? KILN_F32 : dtype;
}

/// CPUs have vector division only for floating point. A floating-point quotient truncates to the
/// exact integer quotient if the significand is much wider than the operands.
static ir_value emit_unchecked_division(struct ir *ir, ir_value a, ir_value b) {
    kiln_dtype dtype = ir_get_type(ir, a).dtype, division_dtype = get_division_dtype(dtype);
    if (division_dtype == dtype)
        return ir_emit_binary(ir, IR_DIV, a, b);
    ir_value dividend = ir_emit_convert(ir, ir_emit_convert(ir, a, KILN_I32), division_dtype);
    ir_value divisor = ir_emit_convert(ir, ir_emit_convert(ir, b, KILN_I32), division_dtype);
    return ir_emit_convert(
        ir, ir_emit_convert(ir, ir_emit_binary(ir, IR_DIV, dividend, divisor), KILN_I32), dtype);
}

static ir_value emit_integer_division(struct ir *ir, ir_value a, ir_value b) {
    scalar constant = {0};
    if (ir_is_constant(ir, b, &constant) && constant.integer > 0)
        return ir_emit_binary(ir, IR_DIV, a, b);
    // Dividing by 0 or -1 can trap, and multiplying by them gives the defined results.
    ir_value may_trap = emit_compare_constant(ir, IR_EQUAL, b, 0);
    if (is_signed(ir, b))
        may_trap = ir_emit_binary(ir, IR_OR, may_trap, emit_compare_constant(ir, IR_EQUAL, b, -1));
    ir_value quotient = emit_unchecked_division(
        ir, a, ir_emit_select(ir, may_trap, ir_emit_constant_like(ir, b, 1), b));
    return ir_emit_select(ir, may_trap, ir_emit_binary(ir, IR_MUL, a, b), quotient);
}

static ir_value emit_integer_remainder(struct ir *ir, ir_value a, ir_value b) {
    ir_value remainder = ir_emit_binary(
        ir, IR_SUB, a, ir_emit_binary(ir, IR_MUL, emit_integer_division(ir, a, b), b));
    ir_value is_zero_divisor = emit_compare_constant(ir, IR_EQUAL, b, 0);
    return ir_emit_select(ir, is_zero_divisor, ir_emit_constant_like(ir, a, 0), remainder);
}

static ir_value emit_integer_shift(struct ir *ir, enum ir_op op, ir_value a, ir_value count) {
    int width = 8 * dtype_get_size(ir_get_type(ir, a).dtype);
    ir_value low_bits =
        ir_emit_binary(ir, IR_AND, count, ir_emit_constant_like(ir, count, width - 1));
    ir_value out_of_range_result =
        op == IR_SHIFT_RIGHT && is_signed(ir, a)
            ? ir_emit_binary(ir, op, a, ir_emit_constant_like(ir, a, width - 1))
            : ir_emit_constant_like(ir, a, 0);
    ir_value is_in_range = ir_emit_binary(ir, IR_EQUAL, low_bits, count);
    return ir_emit_select(ir, is_in_range, ir_emit_binary(ir, op, a, low_bits),
                          out_of_range_result);
}

/// Emits the bit width of the largest lane of `x`, or one more. All lanes must be non-negative.
static dim emit_max_bit_width(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    scalar constant = {0};
    if (ir_is_constant(ir, x, &constant))
        return 64 - __builtin_clzll(constant.integer | 2);
    ir_value combined_bits = ir_emit_extract(
        ir, emit_horizontal_reduction(e, ELEMENTWISE_OR, ir_get_type(ir, x).dtype, x), 0);
    ir_value as_double = ir_emit_convert(
        ir, ir_emit_binary(ir, IR_OR, combined_bits, ir_emit_constant_like(ir, combined_bits, 1)),
        KILN_F64);
    ir_value exponent = ir_emit_binary(ir, IR_SHIFT_RIGHT, ir_emit_integer_bitcast(ir, as_double),
                                       emit_dim(e, DBL_MANT_DIG - 1));
    return dim_make_local(e->dims,
                          ir_emit_binary(ir, IR_SUB, exponent, emit_dim(e, DBL_MAX_EXP - 2)));
}

/// By repeated squaring. A negative exponent gives the truncated reciprocal, which is 0 unless the
/// base is 1 or -1, and then depends only on the exponent's lowest bit.
static ir_value emit_integer_power(struct emitter *e, ir_value base, ir_value exponent) {
    struct ir *ir = e->ir;
    ir_value one = ir_emit_constant_like(ir, base, 1), initial = one;
    scalar constant = {0};
    if (!ir_is_constant(ir, exponent, &constant) || constant.integer < 0) {
        ir_value is_negative = emit_compare_constant(ir, IR_LESS, exponent, 0);
        ir_value truncates_to_zero = ir_emit_binary(
            ir, IR_AND, is_negative, emit_compare_constant(ir, IR_NOT_EQUAL, base, 1));
        truncates_to_zero = ir_emit_binary(ir, IR_AND, truncates_to_zero,
                                           emit_compare_constant(ir, IR_NOT_EQUAL, base, -1));
        initial = ir_emit_select(ir, truncates_to_zero, ir_emit_constant_like(ir, base, 0), one);
        exponent =
            ir_emit_select(ir, is_negative, ir_emit_binary(ir, IR_AND, exponent, one), exponent);
    }
    ir_value power = ir_emit_variable(ir, initial), square = ir_emit_variable(ir, base);
    ir_value bits = ir_emit_variable(ir, exponent);
    emit_loop(e, 0, emit_max_bit_width(e, exponent), 1);
    ir_value factor = ir_emit_get(ir, square), remaining_bits = ir_emit_get(ir, bits);
    ir_value is_odd =
        ir_emit_binary(ir, IR_EQUAL, ir_emit_binary(ir, IR_AND, remaining_bits, one), one);
    ir_value multiplier = ir_emit_select(ir, is_odd, factor, one);
    ir_emit_set(ir, power, ir_emit_binary(ir, IR_MUL, ir_emit_get(ir, power), multiplier));
    ir_emit_set(ir, square, ir_emit_binary(ir, IR_MUL, factor, factor));
    ir_emit_set(ir, bits, ir_emit_binary(ir, IR_SHIFT_RIGHT, remaining_bits, one));
    ir_end_block(ir);
    return ir_emit_get(ir, power);
}

static ir_value emit_integer_op(struct emitter *e, enum elementwise_op op,
                                const ir_value *operands) {
    struct ir *ir = e->ir;
    ir_value a = operands[0];
    switch (op) {
    case ELEMENTWISE_DIV: return emit_integer_division(ir, a, operands[1]);
    case ELEMENTWISE_MOD: return emit_integer_remainder(ir, a, operands[1]);
    case ELEMENTWISE_POW: return emit_integer_power(e, a, operands[1]);
    case ELEMENTWISE_MAX: return ir_emit_binary(ir, IR_MAX, a, operands[1]);
    case ELEMENTWISE_MIN: return ir_emit_binary(ir, IR_MIN, a, operands[1]);
    case ELEMENTWISE_SHIFT_LEFT: return emit_integer_shift(ir, IR_SHIFT_LEFT, a, operands[1]);
    case ELEMENTWISE_SHIFT_RIGHT: return emit_integer_shift(ir, IR_SHIFT_RIGHT, a, operands[1]);
    default: break;
    }
    INVARIANT(op == ELEMENTWISE_NEG || op == ELEMENTWISE_ABS);
    ir_value negated = ir_emit_binary(ir, IR_SUB, ir_emit_constant_like(ir, a, 0), a);
    if (op == ELEMENTWISE_NEG)
        return negated;
    return is_signed(ir, a) ? ir_emit_binary(ir, IR_MAX, a, negated) : a;
}

// ---- Any type

ir_value emit_elementwise(struct emitter *e, enum elementwise_op op, kiln_dtype dtype,
                          const ir_value *operands) {
    static const enum ir_op direct_ops[ELEMENTWISE_OP_COUNT] = {
        [ELEMENTWISE_ADD] = IR_ADD,
        [ELEMENTWISE_SUB] = IR_SUB,
        [ELEMENTWISE_MUL] = IR_MUL,
        [ELEMENTWISE_AND] = IR_AND,
        [ELEMENTWISE_OR] = IR_OR,
        [ELEMENTWISE_XOR] = IR_XOR,
        [ELEMENTWISE_LESS] = IR_LESS,
        [ELEMENTWISE_EQUAL] = IR_EQUAL,
        [ELEMENTWISE_LESS_EQUAL] = IR_LESS_EQUAL,
        [ELEMENTWISE_NOT_EQUAL] = IR_NOT_EQUAL,
    };
    if (op == ELEMENTWISE_COPY)
        return operands[0];
    if (op == ELEMENTWISE_SELECT)
        return ir_emit_select(e->ir, operands[0], operands[1], operands[2]);
    if (is_quantization_op(op))
        return emit_quantization(e, op, operands);
    if (dtype == KILN_BOOL && (op == ELEMENTWISE_MAX || op == ELEMENTWISE_MIN))
        op = op == ELEMENTWISE_MAX ? ELEMENTWISE_OR : ELEMENTWISE_AND;
    if (!direct_ops[op])
        return dtype_is_floating(dtype) ? emit_float_op(e, op, operands)
                                        : emit_integer_op(e, op, operands);
    int first_operand =
        dtype == KILN_BOOL; // True is -1 in a mask, so the order of bools is reversed.
    ir_value result =
        ir_emit_binary(e->ir, direct_ops[op], operands[first_operand], operands[!first_operand]);
    return elementwise_ops[op].is_comparison ? convert_mask_to_bool(e, result) : result;
}

ir_value emit_horizontal_reduction(struct emitter *e, enum elementwise_op op, kiln_dtype dtype,
                                   ir_value x) {
    for (int distance = ir_get_type(e->ir, x).lanes / 2; distance > 0; distance /= 2)
        x = emit_elementwise(e, op, dtype,
                             (ir_value[3]){x, ir_emit_unary(e->ir, IR_SWAP, x, distance)});
    return x;
}

void emit_if_any(struct emitter *e, ir_value bits) {
    ir_value any = ir_append(e->ir, (struct ir_instruction){IR_ANY, IR_INDEX, {bits}});
    ir_begin_if_less(e->ir, emit_dim(e, 0), any);
}

/// The kernel is about to return, so it may overwrite any of its scratch memory.
static void emit_failure_store(struct emitter *e, ir_value vector, size_t byte_offset) {
    struct ir_type type = ir_get_type(e->ir, vector);
    INVARIANT(type.lanes * dtype_get_size(type.dtype) <= DATA_ALIGNMENT);
    ir_value scratch = ir_append(e->ir, (struct ir_instruction){IR_SCRATCH});
    emit_store(e, vector, (struct address){scratch, (dim)byte_offset / dtype_get_size(type.dtype)},
               type.lanes);
}

void emit_index_check(struct emitter *e, ir_value index, ir_value size, ir_value active_mask,
                      const struct node *check) {
    struct ir *ir = e->ir;
    ir_value out_of_range = emit_compare_constant(ir, IR_LESS, index, 0);
    out_of_range =
        ir_emit_binary(ir, IR_OR, out_of_range, ir_emit_binary(ir, IR_LESS_EQUAL, size, index));
    if (active_mask)
        out_of_range = ir_emit_binary(ir, IR_AND, out_of_range, active_mask);
    emit_if_any(e, out_of_range);
    emit_failure_store(e, index, offsetof(struct index_failure, indices));
    emit_failure_store(e, size, offsetof(struct index_failure, sizes));
    emit_failure_store(e, out_of_range, offsetof(struct index_failure, mask));
    PUSH(e->schedule->graph->arena, e->kernel->checks, check);
    ir_append(ir, (struct ir_instruction){IR_FAIL, .operands = {emit_dim(e, 1)},
                                          .immediate = e->kernel->checks.count});
    ir_end_block(ir);
}
