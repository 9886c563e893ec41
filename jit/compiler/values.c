// Helpers over libgccjit's types, values, blocks and inline assembly.
#include "base/text.h"
#include "jit/compiler/translator.h"

static const enum gcc_jit_types element_types[DTYPE_COUNT] = {
    [KILN_I8] = GCC_JIT_TYPE_SIGNED_CHAR, [KILN_U8] = GCC_JIT_TYPE_UNSIGNED_CHAR,
    [KILN_I16] = GCC_JIT_TYPE_SHORT,      [KILN_I32] = GCC_JIT_TYPE_INT,
    [KILN_I64] = GCC_JIT_TYPE_LONG,       [KILN_F32] = GCC_JIT_TYPE_FLOAT,
    [KILN_F64] = GCC_JIT_TYPE_DOUBLE,
};

gcc_jit_type *get_gcc_type(struct translator *t, struct ir_type type) {
    gcc_jit_type **cached = &t->types[type.dtype][type.lanes];
    if (*cached)
        return *cached;
    if (type.lanes == 0)
        return *cached = gcc_jit_type_get_pointer(get_gcc_type(t, (struct ir_type){KILN_U8, 1}));
    gcc_jit_type *element = gcc_jit_context_get_type(t->context, element_types[type.dtype]);
    return *cached = type.lanes == 1 ? element : gcc_jit_type_get_vector(element, type.lanes);
}

struct ir_type get_operand_type(const struct translator *t, const struct ir_instruction *in,
                                int i) {
    return t->code[in->operands[i]].type;
}

rvalue get_operand(const struct translator *t, const struct ir_instruction *in, int i) {
    return t->translations[in->operands[i]].value;
}

int get_type_bytes(struct ir_type type) {
    return dtype_get_size(type.dtype) * type.lanes;
}

struct ir_type get_element_type(struct ir_type type) {
    return (struct ir_type){type.dtype, 1};
}

rvalue make_constant(struct translator *t, struct ir_type type, scalar value) {
    gcc_jit_type *element = get_gcc_type(t, get_element_type(type));
    return make_splat(
        t, type,
        dtype_is_floating(type.dtype)
            ? gcc_jit_context_new_rvalue_from_double(t->context, element, value.floating)
            : gcc_jit_context_new_rvalue_from_long(t->context, element, value.integer));
}

rvalue make_index_constant(struct translator *t, int64_t value) {
    return make_constant(t, IR_INDEX, (scalar){.integer = value});
}

rvalue make_lane_indices(struct translator *t, struct ir_type type) {
    rvalue lanes[IR_MAX_LANES];
    for (int lane = 0; lane < type.lanes; lane++)
        lanes[lane] = make_constant(t, get_element_type(type), (scalar){.integer = lane});
    return make_vector(t, type, lanes);
}

rvalue make_binary(struct translator *t, enum gcc_jit_binary_op op, rvalue a, rvalue b) {
    return gcc_jit_context_new_binary_op(t->context, NULL, op, gcc_jit_rvalue_get_type(a), a, b);
}

rvalue make_less(struct translator *t, rvalue a, rvalue b) {
    return gcc_jit_context_new_comparison(t->context, NULL, GCC_JIT_COMPARISON_LT, a, b);
}

rvalue make_cast(struct translator *t, rvalue value, gcc_jit_type *type) {
    return gcc_jit_context_new_cast(t->context, NULL, value, type);
}

rvalue make_bitcast(struct translator *t, rvalue value, gcc_jit_type *type) {
    if (gcc_jit_rvalue_get_type(value) == type)
        return value;
    return gcc_jit_context_new_bitcast(t->context, NULL, value, type);
}

lvalue create_local(struct translator *t, gcc_jit_type *type) {
    return gcc_jit_function_new_local(t->function, NULL, type, "v");
}

lvalue copy_to_local(struct translator *t, rvalue value) {
    lvalue local = create_local(t, gcc_jit_rvalue_get_type(value));
    gcc_jit_block_add_assignment(t->block, NULL, local, value);
    return local;
}

// ---- Lanes

rvalue get_lane_pointer(struct translator *t, lvalue vector, struct ir_type type) {
    gcc_jit_type *pointer = gcc_jit_type_get_pointer(get_gcc_type(t, get_element_type(type)));
    return make_cast(t, gcc_jit_lvalue_get_address(vector, NULL), pointer);
}

rvalue copy_to_lanes(struct translator *t, rvalue vector, struct ir_type type) {
    return get_lane_pointer(t, copy_to_local(t, vector), type);
}

lvalue make_array_access(struct translator *t, rvalue array, rvalue index) {
    return gcc_jit_context_new_array_access(t->context, NULL, array, index);
}

rvalue get_lane(struct translator *t, rvalue lanes, int lane) {
    return as_rvalue(make_array_access(t, lanes, make_index_constant(t, lane)));
}

rvalue make_vector(struct translator *t, struct ir_type type, rvalue *lanes) {
    if (type.lanes == 1)
        return lanes[0];
    return gcc_jit_context_new_rvalue_from_vector(t->context, NULL, get_gcc_type(t, type),
                                                  type.lanes, lanes);
}

rvalue make_splat(struct translator *t, struct ir_type type, rvalue element) {
    rvalue lanes[IR_MAX_LANES] = {element};
    for (int lane = 1; lane < type.lanes; lane++)
        lanes[lane] = element;
    return make_vector(t, type, lanes);
}

// ---- Blocks

static gcc_jit_block *create_block(struct translator *t) {
    return gcc_jit_function_new_block(t->function, NULL);
}

void open_branch(struct translator *t, struct translation *block, rvalue condition) {
    gcc_jit_block *body = create_block(t);
    block->exit = create_block(t);
    gcc_jit_block_end_with_conditional(t->block, NULL, condition, body, block->exit);
    t->block = body;
}

void open_loop(struct translator *t, struct translation *block, rvalue begin, rvalue end) {
    block->variable = copy_to_local(t, begin);
    block->value = as_rvalue(block->variable);
    block->head = create_block(t);
    gcc_jit_block_end_with_jump(t->block, NULL, block->head);
    t->block = block->head;
    open_branch(t, block, make_less(t, block->value, end));
}

void open_else(struct translator *t, struct translation *block) {
    gcc_jit_block *join = create_block(t);
    gcc_jit_block_end_with_jump(t->block, NULL, join);
    t->block = block->exit;
    block->exit = join;
}

void close_block(struct translator *t, const struct translation *block, rvalue step) {
    if (block->head)
        gcc_jit_block_add_assignment_op(t->block, NULL, block->variable, GCC_JIT_BINARY_OP_PLUS,
                                        step);
    gcc_jit_block_end_with_jump(t->block, NULL, block->head ? block->head : block->exit);
    t->block = block->exit;
}

// ---- Assembler

bool has_template(const struct translator *t, char *text, int op, struct ir_type from,
                  struct ir_type to) {
    return to.lanes > 1 && get_type_bytes(from) <= t->vector_bytes &&
           get_type_bytes(to) <= t->vector_bytes &&
           find_template(text, t->isa, op, from.dtype, to.dtype);
}

static const char *get_constraint(const struct translator *t, enum operand_kind kind) {
    if (kind == OPERAND_VECTOR_OR_MEMORY)
        return scratch_format("%sm", t->isa_description->vector_constraint);
    const char *constraints[] = {[OPERAND_VECTOR] = t->isa_description->vector_constraint,
                                 [OPERAND_PREDICATE] = t->isa_description->predicate_constraint,
                                 [OPERAND_GENERAL] = "r",
                                 [OPERAND_MEMORY] = "m",
                                 [OPERAND_IMMEDIATE] = "n"};
    return constraints[kind];
}

void emit_asm(struct translator *t, const char *text, struct asm_output output,
              const struct asm_input *inputs, int count) {
    gcc_jit_extended_asm *statement = gcc_jit_block_add_extended_asm(t->block, NULL, text);
    const char *constraint =
        scratch_format("%c%s%s", output.is_read ? '+' : '=', output.is_written_early ? "&" : "",
                       get_constraint(t, output.kind));
    gcc_jit_extended_asm_add_output_operand(statement, NULL, constraint, output.destination);
    for (int i = 0; i < count; i++)
        gcc_jit_extended_asm_add_input_operand(statement, NULL, get_constraint(t, inputs[i].kind),
                                               inputs[i].value);
}

rvalue emit_template(struct translator *t, const char *text, gcc_jit_type *type,
                     enum operand_kind kind, const struct asm_input *inputs, int count) {
    lvalue result = create_local(t, type);
    emit_asm(t, text, (struct asm_output){kind, result}, inputs, count);
    return as_rvalue(result);
}

void fail_unsupported(const struct translator *t, const struct ir_instruction *in) {
#define X(op, name, purity) name,
    static const char *const op_names[] = {IR_OPS(X)};
#undef X
    const char *result = in->type.lanes
                             ? scratch_format(" with result type %sx%d",
                                              kiln_dtype_name(in->type.dtype), in->type.lanes)
                             : "";
    fail(KILN_COMPILER, "target %s has no instruction for IR op %s%s",
         target_get_for_isa(t->isa)->name, op_names[in->op], result);
}
