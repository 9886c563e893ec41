// Instructions that compute a value: by a template, by a generic vector operation, or per lane.
#include "jit/compiler/translator.h"

static rvalue make_complement(struct translator *t, rvalue value) {
    return gcc_jit_context_new_unary_op(t->context, NULL, GCC_JIT_UNARY_OP_BITWISE_NEGATE,
                                        gcc_jit_rvalue_get_type(value), value);
}

// ---- The per-lane form

static rvalue compare_elements(struct translator *t, enum ir_op op, struct ir_type mask, rvalue a,
                               rvalue b) {
    static const enum gcc_jit_comparison comparisons[IR_OP_COUNT] = {
        [IR_LESS] = GCC_JIT_COMPARISON_LT,
        [IR_LESS_EQUAL] = GCC_JIT_COMPARISON_LE,
        [IR_EQUAL] = GCC_JIT_COMPARISON_EQ,
        [IR_NOT_EQUAL] = GCC_JIT_COMPARISON_NE,
    };
    gcc_jit_type *type = get_gcc_type(t, get_element_type(mask));
    rvalue is_true = gcc_jit_context_new_comparison(t->context, NULL, comparisons[op], a, b);
    return gcc_jit_context_new_unary_op(t->context, NULL, GCC_JIT_UNARY_OP_MINUS, type,
                                        make_cast(t, is_true, type));
}

static rvalue translate_element_op(struct translator *t, enum ir_op op, struct ir_type to, rvalue a,
                                   rvalue b) {
    // GCC 12 crashes when it vectorises a direct conversion of two f64 lanes to i32.
    if (op == IR_CONVERT && to.dtype == KILN_I32 &&
        gcc_jit_rvalue_get_type(a) == get_gcc_type(t, (struct ir_type){KILN_F64, 1}))
        a = make_cast(t, a, get_gcc_type(t, (struct ir_type){KILN_I64, 1}));
    if (op == IR_CONVERT)
        return make_cast(t, a, get_gcc_type(t, get_element_type(to)));
    if (op != IR_SQRT)
        return compare_elements(t, op, to, a, b);
    const char *name = to.dtype == KILN_F32 ? "__builtin_sqrtf" : "__builtin_sqrt";
    return gcc_jit_context_new_call(t->context, NULL,
                                    gcc_jit_context_get_builtin_function(t->context, name), 1, &a);
}

/// A comparison, a conversion or a square root. `b` is NULL for the last two.
static rvalue translate_per_lane(struct translator *t, enum ir_op op, struct ir_type from,
                                 struct ir_type to, rvalue a, rvalue b) {
    if (to.lanes == 1)
        return translate_element_op(t, op, to, a, b);
    rvalue first = copy_to_lanes(t, a, from), second = b ? copy_to_lanes(t, b, from) : NULL;
    rvalue lanes[IR_MAX_LANES];
    for (int lane = 0; lane < to.lanes; lane++)
        lanes[lane] = translate_element_op(t, op, to, get_lane(t, first, lane),
                                           b ? get_lane(t, second, lane) : NULL);
    return make_vector(t, to, lanes);
}

/// Returns the result of the template for the unary `op`, or NULL if there is none.
static rvalue try_unary_template(struct translator *t, enum ir_op op, struct ir_type from,
                                 struct ir_type to, struct asm_input operand) {
    char text[TEMPLATE_CAPACITY];
    if (!has_template(t, text, op, from, to))
        return NULL;
    lvalue result = create_local(t, get_gcc_type(t, to));
    emit_asm(t, text,
             (struct asm_output){OPERAND_VECTOR, result, .is_written_early = op == IR_SATURATE},
             &operand, 1);
    return as_rvalue(result);
}

static rvalue translate_unary(struct translator *t, enum ir_op op, struct ir_type from,
                              struct ir_type to, rvalue a) {
    rvalue result = try_unary_template(t, op, from, to, (struct asm_input){OPERAND_VECTOR, a});
    return result ? result : translate_per_lane(t, op, from, to, a, NULL);
}

// ---- Comparing and selecting

static struct translation translate_comparison(struct translator *t, enum ir_op op,
                                               struct ir_type type, rvalue a, rvalue b) {
    char text[TEMPLATE_CAPACITY];
    struct ir_type mask = ir_get_integer_type(type);
    struct asm_input inputs[] = {{OPERAND_VECTOR, a}, {OPERAND_VECTOR, b}};
    if (!has_template(t, text, op, type, mask)) {
        // Integers have no NaN, so != and <= are the complements of == and of swapped <.
        if (dtype_is_floating(type.dtype) || op == IR_LESS || op == IR_EQUAL)
            return (struct translation){translate_per_lane(t, op, type, mask, a, b)};
        enum ir_op opposite = op == IR_NOT_EQUAL ? IR_EQUAL : IR_LESS;
        return (struct translation){
            make_complement(t, translate_comparison(t, opposite, type, b, a).value)};
    }
    if (!t->isa_description->predicate_constraint)
        return (struct translation){
            emit_template(t, text, get_gcc_type(t, mask), OPERAND_VECTOR, inputs, 2)};
    rvalue predicate = emit_template(t, text, get_gcc_type(t, (struct ir_type){KILN_I64, 1}),
                                     OPERAND_PREDICATE, inputs, 2);
    has_template(t, text, OP_PREDICATE_TO_MASK, mask, mask);
    rvalue value = emit_template(t, text, get_gcc_type(t, mask), OPERAND_VECTOR,
                                 &(struct asm_input){OPERAND_PREDICATE, predicate}, 1);
    return (struct translation){value, .predicate = predicate};
}

static rvalue translate_select(struct translator *t, struct ir_type type,
                               const struct translation *condition, rvalue a, rvalue b) {
    char text[TEMPLATE_CAPACITY];
    struct asm_input inputs[] = {
        {OPERAND_VECTOR, condition->value}, {OPERAND_VECTOR, a}, {OPERAND_VECTOR, b}};
    if (condition->predicate)
        inputs[0] = (struct asm_input){OPERAND_PREDICATE, condition->predicate};
    if (has_template(t, text, condition->predicate ? OP_SELECT_BY_PREDICATE : IR_SELECT, type,
                     type))
        return emit_template(t, text, get_gcc_type(t, type), OPERAND_VECTOR, inputs, 3);
    gcc_jit_type *bits = get_gcc_type(t, ir_get_integer_type(type));
    rvalue mask = condition->value;
    rvalue from_a = make_binary(t, GCC_JIT_BINARY_OP_BITWISE_AND, mask, make_bitcast(t, a, bits));
    rvalue from_b = make_binary(t, GCC_JIT_BINARY_OP_BITWISE_AND, make_complement(t, mask),
                                make_bitcast(t, b, bits));
    return make_bitcast(t, make_binary(t, GCC_JIT_BINARY_OP_BITWISE_OR, from_a, from_b),
                        get_gcc_type(t, type));
}

static rvalue translate_min_max(struct translator *t, const struct ir_instruction *in, rvalue a,
                                rvalue b) {
    rvalue low = in->op == IR_MIN ? a : b, high = in->op == IR_MIN ? b : a;
    if (in->type.lanes > 1) {
        struct translation selects_a = translate_comparison(t, IR_LESS, in->type, low, high);
        return translate_select(t, in->type, &selects_a, a, b);
    }
    // GCC recognises this branch as a minimum or a maximum.
    struct translation branch = {0};
    lvalue result = copy_to_local(t, b);
    open_branch(t, &branch, make_less(t, low, high));
    gcc_jit_block_add_assignment(t->block, NULL, result, a);
    close_block(t, &branch, 0);
    return as_rvalue(result);
}

// ---- Other ops

static bool is_constant_operand(const struct translator *t, const struct ir_instruction *in,
                                int i) {
    return t->code[in->operands[i]].op == IR_CONSTANT;
}

/// Emits `text`, which overwrites operand `overwritten` of `in`, the first or the last, and reads
/// the other two in order. A constant that comes last needs no register.
static rvalue accumulate_by_template(struct translator *t, const struct ir_instruction *in,
                                     const char *text, int overwritten) {
    int first = overwritten == 0;
    struct asm_input inputs[] = {{OPERAND_VECTOR, get_operand(t, in, first)},
                                 {in->op == IR_FMA && is_constant_operand(t, in, first + 1)
                                      ? OPERAND_VECTOR_OR_MEMORY
                                      : OPERAND_VECTOR,
                                  get_operand(t, in, first + 1)}};
    lvalue sum = copy_to_local(t, get_operand(t, in, overwritten));
    emit_asm(t, text, (struct asm_output){OPERAND_VECTOR, sum, .is_read = true}, inputs, 2);
    return as_rvalue(sum);
}

/// A constant addend, as in a polynomial, would have to be copied to be overwritten.
static rvalue translate_fma(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    if (is_constant_operand(t, in, 2) &&
        has_template(t, text, OP_FMA_INTO_FACTOR, in->type, in->type))
        return accumulate_by_template(t, in, text, 0);
    if (has_template(t, text, in->op, in->type, in->type))
        return accumulate_by_template(t, in, text, 2);
    rvalue product =
        make_binary(t, GCC_JIT_BINARY_OP_MULT, get_operand(t, in, 0), get_operand(t, in, 1));
    return make_binary(t, GCC_JIT_BINARY_OP_PLUS, product, get_operand(t, in, 2));
}

static rvalue translate_dot(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    struct ir_type from = {in->immediate, get_operand_type(t, in, 0).lanes};
    if (!has_template(t, text, in->operands[2] ? IR_DOT : OP_PAIR_PRODUCTS, from, in->type))
        fail_unsupported(t, in);
    if (in->operands[2])
        return accumulate_by_template(t, in, text, 2);
    struct asm_input inputs[] = {{OPERAND_VECTOR, get_operand(t, in, 0)},
                                 {OPERAND_VECTOR, get_operand(t, in, 1)}};
    return emit_template(t, text, get_gcc_type(t, in->type), OPERAND_VECTOR, inputs, 2);
}

static rvalue translate_conversion(struct translator *t, const struct ir_instruction *in) {
    struct ir_type from = get_operand_type(t, in, 0);
    rvalue a = get_operand(t, in, 0);
    rvalue result = try_unary_template(t, in->op, from, in->type, get_widening_operand(t, in));
    if (result)
        return result;
    if (in->op == IR_CONVERT)
        return translate_per_lane(t, in->op, from, in->type, a, NULL);
    if (in->op != IR_SATURATE)
        fail_unsupported(t, in);
    rvalue highest = make_constant(t, from, scalar_get_highest(in->type.dtype));
    a = translate_min_max(t, &(struct ir_instruction){IR_MIN, from}, a, highest);
    return translate_unary(t, IR_CONVERT, from, in->type, a);
}

/// The generic form takes the vector as 64-bit words.
static rvalue translate_any(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    struct ir_type from = get_operand_type(t, in, 0);
    gcc_jit_type *index_type = get_gcc_type(t, IR_INDEX);
    rvalue bits = get_operand(t, in, 0);
    if (get_type_bytes(from) == t->vector_bytes && has_template(t, text, IR_ANY, from, from))
        return emit_template(t, text, index_type, OPERAND_GENERAL,
                             &(struct asm_input){OPERAND_VECTOR, bits}, 1);
    int word_size = get_type_bytes(from) < 8 ? get_type_bytes(from) : 8;
    struct ir_type words = {get_signed_dtype(word_size), get_type_bytes(from) / word_size};
    rvalue lanes = copy_to_lanes(t, make_bitcast(t, bits, get_gcc_type(t, words)), words);
    rvalue any = get_lane(t, lanes, 0);
    for (int lane = 1; lane < words.lanes; lane++)
        any = make_binary(t, GCC_JIT_BINARY_OP_BITWISE_OR, any, get_lane(t, lanes, lane));
    rvalue zero = make_constant(t, get_element_type(words), (scalar){0});
    return make_cast(
        t, gcc_jit_context_new_comparison(t->context, NULL, GCC_JIT_COMPARISON_NE, any, zero),
        index_type);
}

/// These ops have no generic form.
static rvalue translate_bit_scan(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    struct ir_type from = get_operand_type(t, in, 0);
    if (!find_template(text, t->isa, in->op, from.dtype, from.dtype))
        fail_unsupported(t, in);
    struct asm_input input = {from.lanes > 1 ? OPERAND_VECTOR : OPERAND_GENERAL,
                              get_operand(t, in, 0)};
    return emit_template(t, text, get_gcc_type(t, IR_INDEX), OPERAND_GENERAL, &input, 1);
}

static rvalue translate_call(struct translator *t, const struct ir_instruction *in) {
    struct ir_type full_type = in->type;
    full_type.lanes = t->vector_bytes / dtype_get_size(full_type.dtype);
    int count = in->operands[1] ? 2 : 1;
    gcc_jit_type *types[] = {get_gcc_type(t, full_type), get_gcc_type(t, full_type)};
    rvalue arguments[2];
    for (int i = 0; i < count; i++)
        arguments[i] = permute_lanes(t, get_operand(t, in, i), in->type, full_type, 0);
    gcc_jit_type *pointer =
        gcc_jit_context_new_function_ptr_type(t->context, NULL, types[0], count, types, 0);
    rvalue result = gcc_jit_context_new_call_through_ptr(
        t->context, NULL, make_cast(t, get_operand(t, in, 2), pointer), count, arguments);
    return permute_lanes(t, as_rvalue(copy_to_local(t, result)), full_type, in->type, 0);
}

static rvalue translate_quotient(struct translator *t, rvalue a, rvalue b) {
    gcc_jit_type *type = gcc_jit_context_get_type(t->context, GCC_JIT_TYPE_UNSIGNED_LONG);
    return make_cast(
        t, make_binary(t, GCC_JIT_BINARY_OP_DIVIDE, make_cast(t, a, type), make_cast(t, b, type)),
        gcc_jit_rvalue_get_type(a));
}

/// An op on two operands, by its template or else by its generic form.
static rvalue translate_binary(struct translator *t, const struct ir_instruction *in, rvalue a,
                               rvalue b) {
    char text[TEMPLATE_CAPACITY];
    if (has_template(t, text, in->op, in->type, in->type))
        return emit_template(t, text, get_gcc_type(t, in->type), OPERAND_VECTOR,
                             (struct asm_input[]){{OPERAND_VECTOR, a}, {OPERAND_VECTOR, b}}, 2);
    switch (in->op) {
    case IR_ADD: return make_binary(t, GCC_JIT_BINARY_OP_PLUS, a, b);
    case IR_SUB: return make_binary(t, GCC_JIT_BINARY_OP_MINUS, a, b);
    case IR_MUL: return make_binary(t, GCC_JIT_BINARY_OP_MULT, a, b);
    case IR_DIV: return make_binary(t, GCC_JIT_BINARY_OP_DIVIDE, a, b);
    case IR_AND: return make_binary(t, GCC_JIT_BINARY_OP_BITWISE_AND, a, b);
    case IR_OR: return make_binary(t, GCC_JIT_BINARY_OP_BITWISE_OR, a, b);
    case IR_XOR: return make_binary(t, GCC_JIT_BINARY_OP_BITWISE_XOR, a, b);
    case IR_SHIFT_LEFT: return make_binary(t, GCC_JIT_BINARY_OP_LSHIFT, a, b);
    case IR_SHIFT_RIGHT: return make_binary(t, GCC_JIT_BINARY_OP_RSHIFT, a, b);
    case IR_MIN:
    case IR_MAX: return translate_min_max(t, in, a, b);
    default: fail_unsupported(t, in);
    }
}

static rvalue translate_round(struct translator *t, const struct ir_instruction *in) {
    char text[TEMPLATE_CAPACITY];
    if (!has_template(t, text, in->op, in->type, in->type))
        fail_unsupported(t, in);
    rvalue mode = make_index_constant(t, t->isa_description->encode_rounding(in->immediate));
    struct asm_input inputs[] = {{OPERAND_VECTOR, get_operand(t, in, 0)},
                                 {OPERAND_IMMEDIATE, mode}};
    return emit_template(t, text, get_gcc_type(t, in->type), OPERAND_VECTOR, inputs, 2);
}

rvalue translate_arithmetic(struct translator *t, ir_value value) {
    const struct ir_instruction *in = &t->code[value];
    struct ir_type from = get_operand_type(t, in, 0), to = in->type;
    rvalue a = get_operand(t, in, 0), b = get_operand(t, in, 1);
    switch (in->op) {
    case IR_LESS:
    case IR_LESS_EQUAL:
    case IR_EQUAL:
    case IR_NOT_EQUAL:
        t->translations[value] = translate_comparison(t, in->op, from, a, b);
        return t->translations[value].value;
    case IR_SELECT:
        return translate_select(t, to, &t->translations[in->operands[0]], b, get_operand(t, in, 2));
    case IR_CONVERT:
        if (get_type_bytes(from) == get_type_bytes(to) && dtype_is_in(from.dtype, INTEGER_TYPES) &&
            dtype_is_in(to.dtype, INTEGER_TYPES))
            return make_bitcast(t, a, get_gcc_type(t, to));
        return translate_conversion(t, in);
    case IR_SQRT: return translate_unary(t, in->op, from, to, a);
    case IR_ANY: return translate_any(t, in);
    case IR_SIGN_BITS:
    case IR_COUNT_BITS:
    case IR_FIND_BIT: return translate_bit_scan(t, in);
    case IR_SATURATE:
    case IR_FROM_F16: return translate_conversion(t, in);
    case IR_ROUND: return translate_round(t, in);
    case IR_DOT: return translate_dot(t, in);
    case IR_FMA: return translate_fma(t, in);
    case IR_QUOTIENT: return translate_quotient(t, a, b);
    case IR_CALL: return translate_call(t, in);
    case IR_BITCAST: return make_bitcast(t, a, get_gcc_type(t, to));
    case IR_SPLAT: return make_splat(t, to, a);
    case IR_EXTRACT: return get_lane(t, copy_to_lanes(t, a, from), (int)in->immediate);
    case IR_INSERT: return translate_insert(t, in);
    case IR_SWAP: return translate_swap(t, in);
    case IR_PERMUTE: return translate_permute(t, in);
    case IR_UNZIP: return translate_unzip(t, in);
    default: return translate_binary(t, in, a, b);
    }
}
