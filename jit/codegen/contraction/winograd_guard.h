// Finds the tiles where Winograd's algorithm would be inaccurate.
// jit/codegen/contraction/winograd_accuracy.h gives the criterion.
#pragma once

#include "jit/codegen/contraction/winograd_accuracy.h"
#include "jit/codegen/loop_position.h"

/// The index variables of a 3x3 convolution, within one group.
enum { BATCH, Y, X, OUTPUT, TAP_Y = FIRST_REDUCTION_VAR, TAP_X, INPUT };

struct winograd_guard {
    struct address ratios;        ///< By the first pixel of each tile.
    struct address sensitivities; ///< By OUTPUT.
};

/// Emits the computation of the ratio of each tile in `pixels`, a task's region of `convolution`
/// in whole tiles and in the group `group_index`. `input` is the address of the padded input that
/// the region reads, which has `input_count` channels. Both are generic, and so is the resulting
/// `ratios`.
struct winograd_guard winograd_guard_emit(struct emitter *e, const struct node *convolution,
                                          const struct region *pixels, dim group_index,
                                          struct address input, dim input_count);

/// Returns a mask of the output channels that must be computed directly. `position` is at a tile's
/// first pixel, and vectorised along OUTPUT.
ir_value winograd_guard_test(const struct winograd_guard *guard,
                             const struct loop_position *position);
