// The statistics of a layer's filters that decide where Winograd's algorithm is accurate enough.
//
// Its transforms mix all inputs of a tile, so an output's rounding error is proportional to the
// norm of the whole input patch. That error must stay below 1e-4 of the largest product in the
// output's own 3x3 window. With each input channel multiplied by its typical weight, `scale`,
//
//     ratio = norm of the patch / minimum, over the tile's windows, of the window's largest input
//
// estimates the error relative to that product, and an output is computed directly if ratio *
// sensitivity > 1. winograd_guard.c computes the ratios.
//
// A window's largest input predicts its largest product only if it meets a weight of typical size.
// So a channel that any filter ignores does not count, filters with scattered zeros need more large
// inputs, and sensitivity grows as a filter's weights become uneven.
#pragma once

#include "hlir/graph.h"

/// A filter with a larger fraction of zeros is always computed directly.
#define MAX_WINOGRAD_ZERO_FRACTION 0.35

/// Offsets into the statistics of one group, whose elements are f32 unless stated.
struct winograd_statistics_layout {
    int64_t scales; ///< By input channel.
    /// By input channel, an i32: the mask of a float's magnitude, or 0 if a filter ignores it.
    int64_t masks;
    int64_t lane_slack;    ///< 0 if any filter has scattered zeros, and otherwise infinite.
    int64_t sensitivities; ///< By output channel.
};

struct winograd_statistics_layout winograd_lay_out_statistics(int64_t input_count);

/// `filters` is f32[groups * blocks, 3 * 3, panels, inputs / kr, nr, kr], and `tile` is 2 or 4. The
/// result has a row for each group.
struct node *graph_winograd_statistics(struct graph *graph, struct node *filters,
                                       int64_t group_count, int tile);
