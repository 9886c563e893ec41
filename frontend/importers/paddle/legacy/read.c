// Paddle's legacy graph file: blocks of ops that read and write named variables.
#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/paddle/legacy/blocks.h"
#include "frontend/importers/paddle/legacy/emit.h"

#include <string.h>

static model_values bind_parameters(const struct scope *scope, const Legacy__Block *block) {
    model_values parameters = {0};
    for (size_t i = 0; i < block->n_variables; i++) {
        const Legacy__Variable *source = block->variables[i];
        if (!source->persistent || source->type->kind != TENSOR_KIND)
            continue;
        struct variable *variable = table_find_name(&scope->variables, source->name);
        PUSH(get_scratch_arena(), parameters, variable->value = value_create(variable->declared));
        variable->value->parameter_name = source->name;
    }
    return parameters;
}

static bool is_image_of_fixed_size(const struct model_value *value) {
    enum { MAX_CHANNELS = 4 };
    const kiln_dims *shape = &value->shape;
    return shape->count == 4 && shape->at[1] <= MAX_CHANNELS && shape->at[2] > 0 &&
           shape->at[3] > 0;
}

/// Gives `feed` a result of dynamic height and width, and returns the op that copies this to the
/// declared value. Old exports declare one size, which Paddle never checks and callers ignore:
/// PP-OCR's classifier declares 32 by 100, and is run at 48 by 192.
static struct model_op relax_image_size(struct model_op *feed) {
    struct model_value *input = value_create(*feed->outputs.items[0]);
    input->shape.at[2] = input->shape.at[3] = -1;
    struct model_op copy = {"assign", feed->name, VALUES(input), feed->outputs};
    feed->outputs = VALUES(input);
    return copy;
}

/// Sorts the feed ops, which start the block in arbitrary order, and relaxes their images' sizes.
static void prepare_feeds(struct model_block *top) {
    int count = 0;
    while (count < top->ops.count && strcmp(top->ops.items[count].type, "feed") == 0)
        count++;
    paddle_sort_io_ops(top->ops.items, count);
    struct model_block prepared = {0};
    for (int i = 0; i < top->ops.count; i++) {
        struct model_op *op = &top->ops.items[i];
        bool is_relaxed =
            i < count && op->outputs.count == 1 && is_image_of_fixed_size(op->outputs.items[0]);
        struct model_op copy = is_relaxed ? relax_image_size(op) : (struct model_op){0};
        PUSH(get_scratch_arena(), prepared.ops, *op);
        if (is_relaxed)
            PUSH(get_scratch_arena(), prepared.ops, copy);
    }
    *top = prepared;
}

bool paddle_is_legacy(struct bytes file) {
    return protobuf_starts_with(file, "\n\x08"); // The tags of the first block and of its index.
}

struct paddle_graph paddle_read_legacy(struct blob_range file) {
    struct scope scope = {protobuf_parse(&legacy__graph__descriptor, file, "a Paddle graph")};
    scope.visited = NEW_ARRAY(get_scratch_arena(), bool, scope.file->n_blocks);
    const Legacy__Block *block = legacy_enter_block(&scope, 0);
    model_values parameters = bind_parameters(&scope, block);
    legacy_read_ops(&scope, block);
    prepare_feeds(&scope.block);
    struct paddle_graph graph = {scope.block, parameters, get_scratch_arena()};
    for (size_t i = 0; i < block->n_variables; i++) {
        const char *name = block->variables[i]->name;
        const struct variable *variable = table_find_name(&scope.variables, name);
        *table_find_or_insert_name(&graph.variables, graph.arena, name) = variable->value;
    }
    return graph;
}
