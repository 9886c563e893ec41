// The rows of a u8 matrix as 7-bit values and a correction, for targets whose products of u8 by i8
// saturate in 16 bits.
//
// A quantised tensor's range is set by its extremes, so nearly all of it lies within 64 of its
// mean:
//
//     a = base + low + excess - deficit
//
// `base` is one number, `low` is in [0, 127], and the other two are listed for the few 32-bit words
// of `a` where they are not zero. If there are too many, the rows become two planes of i16 instead,
// of their even and their odd bytes, whose products take about 1.7 times as long.
//
// Both forms are exact. Only the time depends on the values.
#pragma once

#include "jit/codegen/emitter.h"

/// Rows of contiguous bytes. The pointer and the sizes are generic (jit/codegen/microkernel.h).
struct byte_rows {
    ir_value data;
    dim count, stride;
    dim chunk_count; ///< The length of a row, in chunks (overflow_plan.h).
};

/// The i32 fields of a header, and of each outlier.
enum { HEADER_BASE, HEADER_OUTLIER_COUNT, HEADER_PLANE_COUNT, HEADER_LENGTH };
enum { OUTLIER_ROW, OUTLIER_STEP, OUTLIER_EXCESS, OUTLIER_DEFICIT, OUTLIER_LENGTH };

struct separated_rows {
    ir_value header;
    struct byte_rows low; ///< Or the even bytes, if there are two planes.
    /// The list of outliers if there is one plane, or else the odd bytes, with the stride of
    /// `low`.
    ir_value rest;
};

/// Emits the separation of `rows`, unless there is only one. There are at most `row_capacity`, of
/// `row_bytes` each. They will be multiplied by `column_count` columns, which amortise the list.
struct separated_rows emit_outlier_separation(struct emitter *e, const struct byte_rows *rows,
                                              dim row_capacity, int64_t row_bytes,
                                              int64_t column_count);

/// Loads the non-negative i32 at `index` of `pointer`.
dim emit_field_load(struct emitter *e, ir_value pointer, dim index);

/// Returns a stride for rows of `row_bytes` that spreads them over the cache's sets.
int64_t choose_row_stride(int64_t row_bytes);
