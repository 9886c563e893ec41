// Instructions that move values between lanes.
#include "jit/compiler/translator.h"

rvalue permute_lanes(struct translator *t, rvalue vector, struct ir_type from, struct ir_type to,
                     int xor_mask) {
    if (from.lanes == to.lanes && xor_mask == 0)
        return vector;
    rvalue source = copy_to_lanes(t, vector, from);
    rvalue lanes[IR_MAX_LANES];
    for (int lane = 0; lane < to.lanes; lane++)
        lanes[lane] = get_lane(t, source, (lane ^ xor_mask) % from.lanes);
    return make_vector(t, to, lanes);
}

/// A swap by several bits of the lane index is the composition of one swap per bit.
rvalue translate_swap(struct translator *t, const struct ir_instruction *in) {
    struct ir_type type = in->type;
    rvalue vector = get_operand(t, in, 0);
    int xor_mask = (int)in->immediate;
    char text[TEMPLATE_CAPACITY];
    for (int bit = IR_MAX_LANES / 2; bit > 0; bit /= 2) {
        if (xor_mask & bit &&
            has_template(t, text, OP_SWAP_BYTES + bit * dtype_get_size(type.dtype), type, type)) {
            vector = emit_template(t, text, get_gcc_type(t, type), OPERAND_VECTOR,
                                   &(struct asm_input){OPERAND_VECTOR, vector}, 1);
            xor_mask ^= bit;
        }
    }
    return permute_lanes(t, vector, type, type, xor_mask);
}

rvalue translate_unzip(struct translator *t, const struct ir_instruction *in) {
    struct ir_type type = in->type;
    rvalue a = get_operand(t, in, 0), b = get_operand(t, in, 1);
    int odd = (int)in->immediate;
    char text[TEMPLATE_CAPACITY];
    rvalue lanes[IR_MAX_LANES];
    bool is_full_width = get_type_bytes(type) == t->vector_bytes;
    if (is_full_width && has_template(t, text, OP_EVEN_LANES + odd, type, type))
        return emit_template(t, text, get_gcc_type(t, type), OPERAND_VECTOR,
                             (struct asm_input[]){{OPERAND_VECTOR, a}, {OPERAND_VECTOR, b}}, 2);
    if (odd >= IR_UNZIP_WITHIN_HALVES)
        fail_unsupported(t, in);
    if (is_full_width && has_template(t, text, OP_PERMUTE_TWO, type, type)) {
        for (int lane = 0; lane < type.lanes; lane++)
            lanes[lane] = make_constant(t, get_element_type(ir_get_integer_type(type)),
                                        (scalar){.integer = 2 * lane + odd});
        lvalue result = copy_to_local(t, a);
        emit_asm(
            t, text, (struct asm_output){OPERAND_VECTOR, result, .is_read = true},
            (struct asm_input[]){{OPERAND_VECTOR, make_vector(t, ir_get_integer_type(type), lanes)},
                                 {OPERAND_VECTOR, b}},
            2);
        return as_rvalue(result);
    }
    rvalue halves[] = {copy_to_lanes(t, a, type), copy_to_lanes(t, b, type)};
    for (int lane = 0; lane < type.lanes; lane++)
        lanes[lane] =
            get_lane(t, halves[(2 * lane + odd) / type.lanes], (2 * lane + odd) % type.lanes);
    return make_vector(t, type, lanes);
}

rvalue translate_permute(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    struct ir_type full_type = get_operand_type(t, in, 0);
    rvalue lanes = permute_lanes(t, get_operand(t, in, 1), ir_get_integer_type(in->type),
                                 ir_get_integer_type(full_type), 0);
    if (!has_template(t, text, IR_PERMUTE, full_type, full_type))
        fail_unsupported(t, in);
    rvalue result = emit_template(
        t, text, get_gcc_type(t, full_type), OPERAND_VECTOR,
        (struct asm_input[]){{OPERAND_VECTOR, get_operand(t, in, 0)}, {OPERAND_VECTOR, lanes}}, 2);
    return permute_lanes(t, result, full_type, in->type, 0);
}

rvalue translate_insert(struct translator *t, const struct ir_instruction *in) {
    if (in->immediate != in->type.lanes - 1)
        return NULL;
    rvalue lanes[IR_MAX_LANES];
    for (const struct ir_instruction *insertion = in; insertion->op == IR_INSERT;
         insertion = &t->code[insertion->operands[0]])
        lanes[insertion->immediate] = get_operand(t, insertion, 1);
    return make_vector(t, in->type, lanes);
}
