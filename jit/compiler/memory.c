// Loads, stores, prefetches and tiles. Vectors are aligned only as their elements are.
#include "jit/compiler/translator.h"

rvalue advance_pointer(struct translator *t, rvalue pointer, rvalue count, int64_t size) {
    rvalue bytes = make_binary(t, GCC_JIT_BINARY_OP_MULT, count, make_index_constant(t, size));
    return gcc_jit_lvalue_get_address(make_array_access(t, pointer, bytes), NULL);
}

static rvalue compute_address(struct translator *t, const struct ir_instruction *in,
                              struct ir_type type) {
    int size = dtype_get_size(type.dtype);
    rvalue start = advance_pointer(t, get_operand(t, in, 0), get_operand(t, in, 1), size);
    return advance_pointer(t, start, make_index_constant(t, in->immediate), size);
}

static lvalue dereference_unaligned(struct translator *t, rvalue address, struct ir_type type) {
    gcc_jit_type *unaligned = get_gcc_type(t, type);
    if (type.lanes > 1)
        unaligned = gcc_jit_type_get_aligned(unaligned, dtype_get_size(type.dtype));
    return gcc_jit_rvalue_dereference(make_cast(t, address, gcc_jit_type_get_pointer(unaligned)),
                                      NULL);
}

static rvalue load_unmasked(struct translator *t, rvalue address, struct ir_type type) {
    return make_bitcast(t, as_rvalue(dereference_unaligned(t, address, type)),
                        get_gcc_type(t, type));
}

static void store_unmasked(struct translator *t, rvalue address, struct ir_type type,
                           rvalue value) {
    lvalue memory = dereference_unaligned(t, address, type);
    gcc_jit_type *unaligned = gcc_jit_rvalue_get_type(as_rvalue(memory));
    gcc_jit_block_add_assignment(t->block, NULL, memory, make_bitcast(t, value, unaligned));
}

/// Returns the predicate or mask that selects the first `count` lanes. With 64 lanes, `count` must
/// be at least 1.
static struct asm_input make_lane_mask(struct translator *t, struct ir_type type, rvalue count) {
    if (t->isa_description->predicate_constraint) {
        gcc_jit_type *bits = gcc_jit_context_get_type(t->context, GCC_JIT_TYPE_UNSIGNED_LONG);
        rvalue inactive_count =
            make_binary(t, GCC_JIT_BINARY_OP_MINUS, make_index_constant(t, type.lanes), count);
        rvalue all_lanes =
            make_cast(t, make_index_constant(t, (int64_t)(UINT64_MAX >> (64 - type.lanes))), bits);
        return (struct asm_input){OPERAND_PREDICATE,
                                  make_binary(t, GCC_JIT_BINARY_OP_RSHIFT, all_lanes,
                                              make_cast(t, inactive_count, bits))};
    }
    // Only the sign of each lane counts.
    struct ir_type mask = ir_get_integer_type(type);
    rvalue limit =
        as_rvalue(copy_to_local(t, make_cast(t, count, get_gcc_type(t, get_element_type(mask)))));
    return (struct asm_input){OPERAND_VECTOR,
                              make_binary(t, GCC_JIT_BINARY_OP_MINUS, make_lane_indices(t, mask),
                                          make_splat(t, mask, limit))};
}

/// Copies `count` elements from `source` to `lanes`, one at a time.
static void load_lanes(struct translator *t, rvalue source, rvalue lanes, struct ir_type type,
                       rvalue count) {
    struct translation loop = {0};
    struct ir_type element = get_element_type(type);
    open_loop(t, &loop, make_index_constant(t, 0), count);
    gcc_jit_block_add_assignment(
        t->block, NULL, make_array_access(t, lanes, loop.value),
        load_unmasked(t, advance_pointer(t, source, loop.value, get_type_bytes(element)), element));
    close_block(t, &loop, make_index_constant(t, 1));
}

/// Copies one value of `type`, at the element offset `index`, from `source` to `destination`.
static void copy_vector(struct translator *t, rvalue destination, rvalue source,
                        struct ir_type type, rvalue index) {
    int size = dtype_get_size(type.dtype);
    store_unmasked(t, advance_pointer(t, destination, index, size), type,
                   load_unmasked(t, advance_pointer(t, source, index, size), type));
}

/// Copies `count` < 2 * type.lanes elements from `source` to `destination`, as two overlapping
/// vectors of the largest power of two that fits.
static void store_lanes(struct translator *t, rvalue destination, rvalue source,
                        struct ir_type type, rvalue count) {
    struct translation branch = {0};
    open_branch(t, &branch, make_less(t, make_index_constant(t, type.lanes - 1), count));
    copy_vector(t, destination, source, type, make_index_constant(t, 0));
    if (type.lanes > 1) {
        copy_vector(
            t, destination, source, type,
            make_binary(t, GCC_JIT_BINARY_OP_MINUS, count, make_index_constant(t, type.lanes)));
        open_else(t, &branch);
        type.lanes /= 2;
        store_lanes(t, destination, source, type, count);
    }
    close_block(t, &branch, 0);
}

struct asm_input get_widening_operand(struct translator *t, const struct ir_instruction *in) {
    enum { MIN_REGISTER_BYTES = 16, MAX_DISTANCE = 64 };
    struct asm_input operand = {OPERAND_VECTOR, get_operand(t, in, 0)};
    const struct ir_instruction *load = &t->code[in->operands[0]];
    // An instruction with a shorter result would read more than the operand.
    int result_bytes = get_type_bytes(in->type);
    if (load->op != IR_LOAD || load->operands[2] || result_bytes < MIN_REGISTER_BYTES ||
        result_bytes <= get_type_bytes(load->type) || in - load > MAX_DISTANCE)
        return operand;
    for (const struct ir_instruction *between = load; between < in; between++)
        if (between->op != IR_LOAD && ir_get_purity(between->op) == IR_EFFECT)
            return operand;
    lvalue memory = dereference_unaligned(t, compute_address(t, load, load->type), load->type);
    return (struct asm_input){OPERAND_MEMORY, as_rvalue(memory)};
}

rvalue translate_load(struct translator *t, const struct ir_instruction *in) {
    rvalue source = compute_address(t, in, in->type), count = get_operand(t, in, 2);
    if (!in->operands[2])
        return load_unmasked(t, source, in->type);

    char text[TEMPLATE_CAPACITY];
    lvalue result = create_local(t, get_gcc_type(t, in->type));
    if (has_template(t, text, IR_LOAD, in->type, in->type)) {
        struct asm_input memory = {OPERAND_MEMORY,
                                   as_rvalue(dereference_unaligned(t, source, in->type))};
        emit_asm(t, text, (struct asm_output){OPERAND_VECTOR, result},
                 (struct asm_input[]){memory, make_lane_mask(t, in->type, count)}, 2);
        return as_rvalue(result);
    }
    struct translation branch = {0};
    open_branch(t, &branch, make_less(t, count, make_index_constant(t, in->type.lanes)));
    lvalue partial = copy_to_local(t, make_constant(t, in->type, (scalar){0}));
    load_lanes(t, source, get_lane_pointer(t, partial, in->type), in->type, count);
    gcc_jit_block_add_assignment(t->block, NULL, result, as_rvalue(partial));
    open_else(t, &branch);
    gcc_jit_block_add_assignment(t->block, NULL, result, load_unmasked(t, source, in->type));
    close_block(t, &branch, 0);
    return as_rvalue(result);
}

void translate_store(struct translator *t, const struct ir_instruction *in) {
    struct ir_type type = get_operand_type(t, in, 3);
    rvalue destination = compute_address(t, in, type), count = get_operand(t, in, 2),
           value = get_operand(t, in, 3);
    char text[TEMPLATE_CAPACITY];
    if (!in->operands[2]) {
        store_unmasked(t, destination, type, value);
    } else if (has_template(t, text, IR_STORE, type, type)) {
        struct asm_input inputs[] = {make_lane_mask(t, type, count), {OPERAND_VECTOR, value}};
        emit_asm(t, text,
                 (struct asm_output){OPERAND_MEMORY, dereference_unaligned(t, destination, type),
                                     .is_read = true},
                 inputs, 2);
    } else {
        struct translation branch = {0};
        open_branch(t, &branch, make_less(t, count, make_index_constant(t, type.lanes)));
        struct ir_type half = {type.dtype, (type.lanes + 1) / 2};
        rvalue source =
            make_cast(t, copy_to_lanes(t, value, type), gcc_jit_rvalue_get_type(destination));
        store_lanes(t, destination, source, half, count);
        open_else(t, &branch);
        store_unmasked(t, destination, type, value);
        close_block(t, &branch, 0);
    }
}

void translate_prefetch(struct translator *t, const struct ir_instruction *in) {
    enum { PREFETCH_READ = 0, LOCALITY_L2 = 2 };
    gcc_jit_type *integer = gcc_jit_context_get_type(t->context, GCC_JIT_TYPE_INT);
    gcc_jit_type *pointer = gcc_jit_type_get_pointer(
        gcc_jit_type_get_const(gcc_jit_context_get_type(t->context, GCC_JIT_TYPE_VOID)));
    rvalue arguments[] = {make_cast(t, compute_address(t, in, in->type), pointer),
                          gcc_jit_context_new_rvalue_from_int(t->context, integer, PREFETCH_READ),
                          gcc_jit_context_new_rvalue_from_int(t->context, integer, LOCALITY_L2)};
    gcc_jit_function *prefetch =
        gcc_jit_context_get_builtin_function(t->context, "__builtin_prefetch");
    gcc_jit_block_add_eval(t->block, NULL,
                           gcc_jit_context_new_call(t->context, NULL, prefetch, 3, arguments));
}

void translate_tile(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    if (!find_tile_template(text, t->isa, in->op, in->immediate))
        fail_unsupported(t, in);
    gcc_jit_extended_asm *statement = gcc_jit_block_add_extended_asm(t->block, NULL, text);
    for (int i = 0; i < IR_MAX_OPERANDS && in->operands[i]; i++)
        gcc_jit_extended_asm_add_input_operand(statement, NULL, "r", get_operand(t, in, i));
    // GCC does not model the tile registers, so these statements are volatile and clobber memory.
    gcc_jit_extended_asm_set_volatile_flag(statement, 1);
    gcc_jit_extended_asm_add_clobber(statement, "memory");
}
