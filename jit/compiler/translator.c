// The kernel's signature and control flow.
#include "jit/compiler/translator.h"

#include "base/integer.h"

enum parameter { ARGUMENTS, TASK_BEGIN, TASK_END, SCRATCH, PARAMETER_COUNT };

static const struct ir_type status_type = {KILN_I32, 1};

static void declare_kernel(struct translator *t) {
    gcc_jit_type *pointer = get_gcc_type(t, IR_POINTER), *index = get_gcc_type(t, IR_INDEX);
    gcc_jit_param *parameters[PARAMETER_COUNT] = {
        gcc_jit_context_new_param(t->context, NULL, pointer, "arguments"),
        gcc_jit_context_new_param(t->context, NULL, index, "begin"),
        gcc_jit_context_new_param(t->context, NULL, index, "end"),
        gcc_jit_context_new_param(t->context, NULL, pointer, "scratch"),
    };
    t->function = gcc_jit_context_new_function(t->context, NULL, GCC_JIT_FUNCTION_EXPORTED,
                                               get_gcc_type(t, status_type), KERNEL_SYMBOL,
                                               PARAMETER_COUNT, parameters, 0);
    t->block = gcc_jit_function_new_block(t->function, NULL);
}

static rvalue get_parameter(const struct translator *t, enum parameter index) {
    return gcc_jit_param_as_rvalue(gcc_jit_function_get_param(t->function, index));
}

/// Returns element `index` of an array of 64-bit values, as a value of `type`.
static lvalue get_array_entry(struct translator *t, rvalue array, struct ir_type type,
                              int64_t index) {
    rvalue typed_array = make_cast(t, array, gcc_jit_type_get_pointer(get_gcc_type(t, type)));
    return make_array_access(t, typed_array, make_index_constant(t, index));
}

static rvalue load_entry(struct translator *t, enum parameter array,
                         const struct ir_instruction *in) {
    return as_rvalue(get_array_entry(t, get_parameter(t, array), in->type, in->immediate));
}

static rvalue load_literal(struct translator *t, const struct ir_instruction *in) {
    rvalue entry = advance_pointer(t, get_parameter(t, ARGUMENTS),
                                   make_index_constant(t, in->immediate), sizeof(int64_t));
    rvalue element = as_rvalue(get_array_entry(t, entry, get_element_type(in->type), 0));
    return make_splat(t, in->type, as_rvalue(copy_to_local(t, element)));
}

static rvalue translate_fixed_value(struct translator *t, const struct ir_instruction *in) {
    switch (in->op) {
    case IR_CONSTANT: return make_constant(t, in->type, (scalar){.integer = in->immediate});
    case IR_LANE_INDICES: return make_lane_indices(t, in->type);
    case IR_SCRATCH: return get_parameter(t, SCRATCH);
    case IR_TASK_BEGIN: return get_parameter(t, TASK_BEGIN);
    case IR_TASK_END: return get_parameter(t, TASK_END);
    case IR_LITERAL: return load_literal(t, in);
    case IR_PARAMETER: return load_entry(t, SCRATCH, in);
    default: return load_entry(t, ARGUMENTS, in);
    }
}

static rvalue make_status(struct translator *t, int64_t status) {
    return make_constant(t, status_type, (scalar){.integer = status});
}

static void emit_return_unless_zero(struct translator *t, rvalue condition, rvalue status) {
    struct translation branch = {0};
    rvalue zero = gcc_jit_context_zero(t->context, gcc_jit_rvalue_get_type(condition));
    open_branch(
        t, &branch,
        gcc_jit_context_new_comparison(t->context, NULL, GCC_JIT_COMPARISON_NE, condition, zero));
    gcc_jit_block_end_with_return(t->block, NULL, status);
    t->block = branch.exit;
}

// ---- Calls of microkernels

/// Returns a local array that holds any call's parameters, or NULL if the code makes no call.
static rvalue create_parameter_array(struct translator *t, int count) {
    int64_t capacity = 0;
    for (const struct ir_instruction *in = t->code; in < t->code + count; in++)
        if (in->op == IR_PASS || in->op == IR_INVOKE)
            capacity = max_i64(capacity, in->op == IR_PASS ? in->immediate + 1 : 1);
    if (!capacity)
        return NULL;
    lvalue array = create_local(t, gcc_jit_context_new_array_type(
                                       t->context, NULL, get_gcc_type(t, IR_INDEX), (int)capacity));
    return make_cast(t, gcc_jit_lvalue_get_address(array, NULL), get_gcc_type(t, IR_POINTER));
}

static void translate_pass(struct translator *t, const struct ir_instruction *in) {
    lvalue entry =
        get_array_entry(t, t->parameter_array, get_operand_type(t, in, 0), in->immediate);
    gcc_jit_block_add_assignment(t->block, NULL, entry, get_operand(t, in, 0));
}

static void translate_invoke(struct translator *t, const struct ir_instruction *in) {
    gcc_jit_type *pointer = get_gcc_type(t, IR_POINTER), *index = get_gcc_type(t, IR_INDEX);
    gcc_jit_type *function_type = gcc_jit_context_new_function_ptr_type(
        t->context, NULL, get_gcc_type(t, status_type), PARAMETER_COUNT,
        (gcc_jit_type *[]){pointer, index, index, pointer}, 0);
    rvalue function = make_cast(t, load_entry(t, ARGUMENTS, in), function_type);
    rvalue zero = make_index_constant(t, 0);
    lvalue offset = get_array_entry(t, get_parameter(t, ARGUMENTS), IR_INDEX, in->immediate + 1);
    rvalue arguments =
        advance_pointer(t, get_parameter(t, ARGUMENTS), as_rvalue(offset), sizeof(int64_t));
    rvalue call =
        gcc_jit_context_new_call_through_ptr(t->context, NULL, function, PARAMETER_COUNT,
                                             (rvalue[]){arguments, zero, zero, t->parameter_array});
    rvalue status = as_rvalue(copy_to_local(t, call));
    emit_return_unless_zero(t, status, status);
}

// ---- Instructions

static rvalue translate_barrier(struct translator *t, const struct ir_instruction *in) {
    lvalue pointer = copy_to_local(t, get_operand(t, in, 0));
    emit_asm(t, "", (struct asm_output){OPERAND_GENERAL, pointer, .is_read = true}, NULL, 0);
    return as_rvalue(pointer);
}

static rvalue get_loop_step(struct translator *t, const struct ir_instruction *loop) {
    return loop->operands[2] ? get_operand(t, loop, 2) : make_index_constant(t, loop->immediate);
}

/// Translates an instruction that opens, continues or ends a block. Returns the innermost open
/// block.
static ir_value translate_block(struct translator *t, ir_value value, ir_value open_block) {
    const struct ir_instruction *in = &t->code[value];
    if (in->op == IR_ELSE) {
        open_else(t, &t->translations[open_block]);
        return open_block;
    }
    if (in->op == IR_END) {
        close_block(t, &t->translations[open_block], get_loop_step(t, &t->code[open_block]));
        return t->translations[open_block].parent_block;
    }
    t->translations[value].parent_block = open_block;
    if (in->op == IR_LOOP)
        open_loop(t, &t->translations[value], get_operand(t, in, 0), get_operand(t, in, 1));
    else
        open_branch(t, &t->translations[value],
                    make_less(t, get_operand(t, in, 0), get_operand(t, in, 1)));
    return value;
}

/// Translates any other instruction. Returns its value, if it has one.
static rvalue translate_statement(struct translator *t, ir_value value) {
    const struct ir_instruction *in = &t->code[value];
    lvalue variable = t->translations[in->operands[0]].variable;
    switch (in->op) {
    case IR_ADVANCE:
        return advance_pointer(t, get_operand(t, in, 0), get_operand(t, in, 1), in->immediate);
    case IR_BARRIER: return translate_barrier(t, in);
    case IR_LOAD: return translate_load(t, in);
    case IR_GET: return as_rvalue(variable);
    case IR_STORE: translate_store(t, in); break;
    case IR_PREFETCH: translate_prefetch(t, in); break;
    case IR_VARIABLE:
        t->translations[value].variable = copy_to_local(t, get_operand(t, in, 0));
        break;
    case IR_SET:
        gcc_jit_block_add_assignment(t->block, NULL, variable, get_operand(t, in, 1));
        break;
    case IR_PASS: translate_pass(t, in); break;
    case IR_INVOKE: translate_invoke(t, in); break;
    case IR_FAIL:
        emit_return_unless_zero(t, get_operand(t, in, 0), make_status(t, in->immediate));
        break;
    default: return translate_arithmetic(t, value);
    }
    return NULL;
}

static void define_value(struct translator *t, ir_value value, rvalue result) {
    if (result)
        t->translations[value].value = as_rvalue(copy_to_local(t, result));
}

/// Code that makes calls reads an argument at each use, since a local would only be spilled.
static void define_invariant(struct translator *t, ir_value value) {
    rvalue result = translate_fixed_value(t, &t->code[value]);
    if (t->parameter_array)
        t->translations[value].value = result;
    else
        define_value(t, value, result);
}

void translate_kernel(gcc_jit_context *context, const struct ir_instruction *code, int count,
                      struct translation *translations) {
    enum isa isa = code[0].immediate;
    struct translator t = {.context = context,
                           .isa = isa,
                           .isa_description = get_isa_description(isa),
                           .vector_bytes = target_get_for_isa(isa)->vector_bytes,
                           .code = code,
                           .translations = translations};
    declare_kernel(&t);
    t.parameter_array = create_parameter_array(&t, count);
    for (ir_value value = 1; value < count; value++)
        if (ir_get_purity(code[value].op) == IR_KERNEL_INVARIANT)
            define_invariant(&t, value);
    ir_value open_block = 0;
    for (ir_value value = 1; value < count; value++) {
        enum ir_op op = code[value].op;
        if (op >= IR_LOOP && op <= IR_END)
            open_block = translate_block(&t, value, open_block);
        else if (op >= IR_TILES_BEGIN && op <= IR_TILE_DOT)
            translate_tile(&t, &code[value]);
        else if (ir_get_purity(op) != IR_KERNEL_INVARIANT)
            define_value(&t, value, translate_statement(&t, value));
    }
    gcc_jit_block_end_with_return(t.block, NULL, make_status(&t, KERNEL_OK));
}
