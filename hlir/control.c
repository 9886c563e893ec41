#include "hlir/control.h"

#include "base/error.h"
#include "base/integer.h"
#include "hlir/call.h"

enum { MAX_NESTING_DEPTH = 64 };

void graph_open_block(struct graph *graph, enum block_kind kind) {
    int depth = graph_get_current_block(graph)->depth + (kind != BLOCK_PREHEADER);
    if (depth > MAX_NESTING_DEPTH)
        fail(KILN_UNSUPPORTED, "block nesting depth %d is past the limit of %d", depth,
             MAX_NESTING_DEPTH);
    PUSH(graph->arena, graph->blocks,
         (struct block){.kind = kind, .parent = graph->current_block, .depth = depth});
    graph->current_block = graph->blocks.count - 1;
}

bool graph_is_block_in_scope(const struct graph *graph, int block) {
    int ancestor = graph->current_block;
    while (ancestor > block)
        ancestor = graph->blocks.items[ancestor].parent;
    return ancestor == block;
}

/// A node may be hoisted out of a loop body, but not out of a preheader or a branch, whose
/// condition may be what makes it valid.
static int get_outermost_block(const struct graph *graph, const struct node *node) {
    bool is_scalar_constant = node->kind == NODE_VIEW && node->operands[0]->kind == NODE_CONSTANT &&
                              dim_get_upper_bound(shape_count_elements(&node->shape)) <= 1;
    if (node_is_data(node) || is_scalar_constant)
        return TOP_BLOCK;
    const struct block *block = graph_get_current_block(graph);
    return block->kind == BLOCK_LOOP ? block->parent : graph->current_block;
}

static int get_defining_block(const struct graph *graph, const struct shape *sizes) {
    int block = shape_get_block(sizes);
    REQUIRE(graph_is_block_in_scope(graph, block),
            "one of the sizes %s belongs to a block that has ended", shape_format(sizes));
    return block;
}

int graph_choose_block(const struct graph *graph, const struct node *node) {
    if ((node_is_effect(node) && node->kind != NODE_CHECK) || node_is_random(node))
        return graph->current_block;
    int64_t block = get_outermost_block(graph, node);
    for (int i = 0; i < node->operand_count; i++)
        block = max_i64(block, node->operands[i]->block);
    const struct shape *used_sizes[] = {&node->shape, &node->sizes,
                                        &(struct shape){1, {node->index_expression}},
                                        node->access ? &node->access->index[0] : NULL,
                                        node->access ? &node->access->reduction_extents : NULL};
    for (int i = 0; i < COUNT_OF(used_sizes) && used_sizes[i]; i++)
        block = max_i64(block, get_defining_block(graph, used_sizes[i]));
    return (int)block;
}

struct node *graph_add_effect(struct graph *graph, const struct node *effect) {
    struct node node = *effect;
    node.operands = arena_copy(get_scratch_arena(), effect->operands,
                               effect->operand_count * sizeof(struct node *));
    for (int i = 0; i < node.operand_count; i++)
        node.operands[i] = graph_materialize(graph, node.operands[i]);
    return graph_add_node(graph, &node);
}

dim graph_bind_size(struct graph *graph, struct node *x, int element_index, const char *name,
                    bool may_be_negative) {
    dim symbol = dim_make_data_dependent_symbol(graph->dim_pool, name, graph->current_block,
                                                may_be_negative);
    graph_add_effect(graph, &(struct node){NODE_SIZE, .element_index = element_index,
                                           .index_expression = symbol, .operand_count = 1,
                                           .operands = &x});
    return symbol;
}
