// Moves a sum over rows ahead of a pointwise contraction whose input has fewer channels.
#include "hlir/passes/passes.h"

enum { MIN_ROW_COUNT = 16 }; // Per sum, so that the second contraction is cheap.

/// Returns whether each output row of the contraction `node` depends only on the same input row.
static bool is_pointwise(struct graph *graph, const struct node *node) {
    int last = node->shape.rank - 1;
    struct shape index = shape_make_identity_index(graph->dim_pool, &node->shape),
                 input_shape = node->shape;
    index.dims[last] = node->access->reduction_vars.dims[0];
    input_shape.dims[last] = node->access->reduction_extents.dims[0];
    return node->access->reduction_extents.rank == 1 &&
           shape_equal(&index, &node->access->index[0]) &&
           shape_equal(&input_shape, &node->operands[0]->shape) &&
           !(shape_get_index_vars(&node->access->index[1]) & (INDEX_VAR_BIT(last) - 1));
}

/// Returns whether `sum` reduces only over rows of `contraction`, the same rows for each column.
static bool is_row_sum(struct graph *graph, const struct node *sum,
                       const struct node *contraction) {
    int last = sum->shape.rank - 1;
    struct shape rows = shape_from_dims(sum->access->index[0].dims, last);
    return sum->op == ELEMENTWISE_ADD && sum->shape.dims[last] == contraction->shape.dims[last] &&
           sum->access->index[0].dims[last] ==
               dim_make_index_var(graph->dim_pool, last, sum->shape.dims[last]) &&
           !((shape_get_index_vars(&rows) | shape_get_index_vars(&sum->access->reduction_extents)) &
             INDEX_VAR_BIT(last));
}

static struct node *hoist_reduction(struct rewriter *rewriter, const struct node *old,
                                    struct node **operands) {
    struct graph *graph = rewriter->graph;
    const struct node *contraction = old->kind == NODE_REDUCE ? operands[0] : NULL;
    if (!contraction || !node_is_weighted_gemm(contraction) || !is_pointwise(graph, contraction) ||
        !is_row_sum(graph, old, contraction) || node_estimate_reduction_size(old) < MIN_ROW_COUNT)
        return NULL;
    int last = old->shape.rank - 1;
    struct shape sum_shape = old->shape;
    sum_shape.dims[last] = contraction->access->reduction_extents.dims[0];
    if (sum_shape.dims[last] >= old->shape.dims[last])
        return NULL;
    struct access sum_access = *old->access, contraction_access = *contraction->access;
    sum_access.index[0].dims[last] =
        dim_make_index_var(graph->dim_pool, last, sum_shape.dims[last]);
    contraction_access.index[0] = shape_make_identity_index(graph->dim_pool, &sum_shape);
    contraction_access.index[0].dims[last] = contraction_access.reduction_vars.dims[0];
    struct node *sums =
        graph_reduce(graph, ELEMENTWISE_ADD, contraction->operands[0], &sum_shape, &sum_access);
    return graph_contract(graph, sums, contraction->operands[1], &old->shape, &contraction_access);
}

void hoist_reductions(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, hoist_reduction, NULL);
}
