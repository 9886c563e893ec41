// Appending instructions to loop IR.
#include "jit/ir/ir.h"

#include <string.h>

struct ir ir_create(struct arena *arena, enum isa isa) {
    struct ir ir = {.arena = arena};
    ir_append(&ir, (struct ir_instruction){IR_HEADER, .immediate = isa});
    return ir;
}

bool ir_is_in_scope(const struct ir *ir, ir_value value) {
    ir_value block = ir->enclosing_blocks.items[value];
    FOR_EACH (open_block_id, ir->open_blocks)
        if (*open_block_id == block)
            return true;
    return block == 0;
}

ir_value ir_find_open_microkernel(const struct ir *ir) {
    for (int depth = ir->open_blocks.count - 1; depth >= 0; depth--)
        if (ir->code.items[ir->open_blocks.items[depth]].op == IR_MICROKERNEL)
            return ir->open_blocks.items[depth];
    return 0;
}

/// A microkernel reuses none of its caller's results, so that its code is independent of them.
static bool can_reuse(const struct ir *ir, ir_value value, enum ir_purity purity) {
    return purity == IR_KERNEL_INVARIANT ||
           (ir_is_in_scope(ir, value) && value > ir_find_open_microkernel(ir));
}

/// An entry of `pure_values` is stale if ir_interleave has renumbered its value.
static bool is_instruction(const struct ir *ir, ir_value value,
                           const struct ir_instruction *instruction) {
    return value < ir->code.count &&
           memcmp(&ir->code.items[value], instruction, sizeof *instruction) == 0;
}

ir_value ir_append(struct ir *ir, struct ir_instruction instruction) {
    enum ir_purity purity = ir_get_purity(instruction.op);
    ir_value value = ir->code.count;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        INVARIANT(!instruction.operands[i] || ir_is_in_scope(ir, instruction.operands[i]));
    if (purity != IR_EFFECT) {
        void **entry =
            table_find_or_insert(&ir->pure_values, ir->arena, &instruction, sizeof instruction);
        if (!*entry)
            *entry = NEW(ir->arena, ir_value);
        ir_value *earlier = *entry;
        if (*earlier && is_instruction(ir, *earlier, &instruction) &&
            can_reuse(ir, *earlier, purity))
            return *earlier;
        *earlier = value;
    }
    bool is_top_level = purity == IR_KERNEL_INVARIANT || ir->open_blocks.count == 0;
    PUSH(ir->arena, ir->enclosing_blocks,
         is_top_level ? 0 : ir->open_blocks.items[ir->open_blocks.count - 1]);
    PUSH(ir->arena, ir->code, instruction);
    return value;
}

struct ir_type ir_make_vector_type(kiln_dtype dtype, int lanes) {
    if (dtype_is_in(dtype, BOOL_TYPES | HALF_TYPES))
        dtype = dtype == KILN_BOOL ? KILN_I8 : KILN_I16;
    return (struct ir_type){dtype, lanes};
}

struct ir_type ir_get_type(const struct ir *ir, ir_value value) {
    return ir->code.items[value].type;
}

bool ir_is_constant(const struct ir *ir, ir_value value, scalar *constant) {
    constant->integer = ir->code.items[value].immediate;
    return ir->code.items[value].op == IR_CONSTANT;
}

ir_value ir_emit_constant(struct ir *ir, struct ir_type type, scalar value) {
    return ir_append(ir, (struct ir_instruction){IR_CONSTANT, type, .immediate = value.integer});
}

ir_value ir_emit_integer(struct ir *ir, struct ir_type type, int64_t value) {
    return ir_emit_constant(ir, type,
                            scalar_cast((scalar){.integer = value}, KILN_I64, type.dtype));
}

ir_value ir_emit_constant_like(struct ir *ir, ir_value prototype, double value) {
    struct ir_type type = ir_get_type(ir, prototype);
    return ir_emit_constant(ir, type, scalar_from_double(value, type.dtype));
}

ir_value ir_emit_unary(struct ir *ir, enum ir_op op, ir_value a, int64_t immediate) {
    return ir_append(ir,
                     (struct ir_instruction){op, ir_get_type(ir, a), {a}, .immediate = immediate});
}

ir_value ir_emit_binary(struct ir *ir, enum ir_op op, ir_value a, ir_value b) {
    struct ir_type type = ir_get_type(ir, b);
    bool is_comparison = op >= IR_LESS && op <= IR_NOT_EQUAL;
    return ir_append(
        ir, (struct ir_instruction){op, is_comparison ? ir_get_integer_type(type) : type, {a, b}});
}

ir_value ir_emit_fma(struct ir *ir, ir_value a, ir_value b, ir_value c) {
    return ir_append(ir, (struct ir_instruction){IR_FMA, ir_get_type(ir, c), {a, b, c}});
}

ir_value ir_emit_dot(struct ir *ir, ir_value a, ir_value b, kiln_dtype dtype, ir_value sum) {
    return ir_append(
        ir, (struct ir_instruction){IR_DOT, ir_get_type(ir, sum), {a, b, sum}, .immediate = dtype});
}

ir_value ir_emit_is_nan(struct ir *ir, ir_value a) {
    return ir_emit_binary(ir, IR_NOT_EQUAL, a, a);
}

ir_value ir_emit_select(struct ir *ir, ir_value mask, ir_value a, ir_value b) {
    struct ir_type type = ir_get_type(ir, a);
    mask = ir_emit_convert(ir, mask, ir_get_integer_type(type).dtype);
    return ir_append(ir, (struct ir_instruction){IR_SELECT, type, {mask, a, b}});
}

static ir_value emit_type_change(struct ir *ir, enum ir_op op, ir_value a, kiln_dtype dtype) {
    struct ir_type from = ir_get_type(ir, a), to = ir_make_vector_type(dtype, from.lanes);
    return from.dtype == to.dtype ? a : ir_append(ir, (struct ir_instruction){op, to, {a}});
}

ir_value ir_emit_convert(struct ir *ir, ir_value a, kiln_dtype dtype) {
    struct ir_type type = ir_get_type(ir, a);
    scalar constant = {0};
    if (dtype_is_in(type.dtype, INTEGER_TYPES) && ir_is_constant(ir, a, &constant))
        return ir_emit_integer(ir, ir_make_vector_type(dtype, type.lanes), constant.integer);
    return emit_type_change(ir, IR_CONVERT, a, dtype);
}

ir_value ir_emit_saturate(struct ir *ir, ir_value a, kiln_dtype dtype) {
    return emit_type_change(ir, IR_SATURATE, a, dtype);
}

ir_value ir_emit_bitcast(struct ir *ir, ir_value a, kiln_dtype dtype) {
    return emit_type_change(ir, IR_BITCAST, a, dtype);
}

ir_value ir_emit_vector_bitcast(struct ir *ir, ir_value a, kiln_dtype dtype) {
    struct ir_type from = ir_get_type(ir, a);
    int lanes = from.lanes * dtype_get_size(from.dtype) / dtype_get_size(dtype);
    return ir_append(ir,
                     (struct ir_instruction){IR_BITCAST, ir_make_vector_type(dtype, lanes), {a}});
}

ir_value ir_emit_integer_bitcast(struct ir *ir, ir_value a) {
    return ir_emit_bitcast(ir, a, ir_get_integer_type(ir_get_type(ir, a)).dtype);
}

ir_value ir_emit_splat(struct ir *ir, ir_value a, int lanes) {
    struct ir_type type = {ir_get_type(ir, a).dtype, lanes};
    scalar constant = {0};
    if (lanes == 1)
        return a;
    if (ir_is_constant(ir, a, &constant))
        return ir_emit_constant(ir, type, constant);
    return ir_append(ir, (struct ir_instruction){IR_SPLAT, type, {a}});
}

ir_value ir_emit_extract(struct ir *ir, ir_value a, int lane) {
    struct ir_type type = {ir_get_type(ir, a).dtype, 1};
    if (ir_get_type(ir, a).lanes == 1)
        return a;
    return ir_append(ir, (struct ir_instruction){IR_EXTRACT, type, {a}, .immediate = lane});
}

ir_value ir_emit_unzip(struct ir *ir, ir_value a, ir_value b, bool odd) {
    return ir_append(
        ir, (struct ir_instruction){IR_UNZIP, ir_get_type(ir, a), {a, b}, .immediate = odd});
}

ir_value ir_emit_permute(struct ir *ir, ir_value a, ir_value lane_indices) {
    struct ir_type type = {ir_get_type(ir, a).dtype, ir_get_type(ir, lane_indices).lanes};
    return ir_append(ir, (struct ir_instruction){IR_PERMUTE, type, {a, lane_indices}});
}

ir_value ir_emit_vector(struct ir *ir, const ir_value *lanes, int count) {
    struct ir_type type = {ir_get_type(ir, lanes[0]).dtype, count};
    ir_value vector = 0;
    if (count == 1)
        return lanes[0];
    for (int lane = 0; lane < count; lane++)
        vector = ir_append(
            ir, (struct ir_instruction){IR_INSERT, type, {vector, lanes[lane]}, .immediate = lane});
    return vector;
}

ir_value ir_emit_variable(struct ir *ir, ir_value initial) {
    return ir_emit_unary(ir, IR_VARIABLE, initial, 0);
}

ir_value ir_emit_get(struct ir *ir, ir_value variable) {
    return ir_emit_unary(ir, IR_GET, variable, 0);
}

void ir_emit_set(struct ir *ir, ir_value variable, ir_value value) {
    ir_append(ir, (struct ir_instruction){IR_SET, .operands = {variable, value}});
}

static ir_value open_block(struct ir *ir, struct ir_instruction instruction) {
    ir_value block = ir_append(ir, instruction);
    PUSH(ir->arena, ir->open_blocks, block);
    return ir->enclosing_blocks.items[block] = block;
}

ir_value ir_begin_loop(struct ir *ir, ir_value begin, ir_value end, int64_t step) {
    return open_block(ir,
                      (struct ir_instruction){IR_LOOP, IR_INDEX, {begin, end}, .immediate = step});
}

void ir_begin_if_less(struct ir *ir, ir_value a, ir_value b) {
    open_block(ir, (struct ir_instruction){IR_IF, .operands = {a, b}});
}

void ir_begin_microkernel(struct ir *ir, int name_index) {
    open_block(ir, (struct ir_instruction){IR_MICROKERNEL, .immediate = name_index});
}

void ir_begin_else(struct ir *ir) {
    ir->open_blocks.count--;
    open_block(ir, (struct ir_instruction){IR_ELSE});
}

void ir_end_block(struct ir *ir) {
    ir->open_blocks.count--;
    ir_append(ir, (struct ir_instruction){IR_END});
}

void ir_end_to_depth(struct ir *ir, int depth) {
    while (ir->open_blocks.count > depth)
        ir_end_block(ir);
}
