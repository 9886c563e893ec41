// The pass that gives each contraction the algorithm with the lowest estimated cost.
#include "base/error.h"
#include "hlir/passes/passes.h"

#include "hlir/dot_products.h"

struct selector {
    const struct contraction_algorithm *const *candidates;
    const struct selection_options *options;
    /// By old node id: for a large constant matrix, a product whose weights are all of it.
    const struct node **tied_products;
    bool *is_gathered; ///< By old node id: whether it is the table of a gather during the run.
    /// By old node id: a contraction whose second operand it is, if that is known only at run time.
    const struct node **consuming_products;
};

static const struct contraction_algorithm *
choose_algorithm(const struct selector *selector, const struct node *contraction, bool is_tied) {
    struct selection_options options = *selector->options;
    options.keeps_weight_values = is_tied;
    const struct target *target = options.target;
    const struct contraction_algorithm *best = NULL, *candidate = NULL;
    for (int i = 0; (candidate = selector->candidates[i]); i++)
        if (!candidate->is_attention &&
            candidate->is_applicable(candidate, &options, contraction) &&
            (!best ||
             candidate->min_speedup * candidate->estimate_cycles(candidate, target, contraction) <
                 best->estimate_cycles(best, target, contraction)))
            best = candidate;
    return best;
}

static const struct contraction_algorithm *
find_attention_algorithm(const struct selector *selector) {
    const struct contraction_algorithm *const *candidate = selector->candidates;
    while (!(*candidate)->is_attention)
        candidate++;
    return *candidate;
}

// ---- Tied weights: a table that is both gathered from and multiplied by

/// Returns the axis of the large constant matrix along which the columns of `contraction` lie, if
/// its weights are that matrix or its transpose; or else -1.
static int find_column_axis(const struct node *contraction) {
    const struct node *weights = contraction->operands[1], *matrix = node_get_source(weights);
    const struct access *access = contraction->access;
    if (!matrix->blob || matrix->shape.rank != 2 || !node_is_weighted_gemm(contraction) ||
        access->reduction_vars.rank != 1)
        return -1;
    struct shape index =
        weights == matrix ? access->index[1]
                          : shape_substitute_index(&weights->access->index[0], &access->index[1]);
    int last = contraction->shape.rank - 1;
    for (int axis = 0; axis < 2; axis++)
        if (dim_has_kind(index.dims[axis], DIM_INDEX) &&
            dim_get_node(index.dims[axis])->immediate == last &&
            index.dims[!axis] == access->reduction_vars.dims[0] &&
            matrix->shape.dims[axis] == contraction->shape.dims[last] &&
            matrix->shape.dims[!axis] == access->reduction_extents.dims[0])
            return axis;
    return -1;
}

static bool is_tied_product(const struct selector *selector, const struct node *old) {
    int matrix_id = node_get_source(old->operands[1])->id;
    return selector->tied_products[matrix_id] && selector->is_gathered[matrix_id];
}

/// Returns `gather` as a gather from the packed weights of a product with its table, so that only
/// those are stored; or NULL.
static struct node *gather_from_packed_weights(struct rewriter *rewriter, const struct node *gather,
                                               struct node **operands) {
    const struct selector *selector = rewriter->state;
    const struct node *old_product = selector->tied_products[gather->operands[0]->id];
    if (!old_product || gather->binding_time != RUN_TIME)
        return NULL;
    struct graph *graph = rewriter->graph;
    struct node product = *old_product, *weights = old_product->operands[1];
    weights = weights->kind == NODE_VIEW ? graph_copy_node(graph, weights, operands) : operands[0];
    product.operands = (struct node *[]){old_product->operands[0], weights};
    product.algorithm = choose_algorithm(selector, &product, true);
    if (!product.algorithm->locate_weight)
        return NULL;
    int axis = find_column_axis(old_product);
    const dim *index = gather->access->index[0].dims;
    struct access access = *gather->access;
    struct node *packed = product.algorithm->locate_weight(graph, &product, index[!axis],
                                                           index[axis], &access.index[0]);
    graph->instruction_index = gather->instruction_index;
    if (packed->binding_time != COMPILE_TIME)
        return NULL;
    struct node replacement = *gather;
    replacement.access = &access;
    return graph_copy_node(graph, &replacement, (struct node *[]){packed, operands[1]});
}

// ---- The pass

/// Packs a second operand as soon as it is computed. Kernels run in the order of their nodes, so
/// packing it at its contraction would separate that from the producer of the first operand, with
/// which it could form a tile pipeline.
static struct node *pack_early(struct rewriter *rewriter, const struct node *old,
                               struct node **operands) {
    const struct selector *selector = rewriter->state;
    struct node product = *selector->consuming_products[old->id];
    struct node *operand = graph_copy_node(rewriter->graph, old, operands);
    product.operands = (struct node *[]){product.operands[0], operand};
    product.algorithm = choose_algorithm(selector, &product, false);
    if (product.algorithm->pack_operand && product.block == old->block)
        product.algorithm->pack_operand(rewriter->graph, &product);
    return operand;
}

static struct node *select_algorithm(struct rewriter *rewriter, const struct node *old,
                                     struct node **operands) {
    const struct selector *selector = rewriter->state;
    if (old->kind == NODE_VIEW && selector->consuming_products[old->id])
        return pack_early(rewriter, old, operands);
    if (old->kind == NODE_GATHER)
        return gather_from_packed_weights(rewriter, old, operands);
    if (!node_has_algorithm(old))
        return NULL;
    struct node selected = *old;
    if (old->kind == NODE_ATTENTION) {
        selected.algorithm = find_attention_algorithm(selector);
        return graph_copy_node(rewriter->graph, &selected, operands);
    }
    selected.operands = operands;
    struct node *dot_products = lower_to_dot_products(rewriter->graph, &selected);
    if (dot_products)
        return dot_products;
    selected.algorithm = choose_algorithm(selector, &selected, is_tied_product(selector, old));
    if (selected.algorithm->pad_input)
        operands[0] = selected.algorithm->pad_input(rewriter->graph, &selected);
    if (selected.algorithm->pack_operand)
        operands[1] = selected.algorithm->pack_operand(rewriter->graph, &selected);
    return graph_copy_node(rewriter->graph, &selected, operands);
}

void select_algorithms(const struct graph *graph, struct graph *result,
                       const struct contraction_algorithm *const *candidates,
                       const struct selection_options *options) {
    struct selector selector = {
        candidates, options,
        NEW_ARRAY(get_scratch_arena(), const struct node *, graph->nodes.count),
        NEW_ARRAY(get_scratch_arena(), bool, graph->nodes.count),
        NEW_ARRAY(get_scratch_arena(), const struct node *, graph->nodes.count)};
    FOR_EACH (node, graph->nodes) {
        const struct node *weights = (*node)->kind == NODE_CONTRACT ? (*node)->operands[1] : NULL;
        if (weights && weights->binding_time == RUN_TIME)
            selector.consuming_products[weights->id] = *node;
        else if (weights && find_column_axis(*node) >= 0)
            selector.tied_products[node_get_source(weights)->id] = *node;
        else if ((*node)->kind == NODE_GATHER && (*node)->binding_time == RUN_TIME)
            selector.is_gathered[(*node)->operands[0]->id] = true;
    }
    graph_rewrite(graph, result, select_algorithm, &selector);
}
