// Folds constant scales into a contraction's weights, and merges constant biases.
#include "base/error.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

#include <math.h>

/// A contraction with constant weights, plus an optional per-column bias.
struct linear_layer {
    struct node *contraction;
    struct node *bias; ///< Has the contraction's rank, with size 1 along its rows.
};

/// If `x` is a finite constant that varies only along the axes that index the weights, returns it
/// with size 1 along the others; otherwise NULL. An infinite scale would turn a sum of mixed signs
/// into NaN.
static struct node *match_column_constant(struct graph *graph, struct node *x,
                                          const struct node *contraction) {
    index_var_set column_vars = shape_get_index_vars(&contraction->access->index[1]);
    if (node_get_source(x)->kind != NODE_CONSTANT ||
        dim_get_index_vars(view_get_offset(graph, x)) & ~column_vars)
        return NULL;
    struct shape shape = shape_keep_axes(x->shape, column_vars);
    struct shape index = shape_make_identity_index(graph->dim_pool, &shape);
    struct node *column = graph_add_view(graph, x, &shape, &index);
    return column->binding_time == COMPILE_TIME && node_is_finite_constant(x) ? column : NULL;
}

static struct node *scale_weights(struct graph *graph, const struct node *contraction,
                                  struct node *scale) {
    struct node *weights = contraction->operands[1];
    struct shape index = {.rank = scale->shape.rank};
    for (int axis = 0; axis < weights->shape.rank; axis++) {
        dim variable = contraction->access->index[1].dims[axis];
        if (variable != 0 && dim_get_node(variable)->immediate < FIRST_REDUCTION_VAR)
            index.dims[dim_get_node(variable)->immediate] =
                dim_make_index_var(graph->dim_pool, axis, weights->shape.dims[axis]);
    }
    struct node *scaled = graph_add_binary(graph, ELEMENTWISE_MUL, weights,
                                           graph_add_view(graph, scale, &weights->shape, &index));
    int instruction_index = graph->instruction_index;
    graph->instruction_index = contraction->instruction_index;
    struct node *result =
        graph_copy_node(graph, contraction, (struct node *[]){contraction->operands[0], scaled});
    graph->instruction_index = instruction_index;
    return result;
}

/// Folds a multiplication or an addition (`op`) by the per-column constant `column` into `layer`.
static struct linear_layer fold_into_layer(struct graph *graph, struct linear_layer layer,
                                           enum elementwise_op op, struct node *column) {
    if (op == ELEMENTWISE_MUL)
        layer.contraction = scale_weights(graph, layer.contraction, column);
    if (layer.bias)
        layer.bias = graph_add_binary(graph, op, layer.bias, column);
    else if (op == ELEMENTWISE_ADD)
        layer.bias = column;
    return layer;
}

/// Scaling such weights would widen them. Only a matrix product keeps 16-bit weights.
static bool has_narrow_weights(const struct node *contraction) {
    const struct node *weights = node_get_source(contraction->operands[1]);
    return node_widens_weights(weights) && (weights->op == ELEMENTWISE_DEQUANTIZE ||
                                            contraction->access->reduction_extents.rank == 1);
}

/// If the second operand of `contraction` is data in memory times a constant, moves that scale to
/// the first operand, so that the data can be read in place. Otherwise returns NULL.
static struct node *move_scale(struct graph *graph, const struct node *contraction,
                               struct node **operands) {
    const struct node *scaled = node_get_source(operands[1]);
    scalar scale = {0};
    if (!node_is_op(scaled, ELEMENTWISE_MUL) || !node_is_splat(scaled->operands[1], &scale) ||
        !isnormal(scale.floating))
        return NULL;
    const struct node *data = node_get_source(scaled->operands[0]);
    if (data->kind != NODE_INPUT && data->kind != NODE_CONCAT)
        return NULL;
    struct node *a = node_get_source(operands[0]);
    a = graph_add_binary(graph, ELEMENTWISE_MUL, a,
                         graph_add_splat(graph, a->dtype, &a->shape, scale));
    a = graph_apply_view(graph, operands[0], a);
    return graph_copy_node(
        graph, contraction,
        (struct node *[]){a, graph_apply_view(graph, operands[1], scaled->operands[0])});
}

static struct node *fold_node(struct rewriter *rewriter, const struct node *old,
                              struct node **operands) {
    struct graph *graph = rewriter->graph;
    struct linear_layer *layers = rewriter->state; // By old id.
    if (old->kind == NODE_CONTRACT && dtype_is_floating(old->dtype) &&
        operands[1]->binding_time != RUN_TIME && !has_narrow_weights(old))
        return layers[old->id].contraction = graph_copy_node(graph, old, operands);
    if (old->kind == NODE_CONTRACT && dtype_is_floating(old->dtype) &&
        operands[1]->binding_time == RUN_TIME)
        return move_scale(graph, old, operands);
    if (old->kind != NODE_ELEMENTWISE || (old->op != ELEMENTWISE_MUL && old->op != ELEMENTWISE_ADD))
        return NULL;
    for (int i = 0; i < 2; i++) {
        int id = old->operands[i]->id;
        if (!layers[id].contraction || rewriter->use_counts[id] > 1)
            continue;
        struct node *column = match_column_constant(graph, operands[1 - i], layers[id].contraction);
        if (!column)
            continue;
        struct linear_layer layer = layers[old->id] =
            fold_into_layer(graph, layers[id], old->op, column);
        if (!layer.bias)
            return layer.contraction;
        return graph_add_binary(graph, ELEMENTWISE_ADD, layer.contraction,
                                graph_broadcast(graph, layer.bias, &old->shape));
    }
    return NULL;
}

void fold_scale_bias(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, fold_node,
                  NEW_ARRAY(get_scratch_arena(), struct linear_layer, graph->nodes.count));
}
