// The weights of a GEMM with paired products (paired_gemm.c), and the bound on its error.
//
// A paired product adds elements of A to elements of B, so both must have about unit magnitude. The
// weights are therefore stored as B[k, n] / (k_scale[k] * column_scale[n]), and each row x of A is
// multiplied by k_scale and then normalised. All scales are powers of two, so this is exact.
//
// What remains is that the accumulator also holds the products x0 * x1 and b0 * b1 of each pair,
// whose rounding error does not shrink with an output's own products. For a row x and a column b,
//
//     error  <  1e-5 * PAIRED_ERROR_FACTOR * sqrt(sum (x0 * x1)^2 + sum (b0 * b1)^2)
//
// at about five standard deviations. For any threshold t, the Cauchy-Schwarz inequality gives
//
//     sum |x * b|  >=  t * norm1(x) - norm2(max(t - |b|, 0)) * norm2(x)
//
// A row uses paired products only if the two show, for the worst column, that the error is below
// 1e-5 of sum |x * b|. That excludes sparse rows, rows with outliers or values that are not finite,
// and every row if the weights are sparse.
#pragma once

#include "hlir/graph.h"

/// In each group of this many values of k, the first two are a pair.
enum { PAIRED_GROUP_SIZE = 4 };

#define PAIRED_ERROR_FACTOR 0.15
#define PAIRED_WEIGHT_THRESHOLD 0.1875 ///< The threshold t.

/// The statistics of the worst column.
enum paired_statistic {
    PAIRED_SHORTFALL,     ///< norm2(max(t - |b|, 0)). Infinite if no row may be paired.
    PAIRED_SQUARE_SUM,    ///< sum (b0 * b1)^2.
    PAIRED_INVERSE_COUNT, ///< 1 over the number of values of k with any weight that is not 0.
    PAIRED_STATISTIC_COUNT
};

/// The sizes of a packed matrix, and the offsets of its parts in f32 elements.
struct paired_layout {
    int64_t nr, panel_count;
    int64_t padded_k_size, k_block_size, k_block_count; ///< The sizes are whole vectors.
    int64_t weights;                                    ///< [panel, k, nr]
    int64_t corrections;   ///< [panel, k block, nr]: minus the sum of b0 * b1.
    int64_t column_scales; ///< [panel, nr]
    int64_t k_scales;      ///< [k]. Their signs vary, so that the x0 * x1 of similar values cancel.
    int64_t statistics;    ///< [enum paired_statistic]
    int64_t length;
};

struct paired_layout paired_lay_out(int64_t k_size, int64_t column_count, int nr);

/// Returns the weights of `contraction` as f32[batch, layout->length].
struct node *graph_pack_paired_weights(struct graph *graph, const struct node *contraction,
                                       const struct paired_layout *layout);
