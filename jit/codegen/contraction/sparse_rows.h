// Marks the elements of A that a sparse GEMM (sparse_gemm.c) must multiply.
#pragma once

#include "jit/codegen/contraction/gemm.h"

/// Returns the value of A whose products may be skipped, as f32[1]. That is 0, or if one of
/// `weights` is not finite NaN, which no value equals.
struct node *graph_find_skipped_value(struct graph *graph, struct node *weights);

/// A k block is up to SPARSE_BLOCK_SIZE channels of one tap. A tap is an index on the outer
/// reduction axes, and a channel one on the innermost.
struct sparse_rows {
    const struct gemm *g;
    dim row_count, row_capacity;
    int64_t tap_count, channel_count, blocks_per_tap;
    ir_value offsets; ///< i64[row]: in A, of the first k.
    ir_value masks;   ///< i64[tap, block, row]: bit i is set if the block's element i is marked.
};

/// Emits the marking of the current task's rows, which `g->a` must have along k.
struct sparse_rows sparse_mark_rows(const struct gemm *g);

/// Returns a generic pointer to `channel` of `tap` in A, to which a row's offset must be added.
ir_value sparse_locate_channel(const struct sparse_rows *rows, dim tap, dim channel);

/// Returns a generic pointer to the rows' masks for `block` of `tap`.
ir_value sparse_locate_masks(const struct sparse_rows *rows, dim tap, dim block);
