#include "frontend/importers/tensorflow/saved_model/tables.h"

#include <string.h>

static bool is_table(const struct model_op *op) {
    return strcmp(op->type, "HashTableV2") == 0 && op->outputs.count == 1 && !op->inputs.count;
}

/// Nodes with the same shared name are one table.
static const char *get_table_name(const struct model_op *op) {
    const struct model_attribute *name = op_find_attribute(op, "shared_name");
    return name && name->string && *name->string ? name->string : op->name;
}

static bool is_constant(const struct model_value *value) {
    return value->is_tensor && (value->data || value->file_data.blob);
}

static bool fills_table_with_constants(const struct model_op *op) {
    return find_choice_index("LookupTableImportV2|InitializeTableV2", op->type) >= 0 &&
           op->inputs.count == 3 && is_constant(op->inputs.items[1]) &&
           is_constant(op->inputs.items[2]);
}

/// Returns the ops that fill tables with constants, by the tables' names.
static struct table find_initializers(const struct model_block *init_block) {
    struct arena *arena = get_scratch_arena();
    struct table by_handle = {0}, initializers = {0};
    size_t key_size = sizeof(struct model_value *);
    FOR_EACH (op, init_block->ops) {
        if (is_table(op))
            *table_find_or_insert(&by_handle, arena, op->outputs.items, key_size) = op;
        const struct model_op *table = fills_table_with_constants(op)
                                           ? table_find(&by_handle, op->inputs.items, key_size)
                                           : NULL;
        if (table)
            *table_find_or_insert_name(&initializers, arena, get_table_name(table)) = op;
    }
    return initializers;
}

void tables_bind_contents(const struct model_block *block, const struct model_block *init_block) {
    struct table initializers = find_initializers(init_block);
    FOR_EACH (op, block->ops) {
        const struct model_op *initializer =
            is_table(op) ? table_find_name(&initializers, get_table_name(op)) : NULL;
        if (initializer) {
            op->inputs = (model_values){initializer->inputs.items + 1, 2};
            op->unsupported_reason = NULL;
        }
    }
}
