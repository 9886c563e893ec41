// Prepares a task's rows of A for paired products, and decides which of them may use those.
// paired_weights.h gives the criterion.
#pragma once

#include "jit/codegen/contraction/gemm.h"
#include "jit/codegen/contraction/paired_weights.h"

enum row_class { PAIRED_ROWS, DIRECT_ROWS, ROW_CLASS_COUNT };

/// The rows of a class are packed in tiles, one for each PAIRED_MR rows and k block, so that a
/// register tile reads one stream. These are the offsets in a tile, in f32 elements.
enum {
    PAIRED_MR = 4,
    TILE_CORRECTIONS = 0,    ///< [row]: minus the sum of x0 * x1.
    TILE_SCALES = PAIRED_MR, ///< [row]: what the row has been divided by.
    TILE_ELEMENTS = 16,      ///< [k / lanes, row, lanes]
};

struct paired_rows {
    ir_value tiles[ROW_CLASS_COUNT]; ///< [k block, tile], with these strides in f32 elements.
    dim block_stride;
    int64_t tile_stride;
    /// i64 values: a count, then the indices of that many rows, from the task's first.
    ir_value lists[ROW_CLASS_COUNT];
};

/// Emits the preparation of the current task's rows, which `g->a` must have along k.
struct paired_rows paired_prepare_rows(const struct gemm *g, const struct paired_layout *layout);

/// Returns the address of the element at `offset` in the current batch's packed weights.
struct address paired_get_address(const struct gemm *g, dim offset);
