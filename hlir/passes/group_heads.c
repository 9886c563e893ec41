// The pass that makes the batch indices which share a matrix into rows of one product.
#include "base/error.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

/// The split of `axis`, of `extent` indices, into groups of `group_size`. All zeros for no split.
struct grouping {
    int axis;
    int64_t extent, group_size;
};

static bool has_axis(const struct node *node, struct grouping grouping) {
    return grouping.axis < node->shape.rank && node->shape.rank < MAX_RANK &&
           node->shape.dims[grouping.axis] == grouping.extent;
}

/// Returns whether no component of `index` but `component` depends on the index variable `axis`.
static bool is_only_use(struct shape index, int component, int axis) {
    index.dims[component] = 0;
    return !(shape_get_index_vars(&index) & INDEX_VAR_BIT(axis));
}

/// Returns whether each index of `node` along the axis of `grouping` reads that index of its
/// operands.
static bool can_split(const struct graph *graph, const struct node *node,
                      struct grouping grouping) {
    if (!has_axis(node, grouping) ||
        (node->access && shape_get_index_vars(&node->access->reduction_extents)))
        return false;
    int axis = grouping.axis;
    for (int i = 0; node->access && i < node->operand_count; i++)
        if (!has_axis(node->operands[i], grouping) ||
            node->access->index[i].dims[axis] !=
                dim_make_index_var(graph->dim_pool, axis, grouping.extent) ||
            !is_only_use(node->access->index[i], axis, axis))
            return false;
    return true;
}

/// Returns the grouping along which operand 1 of `contraction` repeats each matrix, if it does.
static struct grouping find_repetition(const struct node *contraction) {
    const struct node *view = contraction->operands[1];
    bool is_view = view->kind == NODE_VIEW && view->binding_time == RUN_TIME;
    for (int i = 0; is_view && i < view->access->index[0].rank; i++) {
        dim index = view->access->index[0].dims[i];
        if (!dim_has_kind(index, DIM_DIV) || !dim_has_kind(dim_get_node(index)->a, DIM_INDEX))
            continue;
        int axis = (int)dim_get_node(dim_get_node(index)->a)->immediate;
        dim extent = view->shape.dims[axis], divisor = dim_get_node(index)->b;
        if (axis < contraction->shape.rank - 2 && dim_is_constant(extent) &&
            dim_is_constant(divisor) && extent % divisor == 0 &&
            is_only_use(view->access->index[0], i, axis))
            return (struct grouping){axis, extent, divisor};
    }
    return (struct grouping){0};
}

static struct shape insert_after(const struct shape *shape, int axis, dim value) {
    struct shape result = shape_from_dims(shape->dims, axis + 1);
    shape_append(&result, value);
    for (int i = axis + 1; i < shape->rank; i++)
        shape_append(&result, shape->dims[i]);
    return result;
}

static struct shape split_shape(struct shape shape, struct grouping grouping) {
    shape.dims[grouping.axis] = grouping.extent / grouping.group_size;
    return insert_after(&shape, grouping.axis, grouping.group_size);
}

/// Returns `old` with its axis split. A contraction's operand 1 loses its repetitions instead.
static struct node *split_node(struct graph *graph, const struct node *old, struct node **operands,
                               struct grouping grouping) {
    struct node node = *old;
    node.shape = split_shape(old->shape, grouping);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &node.shape);
    struct shape old_index = old->shape;
    for (int axis = 0; axis < old->shape.rank; axis++)
        old_index.dims[axis] = identity.dims[axis + (axis > grouping.axis)];
    struct access access = old->access ? *old->access : (struct access){0};
    node.access = old->access ? &access : NULL;
    for (int i = 0; i < old->operand_count; i++) {
        bool is_repeated = old->kind == NODE_CONTRACT && i == 1;
        struct shape shape = split_shape(operands[i]->shape, grouping);
        operands[i] = is_repeated ? graph_slice(graph, operands[i], grouping.axis, 0,
                                                grouping.group_size, shape.dims[grouping.axis])
                                  : graph_reshape(graph, operands[i], &shape);
        if (old->access)
            access.index[i] = shape_substitute_index(&access.index[i], &old_index);
        if (old->access && !is_repeated)
            access.index[i] =
                insert_after(&access.index[i], grouping.axis, identity.dims[grouping.axis + 1]);
    }
    return graph_copy_node(graph, &node, operands);
}

/// What follows a split product is split too, so that it still fuses with it, and so that a softmax
/// between two of them shares their outer axes.
static struct node *group_node(struct rewriter *rewriter, const struct node *old,
                               struct node **operands) {
    struct grouping *groupings = rewriter->state, grouping = {0}; // By old id.
    if (old->kind == NODE_CONTRACT)
        grouping = find_repetition(old);
    else if (old->kind == NODE_ELEMENTWISE || old->kind == NODE_REDUCE || old->kind == NODE_VIEW)
        for (int i = 0; i < old->operand_count && !grouping.group_size; i++)
            grouping = groupings[old->operands[i]->id];
    if (!grouping.group_size || node_is_op(old, ELEMENTWISE_CHECK_INDEX) ||
        !can_split(rewriter->graph, old, grouping))
        return NULL;
    groupings[old->id] = grouping;
    if (old->kind == NODE_VIEW)
        return NULL; // It composes with the reshapes on both sides.
    return graph_reshape(rewriter->graph, split_node(rewriter->graph, old, operands, grouping),
                         &old->shape);
}

void group_heads(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, group_node,
                  NEW_ARRAY(get_scratch_arena(), struct grouping, graph->nodes.count));
}
