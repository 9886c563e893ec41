// The passes over the primitive graph. Each fills the empty graph `result` from `graph`, preserves
// semantics, and is optional. hlir/pipeline.c defines their order.
#pragma once

#include "hlir/algorithm.h"
#include "hlir/rewrite.h"

/// Pass "fold": evaluates small constant nodes and removes identity operations. After it, nodes
/// that depend only on constants are computed before any run.
void fold_constants(const struct graph *graph, struct graph *result);

/// Applies the rules of fold_constants to `node` alone, for a later pass that has just added it.
struct node *graph_fold(struct graph *graph, struct node *node);

/// A rule of fold_constants. If the elementwise `node` is a step of a GELU that is written with erf
/// or tanh, returns it in terms of normal_cdf or sigmoid, which are cheaper. Otherwise returns
/// NULL.
struct node *simplify_activation(struct graph *graph, const struct node *node);

/// Pass "layout": sinks the transposes and reshapes that follow a contraction or reduction towards
/// the outputs, where most cancel. This keeps consecutive convolutions channels-last.
///
///     f(transpose(x)) -> transpose(f(x))
void sink_transposes(const struct graph *graph, struct graph *result);

/// Pass "affine": folds constant scales into a contraction's weights, and merges constant biases.
/// It matches only what fold_constants and sink_transposes have made adjacent to the contraction.
///
///     (x @ w + b) * s + c -> x @ (w * s) + (b * s + c)
///     q @ (cache * s)     -> (q * s) @ cache
void fold_scale_bias(const struct graph *graph, struct graph *result);

/// Pass "squeeze": moves a sum over rows, as in squeeze-and-excitation, ahead of a pointwise
/// contraction whose input has fewer channels than its output.
///
///     sum_rows(x @ w) -> sum_rows(x) @ w
void hoist_reductions(const struct graph *graph, struct graph *result);

/// For the int8 precision only: rounds the operands of f32 products with a constant matrix to 8
/// bits, the weights per column and the other operand per row. It precedes lower_quantized_ops.
void insert_quantization(const struct graph *graph, struct graph *result);

/// Pass "quantize": computes on quantised tensors directly. It matches only what sink_transposes
/// has made adjacent to a contraction.
///
///     dequantize(a) @ dequantize(w)          -> dequantize(a @ w), with exact i32 sums
///     quantize(dequantize(sums) + bias)      -> one multiplication and one rounding
///     quantize(max_pool(dequantize(a)))      -> max_pool(a), and likewise for views and concats
///     gather(dequantize(table))              -> dequantize(gather(table))
void lower_quantized_ops(const struct graph *graph, struct graph *result);

/// Pass "narrow": moves a short slice ahead of the nodes that only it reads. A classifier that
/// takes one token's state then computes only that row of its last layer.
///
///     f(x @ w)[0] -> f(x[0] @ w)
void narrow_to_demand(const struct graph *graph, struct graph *result);

/// Pass "heads": makes the batch indices that share a run-time matrix into rows of one product,
/// which reads it once. Exporters repeat a key or value head for each query head of its group.
///
///     q[h] @ k[h / n] -> q[g, j] @ k[g], for h = g * n + j
void group_heads(const struct graph *graph, struct graph *result);

/// Pass "attention": makes one node (hlir/attention.h) of two products and the softmax between
/// them, if nothing else reads the scores or the weights. The scores may be scaled by constants,
/// added to and selected from, and a NaN in the softmax may be replaced with 0.
///
///     softmax(q @ k * scale + mask) @ v -> attention(q * scale, k, v, mask)
void fuse_attention(const struct graph *graph, struct graph *result);

/// Pass "spread": splits a long reduction with few outputs into partial reductions that can run in
/// parallel. The split depends only on the sizes, not on the thread count.
///
///     reduce(x[i] for i) -> reduce(reduce(x[p * chunk_size + j] for j) for p)
///
/// A contraction with few rows and columns is split along k in the same way.
void split_reductions(const struct graph *graph, struct graph *result);

/// Sets the algorithm of each contraction to one of `candidates`, a NULL-terminated list, or lowers
/// it to dot products. A gather from a contraction's weights then reads their packed form, if that
/// has the same values. This pass is the last, and cannot be disabled.
void select_algorithms(const struct graph *graph, struct graph *result,
                       const struct contraction_algorithm *const *candidates,
                       const struct selection_options *options);
