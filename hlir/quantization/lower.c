// The traversal of the "quantize" pass, and its rules for elementwise nodes.
#include "hlir/quantization/quantization.h"

#include <float.h>
#include <math.h>

/// Returns `x` with size 1 along the axes on which it does not depend.
static struct node *remove_broadcast(struct graph *graph, struct node *x) {
    struct shape shape = shape_keep_axes(x->shape, dim_get_index_vars(view_get_offset(graph, x)));
    struct shape index = shape_make_identity_index(graph->dim_pool, &shape);
    return graph_add_view(graph, x, &shape, &index);
}

/// Applies `op` to two broadcast parameters, before broadcasting them.
static struct node *combine_parameters(struct graph *graph, enum elementwise_op op, struct node *a,
                                       struct node *b) {
    struct node *compact_a = remove_broadcast(graph, a);
    return graph_broadcast(
        graph, fold_broadcast_binary(graph, op, compact_a, remove_broadcast(graph, b)), &a->shape);
}

static bool is_constant(const struct node *node) {
    return node_get_source(node)->kind == NODE_CONSTANT;
}

/// Returns the contraction of `sums`, which may have had a correction subtracted.
static const struct node *get_uncorrected_sums(const struct node *sums) {
    return node_is_op(sums, ELEMENTWISE_SUB) ? sums->operands[0] : sums;
}

/// Returns whether `node` is `op` on the sums of an integer contraction, and its other operands are
/// known before a run.
static bool is_op_of_sums(const struct node *node, enum elementwise_op op) {
    bool matches = node_is_op(node, op) &&
                   node_is_integer_contraction(get_uncorrected_sums(node->operands[0]));
    for (int i = 1; matches && i < node->operand_count; i++)
        matches = node_get_source(node->operands[i])->binding_time != RUN_TIME;
    return matches;
}

/// Folds a constant i32 `bias` into the offset of the integer sums in `x`.
static struct node *fold_bias(struct graph *graph, const struct node *x, struct node *bias) {
    if (!is_constant(bias) || !is_op_of_sums(x, ELEMENTWISE_SUB))
        return NULL;
    return graph_add_binary(graph, ELEMENTWISE_SUB, x->operands[0],
                            combine_parameters(graph, ELEMENTWISE_SUB, x->operands[1], bias));
}

// ---- Quantising

static bool are_equal_splats(const struct node *a, const struct node *b) {
    return node_is_splat(a, NULL) && node_get_source(a) == node_get_source(b);
}

/// `state` is the struct quantized whose parameters `node` must have been dequantised with.
static struct node *remove_dequantization(struct node *node, const void *state) {
    const struct quantized *target = state;
    return node_is_op(node, ELEMENTWISE_DEQUANTIZE) &&
                   are_equal_splats(node->operands[1], target->scale) &&
                   are_equal_splats(node->operands[2], target->zero_point)
               ? node->operands[0]
               : NULL;
}

/// If `x` is dequantised sums plus an optional bias, returns its quantisation to `target` with one
/// multiplication; otherwise NULL.
static struct node *requantize_sums(struct graph *graph, struct node *x,
                                    const struct quantized *target) {
    struct node *bias = node_is_op(x, ELEMENTWISE_ADD) ? x->operands[1] : NULL;
    x = bias ? x->operands[0] : x;
    if (!is_op_of_sums(x, ELEMENTWISE_DEQUANTIZE) || !is_constant(target->scale) ||
        (bias && !is_constant(bias)))
        return NULL;
    struct node *multiplier =
        combine_parameters(graph, ELEMENTWISE_DIV, x->operands[1], target->scale);
    bias = bias ? combine_parameters(graph, ELEMENTWISE_DIV, bias, x->operands[1]) : NULL;
    if (!node_is_finite_constant(multiplier) || (bias && !node_is_finite_constant(bias)))
        return NULL;
    struct node *one = graph_add_splat(graph, KILN_F32, &x->shape, (scalar){.floating = 1});
    struct node *sums =
        graph_add_quantization(graph, ELEMENTWISE_DEQUANTIZE, x->operands[0], one, x->operands[2]);
    return graph_add_quantization(graph, ELEMENTWISE_QUANTIZE,
                                  bias ? graph_add_binary(graph, ELEMENTWISE_ADD, sums, bias)
                                       : sums,
                                  multiplier, target->zero_point);
}

/// Quantises a residual sum by multiplying by the reciprocal of the scale, or returns NULL.
static struct node *requantize_residual(struct graph *graph, struct node *x,
                                        const struct quantized *target) {
    if (!node_is_op(x, ELEMENTWISE_ADD) || !node_dequantizes_activations(x->operands[0]) ||
        !node_dequantizes_activations(x->operands[1]))
        return NULL;
    struct node *one = graph_add_splat(graph, KILN_F32, &x->shape, (scalar){.floating = 1});
    return graph_add_quantization(graph, ELEMENTWISE_QUANTIZE, x,
                                  fold_broadcast_binary(graph, ELEMENTWISE_DIV, one, target->scale),
                                  target->zero_point);
}

/// Quantisation with a positive scale is monotonic, so up to `bound_count` bounds on `x`, such as a
/// ReLU's, can be applied after it.
static struct node *requantize_bounded(struct graph *graph, struct node *x,
                                       const struct quantized *target, int bound_count) {
    scalar bound = {0};
    if (bound_count == 0 || !(node_is_op(x, ELEMENTWISE_MAX) || node_is_op(x, ELEMENTWISE_MIN)) ||
        !node_is_splat(x->operands[1], &bound) || isnan(bound.floating)) {
        struct node *result = requantize_sums(graph, x, target);
        return result ? result : requantize_residual(graph, x, target);
    }
    struct node *unbounded = requantize_bounded(graph, x->operands[0], target, bound_count - 1);
    if (!unbounded)
        return NULL;
    struct node *one = graph_add_splat(graph, KILN_F32, &x->shape, (scalar){.floating = 1});
    struct node *scaled_bound =
        fold_broadcast_binary(graph, ELEMENTWISE_DIV, x->operands[1], target->scale);
    return graph_add_binary(
        graph, x->op, unbounded,
        graph_fold(graph, graph_add_quantization(graph, ELEMENTWISE_QUANTIZE, scaled_bound, one,
                                                 target->zero_point)));
}

/// Returns a cheaper form of the quantisation of `x` to `target`, or NULL.
static struct node *simplify_quantization(struct graph *graph, struct node *x,
                                          const struct quantized *target) {
    scalar scale = {0};
    if (!node_is_splat(target->scale, &scale) ||
        !(scale.floating >= FLT_MIN && scale.floating < 0x1p100))
        return requantize_sums(graph, x, target);
    struct node *values = map_sources(graph, x, remove_dequantization, target);
    return values ? values : requantize_bounded(graph, x, target, 2);
}

/// Activations are u8, which is what the multipliers take. An i8 result is that with its signedness
/// flipped, which consumers undo.
static struct node *lower_quantization(struct graph *graph, const struct node *node) {
    struct node *x = node->operands[0], *zero_point = node->operands[2], *result = NULL;
    if (node->dtype == KILN_I8)
        zero_point = flip_signedness(graph, zero_point);
    scalar multiplier = {0};
    if (node->op == ELEMENTWISE_QUANTIZE && node_is_op(x, ELEMENTWISE_DIV) &&
        node_is_splat(node->operands[1], &multiplier) && multiplier.floating == 1)
        result = simplify_quantization(graph, x->operands[0],
                                       &(struct quantized){NULL, x->operands[1], zero_point});
    if (!result)
        result = graph_add_quantization(graph, node->op, x, node->operands[1], zero_point);
    return node->dtype == KILN_I8 ? flip_signedness(graph, result) : result;
}

static struct node *dequantize_unsigned(struct graph *graph, const struct node *node) {
    struct node *values =
        node->operands[0]->dtype == KILN_I8 ? find_unsigned_form(graph, node->operands[0]) : NULL;
    return values ? graph_add_quantization(graph, ELEMENTWISE_DEQUANTIZE, values, node->operands[1],
                                           flip_signedness(graph, node->operands[2]))
                  : NULL;
}

// ---- The pass

static struct node *lower_node(struct graph *graph, const struct node *node) {
    if (node->kind == NODE_CONTRACT)
        return lower_to_integer_contraction(graph, node);
    if (node->kind == NODE_GATHER)
        return gather_before_widening(graph, node);
    switch (node->kind == NODE_ELEMENTWISE ? node->op : ELEMENTWISE_COPY) {
    case ELEMENTWISE_ADD: return fold_bias(graph, node->operands[0], node->operands[1]);
    case ELEMENTWISE_QUANTIZE:
    case ELEMENTWISE_REQUANTIZE: return lower_quantization(graph, node);
    case ELEMENTWISE_DEQUANTIZE: return dequantize_unsigned(graph, node);
    default: return NULL;
    }
}

static struct node *rewrite_node(struct rewriter *rewriter, const struct node *old,
                                 struct node **operands) {
    // Each consumer dequantises for itself, so that the 8-bit tensor is the one that is stored.
    for (int i = 0; old->kind != NODE_VIEW && i < old->operand_count; i++) {
        if (node_dequantizes_activations(operands[i]) &&
            rewriter->use_counts[old->operands[i]->id] > 1) {
            struct node copy = *operands[i];
            copy.copy_id = old->id;
            operands[i] = graph_add_node(rewriter->graph, &copy);
        }
    }
    struct node *node = graph_copy_node(rewriter->graph, old, operands);
    struct node *lowered =
        node->binding_time == RUN_TIME ? lower_node(rewriter->graph, node) : NULL;
    return lowered ? lowered : node;
}

void lower_quantized_ops(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, rewrite_node, NULL);
}
