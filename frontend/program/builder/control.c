// Builder functions for blocks, assertions, arrays and sizes from data.
#include "kiln/control.h"

#include "frontend/program/builder/instruction_macros.h"
#include "frontend/program/program.h"
#include "hlir/control.h"
#include "hlir/symbolic_values.h"

#include <string.h>

// ---- Blocks

/// Appends a block's instruction, and replaces `values` with its results.
static void append_to_block(kiln_program *p, const char *op, const kiln_var *condition,
                            kiln_var *values, int count, const unsigned *varying) {
    REQUIRE(count >= 0 && (values || count == 0),
            "%s: values is not a valid list: the pointer is %s and count is %d", op,
            values ? "set" : "NULL", count);
    int first_value = condition != NULL;
    kiln_var *operands = NEW_ARRAY(get_scratch_arena(), kiln_var, (size_t)count + 1);
    kiln_dim *masks = NEW_ARRAY(get_scratch_arena(), kiln_dim, count);
    operands[0] = condition ? *condition : KILN_NO_VAR;
    for (int i = 0; i < count; i++) {
        operands[first_value + i] = values[i];
        masks[i] = varying ? varying[i] : 0;
    }
    kiln_attribute attribute = {"varying", KILN_ATTRIBUTE_INTS, {.ints = {masks, count}}};
    kiln_var result = kiln_append(
        p, &(kiln_instruction){op, operands, first_value + count, &attribute, varying != NULL});
    for (int i = 0; i < count; i++)
        values[i] = kiln_result(p, result, i);
}

static void try_append_to_block(kiln_program *p, const char *op, const kiln_var *condition,
                                kiln_var *values, int count, const unsigned *varying) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, p, return);
    append_to_block(p, op, condition, values, count, varying);
    error_scope_leave(&scope);
}

void kiln_if(kiln_program *p, kiln_var condition) {
    APPEND(OPERANDS(condition));
}

void kiln_else(kiln_program *p, const kiln_var *values, int count) {
    APPEND(.operands = values, .operand_count = count);
}

void kiln_end_if(kiln_program *p, kiln_var *values, int count) {
    try_append_to_block(p, "end_if", NULL, values, count, NULL);
}

void kiln_while(kiln_program *p, kiln_var condition, kiln_var *values, int count,
                const unsigned *varying) {
    try_append_to_block(p, "while", &condition, values, count, varying);
}

void kiln_end_while(kiln_program *p, kiln_var condition, kiln_var *values, int count) {
    try_append_to_block(p, "end_while", &condition, values, count, NULL);
}

// ---- Sizes from data

/// A value computed through floats has no symbolic values, but may still fold to a constant.
static kiln_var fold_to_constant(kiln_program *p, kiln_var values) {
    kiln_tensor constant;
    return kiln_var_evaluate(p, values, &constant)
               ? kiln_constant(p, constant.dtype, constant.shape, constant.data)
               : values;
}

/// Reads the symbolic elements of `values` into `dims`. Returns whether all are known, with nothing
/// left for a run to check.
static bool read_symbolic_values(kiln_program *p, kiln_var values, kiln_dims *dims) {
    const struct value *value = program_find_value(p, values);
    const dim *elements = value ? graph_get_symbolic_values(p->graph, value->node) : NULL;
    *dims = (kiln_dims){elements ? (int)shape_count_elements(&value->node->shape) : 0};
    bool is_known = elements && value->node->dtype != KILN_BOOL &&
                    graph_is_block_in_scope(p->graph, value->block);
    for (int i = 0; i < dims->count; i++)
        is_known &= (dims->at[i] = elements[i]) != UNKNOWN_VALUE;
    return is_known && graph_find_unwrapped_values(p->graph, value->node).count == 0;
}

static kiln_dims get_dims(kiln_program *p, kiln_var values) {
    kiln_dims dims;
    if (read_symbolic_values(p, values, &dims) ||
        read_symbolic_values(p, fold_to_constant(p, values), &dims))
        return dims;
    kiln_append(p, &(kiln_instruction){"dims_of", OPERANDS(values)});
    if (!program_is_valid(p))
        return KILN_NO_DIMS;
    const char *prefix = kiln_instruction_at(p, kiln_program_size(p) - 1)->attributes[0].as.string;
    for (int i = 0; i < dims.count; i++)
        if (dims.at[i] == UNKNOWN_VALUE)
            dims.at[i] = kiln_symbol(p, format_symbol_name(prefix, i));
    return dims;
}

kiln_dims kiln_dims_of(kiln_program *p, kiln_var values) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, p, return KILN_NO_DIMS);
    kiln_dims dims = get_dims(p, values);
    for (int i = 0; i < dims.count; i++)
        dim_pool_register(p->graph->dim_pool, dims.at[i]);
    error_scope_leave(&scope);
    return dims;
}

kiln_var kiln_nonzero(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_set_output_rank(kiln_program *p, kiln_var x, kiln_var rank) {
    return APPEND(OPERANDS(x, rank));
}

// ---- Assertions

void kiln_assert_all(kiln_program *p, kiln_var condition, const char *message) {
    kiln_tensor constant;
    if (kiln_var_dtype(p, condition) == KILN_BOOL && kiln_var_evaluate(p, condition, &constant) &&
        (!kiln_tensor_bytes(&constant) || !memchr(constant.data, 0, kiln_tensor_bytes(&constant))))
        return;
    APPEND(OPERANDS(condition), ATTRIBUTES(STRING("message", message)));
}

// ---- Arrays

kiln_var kiln_array_create(kiln_program *p, kiln_dtype dtype, kiln_dims element_shape) {
    kiln_var element = kiln_fill_constant(p, dtype, element_shape, 0, NULL);
    return kiln_slice(p, kiln_expand_dims(p, element, KILN_DIMS(0)), KILN_NO_DIMS, KILN_DIMS(0),
                      KILN_DIMS(0), KILN_NO_DIMS);
}

kiln_var kiln_array_write(kiln_program *p, kiln_var array, kiln_var index, kiln_var element) {
    kiln_dim symbolic_index = kiln_dims_of(p, kiln_reshape(p, index, KILN_SCALAR)).at[0];
    return APPEND(OPERANDS(array, element),
                  ATTRIBUTES({"index", KILN_ATTRIBUTE_INT, {.integer = symbolic_index}}));
}

kiln_var kiln_array_read(kiln_program *p, kiln_var array, kiln_var index) {
    return kiln_gather(p, array, kiln_reshape(p, index, KILN_SCALAR), 0);
}

kiln_var kiln_array_size(kiln_program *p, kiln_var array) {
    kiln_var length = kiln_dims_tensor(p, KILN_I64, KILN_DIMS(kiln_var_shape(p, array).at[0]));
    return kiln_reshape(p, length, KILN_SCALAR);
}
