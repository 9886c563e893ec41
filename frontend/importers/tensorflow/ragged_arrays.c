// A backward dataflow analysis. A value is uniform if a consumer needs its elements to have one
// shape, or if it flows into a uniform value through a write, a branch or a loop.
#include "frontend/importers/tensorflow/ragged_arrays.h"

#include "frontend/importers/common/builder_helpers.h"

#include <string.h>

static const char write_types[] =
    "TensorArrayWriteV3|TensorListSetItem|TensorListPushBack|TensorListResize";
static const char ragged_read_types[] = "TensorArrayReadV3|TensorArrayConcatV3|TensorArraySizeV3|"
                                        "TensorListGetItem|TensorListConcatV2|TensorListLength";

static bool is_write(const struct model_op *op) {
    return op->kind == OP_REGULAR && op->outputs.count &&
           find_choice_index(write_types, op->type) >= 0;
}

static bool has_writes(const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        if (is_write(op))
            return true;
        FOR_EACH (inner, op->blocks)
            if (has_writes(inner))
                return true;
    }
    return false;
}

static bool is_uniform(const struct table *uniform_values, struct model_value *value) {
    return table_find(uniform_values, &value, sizeof(struct model_value *)) != NULL;
}

static void mark_uniform(struct table *uniform_values, struct model_value *value) {
    *table_find_or_insert(uniform_values, get_scratch_arena(), &value,
                          sizeof(struct model_value *)) = value;
}

/// Marks `sources[i]` for each uniform value i of `destinations`.
static void mark_sources(struct table *uniform_values, struct model_value *const *sources,
                         model_values destinations) {
    for (int i = 0; i < destinations.count; i++)
        if (is_uniform(uniform_values, destinations.items[i]))
            mark_uniform(uniform_values, sources[i]);
}

static void mark_operands(struct table *uniform_values, const struct model_op *op) {
    int array_index =
        strncmp(op->type, "TensorList", strlen("TensorList")) == 0 ? 0 : op->inputs.count - 1;
    bool accepts_ragged = is_write(op) ? !is_uniform(uniform_values, op->outputs.items[0])
                                       : find_choice_index(ragged_read_types, op->type) >= 0;
    for (int i = 0; i < op->inputs.count; i++)
        if (!accepts_ragged || i != array_index)
            mark_uniform(uniform_values, op->inputs.items[i]);
}

/// Marks the initial and next values of each of `carried_values` that is uniform.
static void mark_loop_sources(struct table *uniform_values, const struct model_op *loop,
                              model_values carried_values) {
    mark_sources(uniform_values, loop->inputs.items + 1, carried_values);
    mark_sources(uniform_values, loop->blocks.items[0].yields.items + 1, carried_values);
}

static void propagate_through_block(struct table *uniform_values, const struct model_block *block) {
    for (int i = block->ops.count - 1; i >= 0; i--) {
        const struct model_op *op = &block->ops.items[i];
        if (op->kind == OP_LOOP)
            mark_loop_sources(uniform_values, op, op->outputs);
        else
            mark_operands(uniform_values, op);
        FOR_EACH (inner, op->blocks) {
            if (op->kind == OP_BRANCH)
                mark_sources(uniform_values, inner->yields.items, op->outputs);
            propagate_through_block(uniform_values, inner);
            if (op->kind == OP_LOOP)
                mark_loop_sources(uniform_values, op, inner->arguments);
        }
    }
}

static void add_attributes(const struct table *uniform_values, const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        if (is_write(op) && !is_uniform(uniform_values, op->outputs.items[0]))
            PUSH(get_scratch_arena(), op->attributes,
                 make_ints_attribute(RAGGED_ATTRIBUTE, &(int64_t){1}, 1));
        FOR_EACH (inner, op->blocks)
            add_attributes(uniform_values, inner);
    }
}

void mark_ragged_writes(const struct model_graph *graph) {
    if (!has_writes(&graph->root_block))
        return;
    struct table uniform_values = {0};
    FOR_EACH (port, graph->outputs)
        mark_uniform(&uniform_values, port->value);
    size_t previous_count = 0;
    do {
        previous_count = uniform_values.count;
        propagate_through_block(&uniform_values, &graph->root_block);
    } while (uniform_values.count != previous_count);
    add_attributes(&uniform_values, &graph->root_block);
}
