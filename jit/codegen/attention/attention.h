// The generator for NODE_ATTENTION (hlir/attention.h): one pass over the keys and values, with an
// online softmax, so that the scores never leave the L1 cache.
//
// Each row keeps the maximum of its scores so far, and the sums of its weights and of its weighted
// values, relative to that. For each block of keys:
//
//     new_maximum = max(maximum, scores)
//     weights     = exp(scores - new_maximum)
//     correction  = exp(maximum - new_maximum)
//     sum         = sum * correction + sum of weights
//     result      = result * correction + weights @ values
//
// The result is divided by the sum at the end.
#pragma once

#include "hlir/attention.h"
#include "jit/codegen/expression_graph.h"

#include <float.h>

/// Finite, so that a row's leading scores of -infinity get a weight of 0, and not NaN.
#define INITIAL_MAXIMUM (-FLT_MAX)

/// The state of an attention kernel during code generation.
struct attention {
    struct emitter *e;
    const struct fusion_group *group;
    const struct node *node;
    int row_axis, panel_width;
    struct ir_type type; ///< A full vector of f32.
    dim key_count;
    int64_t key_features, value_features;
    struct region region; ///< Of the result, for the current task.
};

// ---- panels.c

/// Emits the current task with a row in each lane.
void attention_emit_panels(const struct attention *a);

// ---- attention.c

/// Returns [first, min(first + length, end)).
struct interval attention_make_block(const struct attention *a, dim first, int64_t length, dim end);

/// Computes the `indices` of the queries, keys or values into `tile`.
void attention_copy_operand(const struct attention *a, enum attention_operand operand,
                            struct interval indices, ir_value tile, int64_t row_stride);

/// Returns the address of an operand that is in memory, at the task's first batch index.
struct address attention_get_address(const struct attention *a, enum attention_operand operand);

/// Applies the epilogue to `rows`, whose results are in `tile`.
void attention_store_rows(const struct attention *a, struct interval rows, ir_value tile,
                          int64_t row_stride);

/// Load or store the vector at `offset` from `pointer`.
ir_value attention_load(const struct attention *a, ir_value pointer, dim offset);
void attention_store(const struct attention *a, ir_value value, ir_value pointer, dim offset);

/// Fills `count` elements, a multiple of the lane count, with `value`.
void attention_fill(const struct attention *a, ir_value pointer, dim count, double value);

/// Returns `count` elements of scratch memory.
ir_value attention_allocate(const struct attention *a, dim count);

/// Returns the score for `product`. `bias` and `gate` are 0 if they are absent.
ir_value attention_apply_masks(const struct attention *a, ir_value product, ir_value bias,
                               ir_value gate);

/// Returns exp(score - maximum).
ir_value attention_emit_weight(const struct attention *a, ir_value score, ir_value maximum);

/// Returns `factor`, a weight or a correction, as it multiplies the values.
ir_value attention_sanitize_factor(const struct attention *a, ir_value factor);

/// Returns the factor that normalises the result of a row whose weights add up to `sum`.
ir_value attention_invert_sum(const struct attention *a, ir_value sum);
