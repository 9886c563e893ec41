// The weights of an f32 matrix product that are stored as f16, bf16, or scaled 8- or 4-bit
// integers. They are packed in that type, and only microkernels decode them.
#pragma once

#include "jit/codegen/contraction/weight_planes.h"

/// 4-bit weights are packed with this many consecutive values of k in the 32 bits of each column.
enum { INT4_WORD_LENGTH = 8 };

/// Returns whether the weights of `contraction` are narrow, and if so describes them in `encoding`,
/// other than its nodes.
bool find_weight_encoding(const struct node *contraction, struct weight_encoding *encoding);

/// Fills the encoding and the packed weights of `descriptor`, for panels of its `nr` columns. The
/// columns are padded to a multiple of `column_alignment`.
void pack_narrow_weights(struct graph *graph, const struct node *contraction,
                         struct contraction_descriptor *descriptor, int column_alignment);

/// Generic pointers to the start of the current panel of a GEMM's narrow weights.
struct narrow_panel {
    struct emitter *e;
    const struct weight_encoding *encoding;
    int nr, lanes;
    ir_value values, scales, zero_points;
    dim uniform_zero_point;
    struct weight_planes planes; ///< Replaces `values` if they are packed for integer products.
};

/// Call before opening a microkernel.
struct narrow_panel narrow_panel_create(const struct gemm *g);

/// The f32 scales and the i32 zero points of a vector of columns, in one block of k.
struct block_parameters {
    ir_value scale, zero_point;
};

/// `column` is relative to the panel. The block is that of the `group_index`th `group_length`
/// values of k.
struct block_parameters narrow_panel_load_parameters(const struct narrow_panel *panel,
                                                     dim group_index, int group_length, int column);

/// Returns the number of consecutive values of k that narrow_panel_decode decodes together.
int get_decode_group_length(const struct node *contraction);

/// Sets weights[i] to the f32 vector at `column` for k = `group_index` * `group_length` + i.
void narrow_panel_decode(const struct narrow_panel *panel, dim group_index, int group_length,
                         int column, ir_value *weights);

/// Prefetches as many weights as a group has, some way ahead of it.
void narrow_panel_prefetch(const struct narrow_panel *panel, dim group_index, int group_length);
