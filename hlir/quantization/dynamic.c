// The pass that implements the int8 precision.
#include "hlir/quantization/quantization.h"
#include "hlir/weight_layout.h"

#include <float.h>

/// Below this many weights in a column or in a row, quantising costs more than it saves.
enum { MIN_K_SIZE = 64, MIN_COLUMN_COUNT = 64 };

static struct node *apply_with_constant(struct graph *graph, enum elementwise_op op, struct node *x,
                                        double value) {
    return graph_add_binary(
        graph, op, x,
        graph_add_splat(graph, KILN_F32, &x->shape, scalar_from_double(value, KILN_F32)));
}

/// Rounds each row of `x` along `axis` to 256 values that span it and include 0. A NaN or an
/// infinity makes the row's scale the same.
static struct node *round_rows(struct graph *graph, struct node *x, int axis) {
    struct node *low = graph_reduce_axes(graph, ELEMENTWISE_MIN, x, INDEX_VAR_BIT(axis));
    struct node *high = graph_reduce_axes(graph, ELEMENTWISE_MAX, x, INDEX_VAR_BIT(axis));
    // Dividing first keeps the range finite.
    low =
        apply_with_constant(graph, ELEMENTWISE_MUL,
                            apply_with_constant(graph, ELEMENTWISE_MIN, low, 0), -1.0 / UINT8_MAX);
    high =
        apply_with_constant(graph, ELEMENTWISE_MUL,
                            apply_with_constant(graph, ELEMENTWISE_MAX, high, 0), 1.0 / UINT8_MAX);
    struct node *scale = apply_with_constant(
        graph, ELEMENTWISE_MAX, graph_add_binary(graph, ELEMENTWISE_ADD, low, high), FLT_MIN);
    struct node *one = graph_add_splat(graph, KILN_F32, &scale->shape, (scalar){.floating = 1});
    struct node *inverse = graph_add_binary(graph, ELEMENTWISE_DIV, one, scale);
    struct node *zero_point = graph_add_quantization(
        graph, ELEMENTWISE_QUANTIZE, apply_with_constant(graph, ELEMENTWISE_MUL, low, UINT8_MAX),
        inverse, graph_add_splat(graph, KILN_U8, &scale->shape, (scalar){0}));
    zero_point = graph_broadcast(graph, zero_point, &x->shape);
    struct node *values = graph_add_quantization(
        graph, ELEMENTWISE_QUANTIZE, x, graph_broadcast(graph, inverse, &x->shape), zero_point);
    return graph_add_quantization(graph, ELEMENTWISE_DEQUANTIZE, values,
                                  graph_broadcast(graph, scale, &x->shape), zero_point);
}

/// Returns the axis of the first operand whose rows a product with one matrix sums over, or -1.
static int find_summed_axis(const struct node *contraction) {
    if (!node_is_weighted_gemm(contraction))
        return -1;
    const struct access *access = contraction->access;
    struct shape batch = contraction_get_batch_shape(contraction);
    if (access->reduction_extents.rank != 1 || shape_count_elements(&batch) != 1 ||
        access->reduction_extents.dims[0] < MIN_K_SIZE ||
        contraction->shape.dims[contraction->shape.rank - 1] < MIN_COLUMN_COUNT)
        return -1;
    int last = access->index[0].rank - 1;
    return access->index[0].dims[last] == access->reduction_vars.dims[0] ? last : -1;
}

static struct node *quantize_contraction(struct rewriter *rewriter, const struct node *old,
                                         struct node **operands) {
    struct graph *graph = rewriter->graph;
    int axis = old->binding_time == RUN_TIME ? find_summed_axis(old) : -1;
    if (axis < 0 || node_is_op(node_get_source(operands[1]), ELEMENTWISE_DEQUANTIZE))
        return NULL;
    struct node product = *graph_copy_node(graph, old, operands);
    struct access access = *product.access;
    int column_axis = product.shape.rank - 1;
    struct shape matrix = {2, {access.reduction_extents.dims[0], product.shape.dims[column_axis]}};
    struct quantized weights = graph_quantize_columns(
        graph, graph_reshape(graph, graph_arrange_by_k(graph, &product, operands[1]), &matrix));
    access.index[1] =
        (struct shape){2,
                       {access.reduction_vars.dims[0],
                        dim_make_index_var(graph->dim_pool, column_axis, matrix.dims[1])}};
    product.access = &access;
    struct node *rows = round_rows(graph, operands[0], axis);
    return graph_copy_node(
        graph, &product,
        (struct node *[]){rows,
                          graph_add_quantization(graph, ELEMENTWISE_DEQUANTIZE, weights.values,
                                                 weights.scale, weights.zero_point)});
}

void insert_quantization(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, quantize_contraction, NULL);
}
