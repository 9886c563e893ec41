// A program's creation and destruction, errors and values.
#include "frontend/program/program.h"

#include "ops/op.h"

#include <stdatomic.h>
#include <stdio.h>

kiln_program *kiln_program_create(void) {
    static atomic_uint last_serial;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    struct arena *arena = get_result_arena();
    kiln_program *program = NEW(arena, kiln_program);
    program->arena = arena;
    program->serial = atomic_fetch_add(&last_serial, 1) + 1;
    program->graph = graph_create(arena, dim_pool_create(arena));
    error_scope_leave(&scope);
    return program;
}

void kiln_program_destroy(kiln_program *program) {
    if (program)
        arena_destroy(program->arena);
}

static void destroy_owned_program(void *program) {
    kiln_program_destroy(*(kiln_program **)program);
}

kiln_program **program_create_owner(struct arena *arena) {
    return arena_defer(arena, destroy_owned_program, sizeof(kiln_program *));
}

// ---- Errors

bool program_is_valid(const kiln_program *program) {
    return program && program->status == KILN_OK;
}

void program_record_error(kiln_program *program) {
    program->status = kiln_last_status();
    snprintf(program->error, sizeof program->error, "%s", kiln_last_error());
}

kiln_status kiln_program_status(const kiln_program *program) {
    if (!program)
        return get_null_handle_status("program");
    return program->status == KILN_OK ? KILN_OK
                                      : set_last_error(program->status, "%s", program->error);
}

kiln_status kiln_program_validate(const kiln_program *program) {
    if (kiln_program_status(program) != KILN_OK)
        return kiln_last_status();
    if (program->instructions.count == 0 && program->outputs.count == 0)
        return set_last_error(KILN_INVALID, "the program has no instructions");
    if (program->graph->current_block != TOP_BLOCK)
        return set_last_error(
            KILN_INVALID,
            "an if or a while has not been ended: call kiln_end_if or kiln_end_while");
    return KILN_OK;
}

void program_require_valid(const kiln_program *program) {
    if (kiln_program_validate(program) != KILN_OK)
        rethrow_error();
}

// ---- Values

const struct value *program_find_value(const kiln_program *program, kiln_var value) {
    bool is_own = program && value.program == program->serial && value.id >= 1 &&
                  value.id <= (uint32_t)program->values.count;
    return is_own && program->values.items[value.id - 1].node ? &program->values.items[value.id - 1]
                                                              : NULL;
}

kiln_var program_add_value(kiln_program *program, struct node *node, int instruction) {
    check_tensor_byte_limit(dim_get_lower_bound(node_count_bytes(node)));
    for (int axis = 0; axis < node->shape.rank; axis++) // An empty value's sizes have no limit.
        dim_pool_register(program->graph->dim_pool, node->shape.dims[axis]);
    // A value with no operands, such as a constant, is in scope wherever its sizes are.
    bool is_global = node_get_source(node)->kind <= NODE_CONSTANT && node->block == TOP_BLOCK;
    PUSH(program->arena, program->values,
         (struct value){node, instruction, is_global ? TOP_BLOCK : program->graph->current_block});
    return (kiln_var){program->serial, program->values.count};
}

kiln_dtype kiln_var_dtype(const kiln_program *program, kiln_var value) {
    const struct value *found = program_find_value(program, value);
    return found ? found->node->dtype : KILN_F32;
}

kiln_dims kiln_var_shape(const kiln_program *program, kiln_var value) {
    const struct value *found = program_find_value(program, value);
    return found ? shape_export(&found->node->shape) : KILN_SCALAR;
}

/// Returns the instruction that defines `value`, or NULL for an input or an invalid value.
static const kiln_instruction *get_defining_instruction(const kiln_program *program,
                                                        kiln_var value) {
    const struct value *found = program_find_value(program, value);
    return found ? program_get_instruction(program, found->instruction_index) : NULL;
}

kiln_var kiln_result(const kiln_program *program, kiln_var value, int index) {
    const kiln_instruction *definition = get_defining_instruction(program, value);
    return definition && index >= 0 && index < definition->result_count ? definition->results[index]
                                                                        : KILN_NO_VAR;
}

bool kiln_var_constant(const kiln_program *program, kiln_var value, kiln_tensor *tensor) {
    const kiln_instruction *definition = get_defining_instruction(program, value);
    if (!definition || definition->op != constant_ops[0].name || !instruction_load_data(definition))
        return false;
    *tensor = *definition->attributes[0].as.tensor;
    return true;
}

// ---- Names

const char *program_reserve_name(kiln_program *program, struct table *names, const char *name) {
    REQUIRE(name && *name, "name is %s", name ? "empty" : "NULL");
    void **entry = table_find_or_insert_name(names, program->arena, name);
    REQUIRE(!*entry, "name %s is already in use", quote_name(name));
    return *entry = arena_copy_string(program->arena, name);
}
