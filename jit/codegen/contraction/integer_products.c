#include "jit/codegen/contraction/integer_products.h"

#include "jit/codegen/constant_operands.h"

struct ir_type get_word_vector_type(const struct emitter *e) {
    return ir_make_vector_type(KILN_I32, e->target->vector_bytes / dtype_get_size(KILN_I32));
}

ir_value emit_broadcast_word(struct emitter *e, ir_value pointer, dim index) {
    ir_value word =
        emit_load(e, ir_make_vector_type(KILN_I32, 1), (struct address){pointer, index}, 1);
    return ir_emit_splat(e->ir, word, get_word_vector_type(e).lanes);
}

ir_value emit_lane_half(struct ir *ir, ir_value x, bool is_high, bool is_signed) {
    int width = 4 * dtype_get_size(ir_get_type(ir, x).dtype);
    if (!is_high && is_signed)
        x = emit_integer_constant_op(ir, IR_SHIFT_LEFT, x, width);
    if (is_high || is_signed)
        x = emit_integer_constant_op(ir, IR_SHIFT_RIGHT, x, width);
    return is_signed ? x : emit_integer_constant_op(ir, IR_AND, x, (1 << width) - 1);
}

/// Multiplies elements of `a_dtype` by signed ones, and adds adjacent pairs in a type twice as
/// wide.
static ir_value emit_pair_products(struct emitter *e, ir_value a, ir_value b, kiln_dtype a_dtype) {
    struct ir *ir = e->ir;
    kiln_dtype wide_dtype = get_signed_dtype(2 * dtype_get_size(a_dtype));
    a = ir_emit_vector_bitcast(ir, a, wide_dtype);
    b = ir_emit_vector_bitcast(ir, b, wide_dtype);
    if (e->target->has_pair_products)
        return ir_append(ir, (struct ir_instruction){IR_DOT,
                                                     ir_get_type(ir, a),
                                                     {ir_emit_vector_bitcast(ir, a, a_dtype),
                                                      ir_emit_vector_bitcast(ir, b, a_dtype)},
                                                     .immediate = a_dtype});
    ir_value sum = 0;
    for (int is_high = 0; is_high < 2; is_high++) {
        ir_value a_half = emit_lane_half(ir, a, is_high, a_dtype != KILN_U8);
        ir_value product = ir_emit_binary(ir, IR_MUL, a_half, emit_lane_half(ir, b, is_high, true));
        sum = sum ? ir_emit_binary(ir, IR_ADD, sum, product) : product;
    }
    return sum;
}

static ir_value emit_dot(struct ir *ir, ir_value a, ir_value b, kiln_dtype a_dtype, ir_value sums) {
    a = ir_emit_vector_bitcast(ir, a, a_dtype);
    return ir_emit_dot(ir, a, ir_emit_vector_bitcast(ir, b, a_dtype), a_dtype, sums);
}

ir_value emit_word_dot(struct emitter *e, ir_value a, ir_value b, ir_value sums) {
    return e->target->has_integer_dot
               ? emit_dot(e->ir, a, b, KILN_I16, sums)
               : ir_emit_binary(e->ir, IR_ADD, emit_pair_products(e, a, b, KILN_I16), sums);
}

static ir_value emit_add_pairs(struct emitter *e, ir_value pairs, ir_value sums) {
    struct ir *ir = e->ir;
    if (e->target->has_pair_products)
        return emit_word_dot(e, pairs, ir_emit_constant_like(ir, pairs, 1), sums);
    pairs = ir_emit_vector_bitcast(ir, pairs, KILN_I32);
    sums = ir_emit_binary(ir, IR_ADD, emit_lane_half(ir, pairs, false, true), sums);
    return ir_emit_binary(ir, IR_ADD, emit_lane_half(ir, pairs, true, true), sums);
}

void add_byte_dot(struct emitter *e, struct byte_dot_sum *sum, ir_value a, ir_value b) {
    if (e->target->has_integer_dot) {
        sum->sums = emit_dot(e->ir, a, b, KILN_U8, sum->sums);
        return;
    }
    ir_value products = emit_pair_products(e, a, b, KILN_U8);
    sum->pairs = sum->pairs ? ir_emit_binary(e->ir, IR_ADD, sum->pairs, products) : products;
}

ir_value finish_byte_dots(struct emitter *e, struct byte_dot_sum sum) {
    return sum.pairs ? emit_add_pairs(e, sum.pairs, sum.sums) : sum.sums;
}

ir_value emit_difference_dot(struct emitter *e, ir_value a, ir_value b, ir_value weights,
                             ir_value sums) {
    ir_value minuend = emit_pair_products(e, a, weights, KILN_U8);
    return emit_add_pairs(
        e, ir_emit_binary(e->ir, IR_SUB, minuend, emit_pair_products(e, b, weights, KILN_U8)),
        sums);
}
