// The table of contraction algorithms, and the descriptor that says how one contraction runs.
#pragma once

#include "hlir/algorithm.h"

/// In the order in which they are tried. The last row has no name.
extern const struct contraction_algorithm contraction_algorithms[];

/// How narrow weights become f32: by a cast, or as (value - zero point) * scale.
struct weight_encoding {
    kiln_dtype dtype;
    bool is_int4;       ///< Whether the integers are packed in 4 bits.
    int64_t block_size; ///< The values of k that share a scale and a zero point.
    /// Both are [batch, panel, block, nr, 1]. `scales` is NULL for a cast, and `zero_points` also
    /// if they all equal `uniform_zero_point`.
    struct node *scales, *zero_points;
    int uniform_zero_point;
};

/// C[m, n] = sum over k of A[m, k] * B[k, n], where B is the second operand.
struct contraction_descriptor {
    const struct contraction_algorithm *algorithm;
    /// The multiplier's operand and sum types.
    kiln_dtype a_dtype, b_dtype, accumulator_dtype;

    /// A register tile is `mr` rows by `nr` columns. Packed, B is panels of `nr` columns, in each
    /// of which `kr` consecutive values of k are adjacent.
    int mr, nr, kr;
    int64_t nc; ///< The columns of a block of panels, for an algorithm that has blocks.

    struct node *packed_weights;               ///< NULL if each task prepares B for itself.
    struct node *direct_weights;               ///< For Winograd's direct fallback.
    struct node *weight_statistics;            ///< For Winograd's guard.
    struct node *skipped_value;                ///< For a sparse GEMM.
    struct node *overflow_plans, *column_sums; ///< For an integer GEMM without dot products.
    struct weight_encoding encoding; ///< If the packed weights are narrower than `b_dtype`.
};

/// Describes a contraction whose algorithm has been selected, and adds its packed weights to
/// `graph`.
struct contraction_descriptor contraction_describe(struct graph *graph,
                                                   const struct node *contraction);

// ---- The functions of the table's rows, each defined with its algorithm's generator.

typedef bool applicability_test(const struct contraction_algorithm *algorithm,
                                const struct selection_options *options,
                                const struct node *contraction);
typedef void weight_packer(struct graph *graph, const struct node *contraction,
                           struct contraction_descriptor *descriptor);
typedef void kernel_generator(struct emitter *emitter, const struct fusion_group *group);

weight_packer gemm_pack_weights, sliding_window_pack_weights, winograd_pack_weights,
    bf16_split_pack_weights, integer_gemm_pack_weights, decoding_gemm_pack_weights,
    int4_gemm_pack_weights, integer_winograd_pack_weights, packed_operand_describe,
    paired_gemm_pack_weights, sparse_gemm_pack_weights;
kernel_generator gemm_emit_kernel, sliding_window_emit_kernel, winograd_emit_kernel,
    bf16_split_emit_kernel, integer_gemm_emit_kernel, decoding_gemm_emit_kernel,
    int4_gemm_emit_kernel, paired_gemm_emit_kernel, sparse_gemm_emit_kernel, attention_emit_kernel;
applicability_test sliding_window_is_applicable, winograd_is_applicable,
    integer_winograd_is_applicable, int4_gemm_is_applicable, packed_operand_is_applicable,
    paired_gemm_is_applicable, sparse_gemm_is_applicable;
struct node *winograd_pad_input(struct graph *graph, const struct node *convolution);
struct node *packed_operand_pack(struct graph *graph, const struct node *contraction);
