// Rolling a program back to a checkpoint. Its lists and tables only grow, so a checkpoint records
// their lengths.
#include "base/dim_walk.h"
#include "frontend/program/program.h"

struct saved_list {
    int *count;
    int saved_count;
};

struct saved_table {
    struct table *table;
    size_t saved_count;
};

struct saved_block {
    int index;
    struct block block;
};

struct checkpoint {
    LIST(struct saved_list) lists;
    LIST(struct saved_table) tables;
    LIST(struct saved_block) open_blocks; ///< Innermost first. Ending a block modifies it.
    int value_count;
    const char *name;
};

static void save_lists(kiln_program *program, struct checkpoint *checkpoint) {
    struct graph *graph = program->graph;
    int *counts[] = {
        &program->instructions.count, &program->inputs.count,        &program->outputs.count,
        &program->parameters.count,   &program->static_inputs.count, &graph->nodes.count,
        &graph->inputs.count,         &graph->parameters.count,      &graph->outputs.count,
        &graph->checks.count,         &graph->blocks.count,          &graph->symbolic_values.count,
    };
    for (int i = 0; i < COUNT_OF(counts); i++)
        PUSH(program->arena, checkpoint->lists, (struct saved_list){counts[i], *counts[i]});
}

static void save_tables(kiln_program *program, struct checkpoint *checkpoint) {
    struct graph *graph = program->graph;
    struct table *tables[] = {
        &program->input_names,      &program->output_names,
        &program->parameter_names,  &program->symbol_prefixes,
        &graph->interned,           &graph->recorded_checks,
        &graph->dim_pool->interned, &graph->dim_pool->registered,
        &graph->dim_pool->symbols,
    };
    for (int i = 0; i < COUNT_OF(tables); i++)
        PUSH(program->arena, checkpoint->tables, (struct saved_table){tables[i], tables[i]->count});
}

int kiln_create_checkpoint(kiln_program *program) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return -1);
    struct checkpoint *checkpoint = NEW(program->arena, struct checkpoint);
    *checkpoint = (struct checkpoint){.value_count = program->values.count,
                                      .name = program->instruction_name};
    save_lists(program, checkpoint);
    save_tables(program, checkpoint);
    const struct block *blocks = program->graph->blocks.items;
    for (int index = program->graph->current_block; index >= TOP_BLOCK;
         index = blocks[index].parent)
        PUSH(program->arena, checkpoint->open_blocks, (struct saved_block){index, blocks[index]});
    PUSH(program->arena, program->checkpoints, checkpoint);
    error_scope_leave(&scope);
    return program->checkpoints.count - 1;
}

/// Idempotent, so it can be called again after a failure.
static void restore_checkpoint(kiln_program *program, const struct checkpoint *checkpoint) {
    FOR_EACH (saved, checkpoint->lists)
        *saved->count = saved->saved_count;
    FOR_EACH (saved, checkpoint->open_blocks)
        program->graph->blocks.items[saved->index] = saved->block;
    program->graph->current_block = checkpoint->open_blocks.items[0].index;
    program->instruction_name = checkpoint->name;
    // Ids are not reused, so that a removed kiln_var never refers to a later value.
    for (int i = checkpoint->value_count; i < program->values.count; i++)
        program->values.items[i].node = NULL;
    dim_clear_import_cache(program->graph->dim_pool);
    FOR_EACH (saved, checkpoint->tables)
        table_truncate(saved->table, program->arena, saved->saved_count);
}

kiln_status kiln_restore_checkpoint(kiln_program *program, int checkpoint) {
    if (!program)
        return get_null_handle_status("program");
    if (checkpoint < 0 || checkpoint >= program->checkpoints.count)
        return set_last_error(KILN_INVALID, "checkpoint %d is out of range [0, %d)", checkpoint,
                              program->checkpoints.count);
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        program_record_error(program);
        return kiln_last_status();
    }
    program->checkpoints.count = checkpoint + 1;
    restore_checkpoint(program, program->checkpoints.items[checkpoint]);
    program->status = KILN_OK;
    return error_scope_leave(&scope);
}
