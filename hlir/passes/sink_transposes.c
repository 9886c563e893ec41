// The pass that sinks transposes and reshapes until they cancel.
#include "base/error.h"
#include "hlir/append.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

#include <math.h>

/// By new node id: whether the node is, or depends on, a contraction or a reduction.
typedef LIST(bool) dependence_cache;

static bool depends_on_reduction(struct rewriter *rewriter, const struct node *node) {
    dependence_cache *cache = rewriter->state;
    while (cache->count <= node->id) {
        const struct node *next = rewriter->graph->nodes.items[cache->count];
        bool depends = next->kind == NODE_CONTRACT || next->kind == NODE_REDUCE;
        for (int i = 0; i < next->operand_count; i++)
            depends |= cache->items[next->operands[i]->id];
        PUSH(get_scratch_arena(), *cache, depends);
    }
    return cache->items[node->id];
}

/// Among the `operands` that are views, satisfy `predicate` and depend on a reduction, returns the
/// one whose source has the highest id; or NULL.
static struct node *find_latest_view(struct rewriter *rewriter, struct node **operands, int count,
                                     bool (*predicate)(const struct node *)) {
    struct node *latest = NULL;
    for (int i = 0; i < count; i++) {
        struct node *view = operands[i];
        if (view->kind == NODE_VIEW && predicate(view) && depends_on_reduction(rewriter, view) &&
            (!latest || node_get_source(view)->id > node_get_source(latest)->id))
            latest = view;
    }
    return latest;
}

static bool is_invertible(const struct node *view) {
    return view->access->is_invertible;
}

/// Returns whether the index of `view` depends on every non-unit axis, as for a crop or an
/// upsampling, so that each axis has a memory order.
static bool uses_all_axes(const struct node *view) {
    index_var_set index_vars = shape_get_index_vars(&view->access->index[0]);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] != 1 && !(index_vars & INDEX_VAR_BIT(axis)))
            return false;
    return true;
}

/// Rewrites op(view(x), y) to view(op(x, inverse_view(y))). Returns NULL unless all the new
/// operands have affine offsets.
static struct node *sink_view(struct graph *graph, const struct node *node, struct node **operands,
                              const struct node *view) {
    struct access inverse_access = {
        .index = {view->access->inverse}, .is_invertible = true, .inverse = view->access->index[0]};
    struct node permuted = *node, *new_operands[3];
    permuted.shape = node_get_source(view)->shape;
    for (int i = 0; i < node->operand_count; i++) {
        new_operands[i] =
            operands[i] == view
                ? node_get_source(view)
                : graph_add_view_with_access(graph, operands[i], &permuted.shape, &inverse_access);
        if (!dim_is_affine(view_get_offset(graph, new_operands[i])))
            return NULL;
    }
    return graph_add_view_with_access(graph, graph_copy_node(graph, &permuted, new_operands),
                                      &view->shape, view->access);
}

/// Estimates the absolute stride of `offset` along `axis`.
static double estimate_stride(dim offset, int axis) {
    enum { SAMPLE_DISTANCE = 16 };
    dim stride = 0, sample_index[MAX_RANK] = {0};
    if (dim_get_stride(offset, axis, &stride) && !dim_get_index_vars(stride))
        return fabs(dim_estimate_value(stride));
    sample_index[axis] = SAMPLE_DISTANCE;
    index_var_set all_vars = INDEX_VAR_BIT(MAX_RANK) - 1;
    return fabs(dim_estimate_value(dim_substitute(offset, all_vars, sample_index)) -
                dim_estimate_value(dim_substitute_zeros(offset, all_vars))) /
           SAMPLE_DISTANCE;
}

/// Sets `order` to the axes of `view`, from outermost to innermost in memory. Returns false if they
/// are already in that order.
static bool get_memory_order(const struct graph *graph, const struct node *view, int *order) {
    dim offset = view_get_offset(graph, view);
    double strides[MAX_RANK];
    bool is_reordered = false;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        bool is_indexed = dim_get_index_vars(offset) & INDEX_VAR_BIT(axis);
        strides[axis] = is_indexed ? estimate_stride(offset, axis) : INFINITY;
        int insertion_index = insert_axis_by_stride(order, axis, axis, strides);
        is_reordered |= insertion_index != axis && is_indexed;
    }
    return is_reordered;
}

static struct node *permute_concat(struct graph *graph, const struct node *concat,
                                   struct node **inputs, const int *order) {
    int axis = 0;
    while (order[axis] != concat->axis)
        axis++;
    for (int i = 0; i < concat->operand_count; i++)
        inputs[i] = graph_transpose(graph, inputs[i], order);
    return graph_concat(graph, inputs, concat->operand_count, axis);
}

/// Copies the elementwise, reduce or gather `node`, with its axes and its operands' axes permuted
/// by `order`.
static struct node *permute_node(struct graph *graph, const struct node *node,
                                 struct node **operands, const int *order) {
    struct node permuted = *node;
    struct shape old_index = node->shape;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        permuted.shape.dims[axis] = node->shape.dims[order[axis]];
        old_index.dims[order[axis]] =
            dim_make_index_var(graph->dim_pool, axis, permuted.shape.dims[axis]);
    }
    struct access access = {0};
    if (node->access) {
        access = *node->access;
        access.reduction_extents = shape_substitute_index(&access.reduction_extents, &old_index);
        for (int axis = 0; axis < node->shape.rank; axis++)
            access.index[0].dims[axis] =
                dim_substitute_index(node->access->index[0].dims[order[axis]], &old_index);
        permuted.access = &access;
    }
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = graph_transpose(graph, operands[i], order);
    return graph_copy_node(graph, &permuted, operands);
}

static struct node *sink_operand_views(struct rewriter *rewriter, const struct node *old,
                                       struct node **operands) {
    struct graph *graph = rewriter->graph;
    bool is_gather = old->kind == NODE_GATHER && old->shape.rank == operands[0]->shape.rank;
    if (old->kind != NODE_ELEMENTWISE && old->kind != NODE_CONCAT && old->kind != NODE_REDUCE &&
        !is_gather)
        return NULL;
    if (node_extends_input(old)) // A cache grows in place only in its own layout.
        return NULL;
    int count = is_gather ? 1 : old->operand_count, order[MAX_RANK] = {0};
    struct node *view = find_latest_view(rewriter, operands, count, is_invertible);
    if (view && old->kind == NODE_ELEMENTWISE) {
        struct node *sunk = sink_view(graph, old, operands, view);
        if (sunk)
            return sunk;
    }
    view = find_latest_view(rewriter, operands, count, uses_all_axes);
    if (!view || !get_memory_order(graph, view, order))
        return NULL;
    struct node *permuted = old->kind == NODE_CONCAT ? permute_concat(graph, old, operands, order)
                                                     : permute_node(graph, old, operands, order);
    return graph_inverse_transpose(graph, permuted, order);
}

void sink_transposes(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, sink_operand_views, &(dependence_cache){0});
}
