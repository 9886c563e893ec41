// Internal interface of the "quantize" pass, which computes on quantised tensors without first
// converting them to f32. hlir/passes/passes.h lists its rewrites.
#pragma once

#include "hlir/passes/passes.h"
#include "hlir/view.h"

/// The tensor (values - zero_point) * scale. All three have its shape.
struct quantized {
    struct node *values, *scale, *zero_point;
};

// ---- tensors.c

/// Returns `op` of `a` and `b`, folded if they are small constants. They have the same rank, and
/// along each axis the same size or size 1.
struct node *fold_broadcast_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                                   struct node *b);

/// Returns the i8 `x` plus 128 as u8, or the u8 `x` minus 128 as i8. Doing so to both the values
/// and the zero point leaves a tensor unchanged.
struct node *flip_signedness(struct graph *graph, struct node *x);

/// Returns the u8 tensor that the i8 `x` was flipped from, or NULL.
struct node *find_unsigned_form(struct graph *graph, struct node *x);

/// Returns the replacement for `node`, or NULL.
typedef struct node *source_mapper(struct node *node, const void *state);

/// If `node` only moves, or takes maxima of, tensors that `mapper` replaces, returns the same
/// function of the replacements; otherwise NULL.
struct node *map_sources(struct graph *graph, struct node *node, source_mapper *mapper,
                         const void *state);

/// Returns whether `node` is an 8-bit tensor that was dequantised, or cast to i32 with an optional
/// zero point, and then viewed or padded with zeros. If so, fills `match` with values of `dtype`.
bool match_quantized(struct graph *graph, struct node *node, kiln_dtype dtype,
                     struct quantized *match);

// ---- The rules. `node` has operands in `graph`. Each returns its replacement, or NULL.

struct node *lower_to_integer_contraction(struct graph *graph, const struct node *node);
struct node *gather_before_widening(struct graph *graph, const struct node *node);

// ---- weight_kernels.c: builtin kernels, which the evaluator runs far faster than primitives.

/// flip_signedness, for a tensor in memory.
struct node *graph_flip_bytes(struct graph *graph, struct node *x);

/// Quantises f32 `weights` of the shape [k, column] to i8, symmetrically and per column. The scale
/// is NaN for a column that is not finite.
struct quantized graph_quantize_columns(struct graph *graph, struct node *weights);
