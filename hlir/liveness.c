#include "hlir/liveness.h"

int *graph_count_uses(const struct graph *graph, struct node *const *targets, int target_count,
                      struct arena *arena) {
    int *use_counts = NEW_ARRAY(arena, int, graph->nodes.count);
    for (int i = 0; i < target_count; i++)
        use_counts[targets[i]->id]++;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; use_counts[id] && i < node->operand_count; i++)
            use_counts[node->operands[i]->id]++;
    }
    return use_counts;
}

// ---- With effects and symbols

struct liveness {
    int *use_counts;   ///< By node id.
    bool *live_dims;   ///< By dim id.
    bool *live_blocks; ///< By block id.
};

static void mark_dim_live(const struct liveness *liveness, dim value) {
    if (!dim_get_block(value) || liveness->live_dims[dim_get_node(value)->id])
        return;
    const struct dim_node *node = dim_get_node(value);
    liveness->live_dims[node->id] = true;
    mark_dim_live(liveness, node->a);
    mark_dim_live(liveness, node->b);
    for (int i = 0; i < node->term_count; i++)
        mark_dim_live(liveness, node->terms[i].monomial);
}

/// Returns whether live nodes bind every data-dependent symbol in `value`.
static bool is_bound(const struct liveness *liveness, dim value) {
    if (!dim_get_block(value) || liveness->live_dims[dim_get_node(value)->id])
        return true;
    const struct dim_node *node = dim_get_node(value);
    bool bound =
        node->kind != DIM_SYMBOL && is_bound(liveness, node->a) && is_bound(liveness, node->b);
    for (int i = 0; bound && i < node->term_count; i++)
        bound = is_bound(liveness, node->terms[i].monomial);
    return liveness->live_dims[node->id] = bound;
}

static bool binds_live_symbol(const struct liveness *liveness, const struct node *node) {
    bool binds =
        node->kind == NODE_SIZE && liveness->live_dims[dim_get_node(node->index_expression)->id];
    FOR_EACH_INDEX_VAR (axis, node->dynamic_axes)
        binds |= liveness->live_dims[dim_get_node(node->shape.dims[axis])->id];
    return binds;
}

/// The else branch of an `if`, or the preheader of a `while`.
static int get_second_block(const struct graph *graph, const struct node *control) {
    const struct block *first = &graph->blocks.items[control->block_id];
    return control->kind == NODE_IF ? first->other_branch : first->parent;
}

static void mark_dependencies_live(const struct liveness *liveness, const struct graph *graph,
                                   const struct node *node) {
    for (int i = 0; i < node->operand_count; i++)
        liveness->use_counts[node->operands[i]->id]++;
    mark_dim_live(liveness, node->index_expression);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        mark_dim_live(liveness, node->shape.dims[axis]);
        mark_dim_live(liveness, node->sizes.dims[axis]);
        mark_dim_live(liveness, node->access ? node->access->index[0].dims[axis] : 0);
        mark_dim_live(liveness, node->access ? node->access->reduction_extents.dims[axis] : 0);
    }
    if (node->kind == NODE_IF || node->kind == NODE_WHILE)
        liveness->live_blocks[node->block_id] =
            liveness->live_blocks[get_second_block(graph, node)] = true;
}

/// Returns whether `node` is a check or block value that is live because its block or terminator
/// is.
static bool is_implicitly_live(const struct liveness *liveness, const struct node *node) {
    if (node->kind == NODE_CHECK)
        return liveness->live_blocks[node->block] && is_bound(liveness, node->sizes.dims[0]) &&
               is_bound(liveness, node->sizes.dims[1]);
    return node->kind == NODE_LOOP_CARRIED
               ? liveness->live_blocks[node->block]
               : node->kind == NODE_RESULT && liveness->use_counts[node->operands[0]->id];
}

/// By block: whether an assertion is in it, at any depth.
static const bool *find_asserting_blocks(const struct graph *graph, struct arena *arena) {
    bool *has_assertion = NEW_ARRAY(arena, bool, graph->blocks.count);
    FOR_EACH (node, graph->nodes)
        has_assertion[(*node)->block] |= (*node)->is_assertion;
    for (int block = graph->blocks.count - 1; block > TOP_BLOCK; block--)
        has_assertion[graph->blocks.items[block].parent] |= has_assertion[block];
    return has_assertion;
}

/// Whether the node is an assertion, or runs a block that holds one.
static bool runs_assertion(const struct graph *graph, const bool *has_assertion,
                           const struct node *node) {
    if (node->kind != NODE_IF && node->kind != NODE_WHILE)
        return node->is_assertion;
    return has_assertion[node->block_id] || has_assertion[get_second_block(graph, node)];
}

int *graph_count_live_uses(const struct graph *graph, struct arena *arena) {
    struct liveness liveness = {.use_counts = NEW_ARRAY(arena, int, graph->nodes.count),
                                .live_dims = NEW_ARRAY(arena, bool, graph->dim_pool->node_count),
                                .live_blocks = NEW_ARRAY(arena, bool, graph->blocks.count)};
    liveness.live_blocks[TOP_BLOCK] = true;
    FOR_EACH (output, graph->outputs)
        liveness.use_counts[(*output)->id]++;
    const bool *has_assertion = find_asserting_blocks(graph, arena);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const struct node *node = graph->nodes.items[id];
        liveness.use_counts[id] +=
            binds_live_symbol(&liveness, node) || runs_assertion(graph, has_assertion, node);
        if (liveness.use_counts[id])
            mark_dependencies_live(&liveness, graph, node);
    }
    FOR_EACH (node, graph->nodes) {
        if (!is_implicitly_live(&liveness, *node))
            continue;
        liveness.use_counts[(*node)->id]++;
        FOR_EACH_INDEX_VAR (axis, (*node)->dynamic_axes)
            mark_dim_live(&liveness, (*node)->shape.dims[axis]);
    }
    return liveness.use_counts;
}
