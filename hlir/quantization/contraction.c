// Contractions of quantised operands as integer contractions of u8 by i8.
//
// With zero points a0 and w0, and k terms in each sum:
//
//     sum((a - a0) * (w - w0)) = sum(a * w) - a0 * (sum(w) - k * w0) - w0 * sum(a)
//
// The second term is usually a constant, and w0 is usually 0.
#include "hlir/quantization/quantization.h"

#include "hlir/weight_layout.h"

/// A longer sum of products of differences, each up to 255, could overflow i32.
enum { MAX_SCALED_K = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

/// Returns `parameter`, which has the shape of operand `i`, by the index of the result and with
/// size 1 where it does not vary. Returns NULL if it varies within a sum.
static struct node *index_by_result(struct graph *graph, const struct node *contraction, int i,
                                    struct node *parameter) {
    struct shape index = contraction->access->index[i];
    index_var_set index_vars =
        dim_get_index_vars(dim_substitute_index(view_get_offset(graph, parameter), &index));
    if (index_vars >> FIRST_REDUCTION_VAR)
        return NULL;
    struct shape shape = shape_keep_axes(contraction->shape, index_vars);
    for (int axis = 0; axis < index.rank; axis++)
        index.dims[axis] = dim_substitute_zeros(index.dims[axis], ~index_vars);
    return graph_add_view(graph, parameter, &shape, &index);
}

/// Matches operand `i`. The parameters are as index_by_result returns them, and the zero point is
/// i32.
static bool match_operand(struct graph *graph, const struct node *contraction, int i,
                          struct quantized *match) {
    if (!match_quantized(graph, contraction->operands[i], i ? KILN_I8 : KILN_U8, match))
        return false;
    match->scale = index_by_result(graph, contraction, i, match->scale);
    struct node *zero_point = index_by_result(graph, contraction, i, match->zero_point);
    if (!match->scale || !zero_point)
        return false;
    struct node *wide = graph_fold(graph, graph_cast(graph, node_get_source(zero_point), KILN_I32));
    match->zero_point = graph_apply_view(graph, zero_point, wide);
    return true;
}

/// Returns the sum of w - w0 over each column.
static struct node *sum_weights(struct graph *graph, const struct node *contraction,
                                const struct quantized *weights) {
    struct shape shape = contraction_get_batch_shape(contraction);
    shape.dims[shape.rank - 1] = contraction->shape.dims[shape.rank - 1];
    struct node *sums =
        graph_reshape(graph, graph_sum_columns(graph, contraction, weights->values), &shape);
    scalar k_size = {.integer = shape_count_elements(&contraction->access->reduction_extents)};
    struct node *k_splat = graph_add_splat(graph, KILN_I32, &weights->zero_point->shape, k_size);
    return fold_broadcast_binary(
        graph, ELEMENTWISE_SUB, sums,
        fold_broadcast_binary(graph, ELEMENTWISE_MUL, weights->zero_point, k_splat));
}

/// Returns the sum of the elements of `a` that each row reads.
static struct node *sum_rows(struct graph *graph, const struct node *contraction, struct node *a) {
    struct access access = *contraction->access;
    struct shape shape = a->shape;
    access.index[1] = (struct shape){0};
    while (shape.rank < contraction->shape.rank) {
        shape_append(&shape, 1);
        shape_append(&access.index[0], 0);
    }
    a = graph_cast(graph, graph_reshape(graph, a, &shape), KILN_I32);
    shape = shape_keep_axes(contraction->shape, shape_get_index_vars(&access.index[0]));
    return graph_reduce(graph, ELEMENTWISE_ADD, a, &shape, &access);
}

/// A depthwise contraction has few weights, so they absorb their zero point, as i16.
static struct node *center_weights(struct graph *graph, const struct node *contraction) {
    struct quantized weights = {0};
    match_quantized(graph, contraction->operands[1], KILN_I8, &weights);
    return graph_add_binary(graph, ELEMENTWISE_SUB, graph_cast(graph, weights.values, KILN_I16),
                            graph_cast(graph, weights.zero_point, KILN_I16));
}

/// The sum of products is `sums` - `offset`.
struct offset_sums {
    struct node *sums, *offset;
};

static struct offset_sums contract_integers(struct graph *graph, const struct node *contraction,
                                            const struct quantized *a, const struct quantized *w) {
    bool is_depthwise = contraction_is_depthwise(contraction);
    // These precede the contraction, so that its consumers become its epilogue.
    struct node *offset = node_is_zeros(a->zero_point)
                              ? a->zero_point
                              : fold_broadcast_binary(graph, ELEMENTWISE_MUL, a->zero_point,
                                                      sum_weights(graph, contraction, w));
    struct node *row_offset = is_depthwise || node_is_zeros(w->zero_point)
                                  ? NULL
                                  : fold_broadcast_binary(graph, ELEMENTWISE_MUL, w->zero_point,
                                                          sum_rows(graph, contraction, a->values));
    struct node integer = *contraction;
    integer.dtype = KILN_I32;
    integer.allows_int8 = false;
    struct node *operands[] = {a->values,
                               is_depthwise ? center_weights(graph, contraction) : w->values};
    struct node *sums = graph_copy_node(graph, &integer, operands);
    if (row_offset)
        sums = fold_broadcast_binary(graph, ELEMENTWISE_SUB, sums, row_offset);
    return (struct offset_sums){sums, graph_broadcast(graph, offset, &sums->shape)};
}

static bool is_supported(const struct node *contraction) {
    const struct shape *extents = &contraction->access->reduction_extents;
    return contraction->operands[1]->binding_time != RUN_TIME && extents->rank > 0 &&
           (contraction->dtype == KILN_I32 || shape_count_elements(extents) <= MAX_SCALED_K);
}

struct node *lower_to_integer_contraction(struct graph *graph, const struct node *node) {
    struct quantized a = {0}, w = {0};
    if (!is_supported(node) || !match_operand(graph, node, 0, &a) ||
        !match_operand(graph, node, 1, &w))
        return NULL;
    struct node *scale = fold_broadcast_binary(graph, ELEMENTWISE_MUL, a.scale, w.scale);
    struct offset_sums result = contract_integers(graph, node, &a, &w);
    if (node->dtype == KILN_I32)
        return fold_broadcast_binary(graph, ELEMENTWISE_SUB, result.sums, result.offset);
    return graph_add_quantization(graph, ELEMENTWISE_DEQUANTIZE, result.sums,
                                  graph_broadcast(graph, scale, &node->shape), result.offset);
}
