#include "hlir/rewrite.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "hlir/call.h"
#include "hlir/control.h"
#include "hlir/liveness.h"
#include "hlir/view.h"

static void import_shape(struct graph *graph, struct shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = dim_import(graph->dim_pool, shape->dims[axis]);
}

struct node *graph_copy_node(struct graph *graph, const struct node *old, struct node **operands) {
    struct node node = *old;
    struct access access = {0};
    node.operands = operands;
    node.index_expression = dim_import(graph->dim_pool, old->index_expression);
    import_shape(graph, &node.shape);
    import_shape(graph, &node.sizes);
    if (old->access) {
        access = *old->access;
        struct shape *shapes[] = {&access.index[0], &access.index[1], &access.reduction_vars,
                                  &access.reduction_extents, &access.inverse};
        for (int i = 0; i < COUNT_OF(shapes); i++)
            import_shape(graph, shapes[i]);
        node.access = &access;
    }
    switch (node.kind) {
    case NODE_INPUT: return graph_add_input(graph, node.dtype, &node.shape);
    case NODE_PARAMETER: return graph_add_parameter(graph, node.dtype, &node.shape, node.data);
    case NODE_VIEW: return graph_add_view_with_access(graph, operands[0], &node.shape, &access);
    case NODE_GATHER:
        node.operands = (struct node *[]){graph_materialize(graph, operands[0]), operands[1]};
        return graph_add_node(graph, &node);
    case NODE_CALL: return graph_add_call(graph, &node);
    default:
        return node_is_effect(&node) ? graph_add_effect(graph, &node)
                                     : graph_add_node(graph, &node);
    }
}

static void copy_checks(const struct graph *old, struct graph *result) {
    FOR_EACH (check, old->checks) {
        struct check copy = *check;
        copy.a = dim_import(result->dim_pool, check->a);
        copy.b = dim_import(result->dim_pool, check->b);
        PUSH(result->arena, result->checks, copy);
    }
}

static void copy_blocks(const struct graph *old, struct graph *result) {
    for (int i = result->blocks.count; i < old->blocks.count; i++) {
        const struct block *block = &old->blocks.items[i];
        PUSH(result->arena, result->blocks,
             (struct block){.kind = block->kind,
                            .parent = block->parent,
                            .depth = block->depth,
                            .other_branch = block->other_branch});
    }
}

void graph_rewrite(const struct graph *old, struct graph *result, rewrite_rule *rule, void *state) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    struct node **replacements = NEW_ARRAY(arena, struct node *, old->nodes.count);
    struct rewriter rewriter = {
        .graph = result, .use_counts = graph_count_live_uses(old, arena), .state = state};
    result->is_folding_enabled |= old->is_folding_enabled;
    copy_blocks(old, result);

    FOR_EACH (input, old->inputs) {
        result->instruction_index = (*input)->instruction_index;
        replacements[(*input)->id] = graph_copy_node(result, *input, NULL);
    }
    FOR_EACH (parameter, old->parameters) {
        result->instruction_index = (*parameter)->instruction_index;
        replacements[(*parameter)->id] = graph_copy_node(result, *parameter, NULL);
    }
    for (int id = 0; id < old->nodes.count; id++) {
        const struct node *node = old->nodes.items[id];
        if (replacements[id] || !rewriter.use_counts[id])
            continue;
        fail_if_interrupted();
        struct node **operands = NEW_ARRAY(arena, struct node *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = replacements[node->operands[i]->id];
        result->instruction_index = node->instruction_index;
        result->current_block = node->block;
        replacements[id] = rule ? rule(&rewriter, node, operands) : NULL;
        if (!replacements[id])
            replacements[id] = graph_copy_node(result, node, operands);
    }
    result->current_block = TOP_BLOCK;
    FOR_EACH (output, old->outputs)
        PUSH(result->arena, result->outputs, replacements[(*output)->id]);
    copy_checks(old, result);
    arena_clear(arena);
}
