// The microkernel of integer GEMMs: some rows of A times one panel of packed weights.
//
// Unlike an f32 register tile, it holds a chunk of the weights in registers and streams the rows
// through it, with the sums in the L1 cache. A branch on the chunk's overflow plan is then taken
// once for all rows, and no row count needs a remainder tile.
#pragma once

#include "jit/codegen/contraction/outliers.h"
#include "jit/codegen/contraction/overflow_plan.h"
#include "jit/codegen/contraction/weight_planes.h"

/// The pointers must be generic (jit/codegen/microkernel.h).
struct integer_panel {
    struct emitter *e;
    kiln_dtype a_dtype; ///< u8 for weights of i8, or i16 for weights of i16.
    int nr;
    struct byte_rows a;
    struct weight_planes weights; ///< A group is a chunk.
    ir_value sums;                ///< The i32 result.
    int sum_stride;               ///< Between the rows of `sums`.

    // Only for u8 on a target without integer dot products.
    ir_value plans;       ///< One for each chunk.
    ir_value column_sums; ///< Of the weights, as i32.
    struct separated_rows separated;
};

/// Returns the cheapest panel width for `column_count` columns.
int integer_panel_choose_width(const struct target *target, kiln_dtype a_dtype,
                               int64_t column_count);

void integer_panel_emit(const struct integer_panel *panel);
