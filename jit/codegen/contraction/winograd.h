// Internal interface of the Winograd generator. winograd.c has its loops and transforms, and the
// other two files what is particular to f32 and to integers.
#pragma once

#include "jit/codegen/contraction/gemm.h"
#include "jit/codegen/contraction/winograd_guard.h"
#include "jit/codegen/contraction/winograd_transforms.h"

/// Scratch memory that holds, for each point, a row of channels for each tile.
struct planes {
    ir_value buffer;
    kiln_dtype dtype;
    dim row_stride, plane_stride;
};

/// The index variables of a grouped convolution's channels, which replace OUTPUT.
enum { GROUP = OUTPUT, GROUP_OUTPUT };

static inline bool winograd_is_grouped(const struct node *convolution) {
    return get_column_axis(convolution) == GROUP_OUTPUT;
}

struct winograd {
    struct emitter *e;
    const struct node *node;
    int tile, points, lanes; ///< `tile` and `points` count along one axis.
    bool is_integer;
    int64_t input_count, block_width;
    struct winograd_matrices matrices;
    struct shape tiles; ///< The tile counts along the batch, y and x.
    struct register_tile register_tile;
    struct access gemm_access;

    // Set as the loops are opened.
    struct region task; ///< In tiles and output channels.
    dim group_index, first_tile, first_column;
    struct planes transformed, products;
    ir_value transformed_filters;

    // Generic, for the microkernels of the transforms.
    struct interval tile_ranges[X + 1], input_range;
    dim tile_offset;  ///< The index of a tile in its task, by BATCH, Y and X in tiles.
    dim column_count; ///< Of a block.
    struct address input, result;
    ir_value filters; ///< Of the current block.
    struct winograd_guard guard;
};

static inline struct loop_position offset_pixel(struct loop_position position, dim dy, dim dx) {
    position.indices[Y] = dim_add(position.indices[Y], dy);
    position.indices[X] = dim_add(position.indices[X], dx);
    return position;
}

/// Returns whether `node` is input[batch, y + i, x + j, channel] times weights, for i, j < 3, with
/// enough channels in each group to amortise the transforms.
bool winograd_fits_convolution(const struct node *node);

/// Returns the filters as [block, tap, panel, ...], with each group's blocks in turn.
/// Transformed filters have the points in place of the taps.
struct node *winograd_arrange_filters(struct graph *graph, const struct node *convolution,
                                      const struct contraction_descriptor *descriptor);

// ---- winograd_direct.c, for f32

/// Computes one vector of a tile's outputs from the untransformed filters. `first` is at the tile's
/// first pixel.
void winograd_convolve_directly(const struct winograd *w, const struct loop_position *first);

// ---- winograd_integer.c

/// The transforms for integers. They give a constant multiple of each output, modulo 2^32.
struct winograd_matrices winograd_integer_matrices(int tile);

/// Divides `multiple`, a result of the output transform, by that constant.
ir_value winograd_emit_exact_division(struct ir *ir, ir_value multiple, int tile);

/// Multiplies the task's tiles by the current block's filters, at each point.
void winograd_multiply_integers(const struct winograd *w);
