// Winograd's minimal filtering: m outputs of a 3-tap filter from m + 2 products.
//
// Input and filter are both evaluated, as polynomials, at the points 0, then pairs +p and -p, then
// infinity. The values are multiplied, and the outputs are sums of the products.
#pragma once

#include "hlir/call.h"

enum { WINOGRAD_TAPS = 3, MAX_WINOGRAD_TILE = 4, MAX_WINOGRAD_POINTS = MAX_WINOGRAD_TILE + 2 };
enum { FILTER_TAPS = WINOGRAD_TAPS * WINOGRAD_TAPS };

/// Returns the number of evaluation points along one axis of an output tile of side `tile`.
static inline int winograd_count_points(int tile) {
    return tile + WINOGRAD_TAPS - 1;
}

/// The three transforms along one axis. Those of the input and the output are exact in f32.
struct winograd_matrices {
    double input[MAX_WINOGRAD_POINTS][MAX_WINOGRAD_POINTS];
    double filter[MAX_WINOGRAD_POINTS][WINOGRAD_TAPS];
    double output[MAX_WINOGRAD_TILE][MAX_WINOGRAD_POINTS];
};

/// `tile` is 2 or 4. `points` are the `tile` + 1 finite ones.
struct winograd_matrices winograd_matrices_at(int tile, const double *points);

/// The same at the points that are best for f32.
struct winograd_matrices winograd_matrices(int tile);

/// Transforms f32 filters of the shape [blocks, 3 * 3, ...] into [blocks, points * points, ...].
struct node *graph_winograd_filters(struct graph *graph, struct node *filters, int tile);

/// The same by `kernel`, into `dtype`. Its sizes are the blocks, the filters in each, and `tile`.
struct node *graph_transform_filters(struct graph *graph, struct node *filters, int tile,
                                     const struct builtin_kernel *kernel, kiln_dtype dtype);
struct work_estimate winograd_estimate_filter_work(const dim *sizes);
