// Fuzzes the builder. The input's bytes choose rows of the op table, operands and attributes.
#include "base/integer.h"
#include "ops/op.h"
#include "tests/fuzzers/fuzzer.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_INSTRUCTIONS = 24,
    MAX_OPERAND_COUNT = 6,
    MAX_ATTRIBUTE_COUNT = 16,
    MAX_CONSTANT_BYTES = 1 << 14
};

struct fuzz_state {
    const uint8_t *next, *end;
    kiln_program *p;
    int value_count;
    kiln_var values[MAX_INSTRUCTIONS];
};

static int choose_below(struct fuzz_state *state, int limit) {
    return state->next < state->end ? *state->next++ % limit : 0;
}

static kiln_var choose_value(struct fuzz_state *state) {
    return state->values[state->value_count - 1 - choose_below(state, state->value_count)];
}

static kiln_dim choose_dim(struct fuzz_state *state) {
    static kiln_dim (*const operations[])(kiln_program *, kiln_dim, kiln_dim) = {
        kiln_dim_add,          kiln_dim_subtract, kiln_dim_multiply,
        kiln_dim_floor_divide, kiln_dim_min,      kiln_dim_max};
    int kind = choose_below(state, 16);
    if (kind < 9)
        return kind < 6 ? kind : 6 - kind - 1;
    if (kind < 11)
        return kiln_symbol(state->p, kind == 9 ? "n" : "m");
    if (kind < 13)
        return kind == 11 ? choose_below(state, 256)
                          : get_boundary_integer(choose_below(state, 256));
    if (kind < 15 && state->value_count)
        return kiln_var_shape(state->p, choose_value(state)).at[choose_below(state, 4)];
    kiln_dim first = choose_dim(state), second = choose_below(state, 2)
                                                     ? kiln_symbol(state->p, "n")
                                                     : choose_below(state, 5) + 1;
    return operations[choose_below(state, COUNT_OF(operations))](state->p, first, second);
}

static kiln_dims choose_dims(struct fuzz_state *state) {
    kiln_dims dims = {choose_below(state, KILN_MAX_RANK + 2)};
    for (int i = 0; i < dims.count; i++)
        dims.at[i] = choose_dim(state);
    return dims;
}

static kiln_dtype choose_dtype(struct fuzz_state *state) {
    int dtype = choose_below(state, 2 * DTYPE_COUNT);
    return dtype < DTYPE_COUNT ? (kiln_dtype)dtype : KILN_F32;
}

static const char *choose_string(struct fuzz_state *state, const char *options) {
    if (!options)
        return scratch_format("%.*s", choose_below(state, 4), "1e9");
    for (int skipped = choose_below(state, 8); skipped > 0 && strchr(options, '|'); skipped--)
        options = strchr(options, '|') + 1;
    return scratch_format("%.*s", (int)strcspn(options, "|"), options);
}

static const kiln_tensor *choose_tensor(struct fuzz_state *state) {
    kiln_tensor *tensor = NEW(get_scratch_arena(), kiln_tensor);
    tensor->dtype = choose_dtype(state);
    tensor->shape = choose_dims(state);
    if (kiln_tensor_bytes(tensor) > MAX_CONSTANT_BYTES)
        tensor->shape = KILN_SCALAR;
    size_t bytes = kiln_tensor_bytes(tensor), size = kiln_dtype_size(tensor->dtype);
    char *data = arena_allocate(get_scratch_arena(), bytes, 1);
    for (size_t i = 0; i < bytes / size && i < KILN_MAX_RANK; i++)
        memcpy(data + i * size, &(int64_t){get_boundary_integer(choose_below(state, 256))}, size);
    tensor->data = data;
    return tensor;
}

static kiln_attribute choose_attribute(struct fuzz_state *state,
                                       const struct attribute_spec *spec) {
    kiln_attribute attribute = spec->default_value;
    kiln_dims *list = NEW(get_scratch_arena(), kiln_dims);
    if (!spec->required && choose_below(state, 2) == 0)
        return attribute;
    switch (attribute.type) {
    case KILN_ATTRIBUTE_BOOL: attribute.as.boolean = !attribute.as.boolean; break;
    case KILN_ATTRIBUTE_INT: attribute.as.integer = choose_dim(state); break;
    case KILN_ATTRIBUTE_REAL:
        attribute.as.real = (double)get_boundary_integer(choose_below(state, 256));
        attribute.as.real /= choose_below(state, 8);
        break;
    case KILN_ATTRIBUTE_STRING: attribute.as.string = choose_string(state, spec->choices); break;
    case KILN_ATTRIBUTE_DTYPE: attribute.as.dtype = choose_dtype(state); break;
    case KILN_ATTRIBUTE_TENSOR: attribute.as.tensor = choose_tensor(state); break;
    case KILN_ATTRIBUTE_INTS:
        *list = choose_dims(state);
        attribute.as.ints = (kiln_ints){list->at, list->count};
        break;
    }
    return attribute;
}

static kiln_var choose_instruction(struct fuzz_state *state) {
    const struct op *op = state->value_count ? op_get_by_index(choose_below(state, 256)) : NULL;
    if (!op) {
        kiln_dtype dtype = choose_dtype(state);
        return kiln_input(state->p, scratch_format("x%d", state->value_count), dtype,
                          choose_dims(state));
    }
    kiln_var operands[MAX_OPERAND_COUNT + 1];
    kiln_attribute attributes[MAX_ATTRIBUTE_COUNT];
    kiln_instruction instruction = {op->name, operands, op->arity, attributes,
                                    op_count_attributes(op)};
    if (op->arity == VARIADIC)
        instruction.operand_count = 1 + choose_below(state, MAX_OPERAND_COUNT);
    else if (op->optional_operand_count)
        instruction.operand_count += choose_below(
            state, (int)min_i64(op->optional_operand_count, MAX_OPERAND_COUNT - op->arity) + 1);
    for (int i = 0; i < instruction.operand_count; i++)
        operands[i] = choose_value(state);
    for (int i = 0; i < instruction.attribute_count; i++)
        attributes[i] = choose_attribute(state, &op->attributes[i]);
    kiln_var first = kiln_append(state->p, &instruction);
    kiln_var other = kiln_result(state->p, first, choose_below(state, 3));
    return other.id ? other : first;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        abort();
    struct fuzz_state state = {data, data + size, kiln_program_create()};
    for (int i = 0; i < MAX_INSTRUCTIONS && state.next < state.end && !kiln_program_status(state.p);
         i++) {
        kiln_var value = choose_instruction(&state);
        if (value.id)
            state.values[state.value_count++] = value;
    }
    for (int i = 1; i <= 2 && i <= state.value_count; i++)
        kiln_output(state.p, scratch_format("y%d", i), state.values[state.value_count - i]);
    plan_and_destroy(state.p);
    error_scope_leave(&scope);
    return 0;
}
