#include "jit/codegen/contraction/algorithms.h"

#include "jit/codegen/contraction/bf16_terms.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/narrow_weights.h"

static bool is_depthwise(const struct contraction_algorithm *algorithm,
                         const struct selection_options *options, const struct node *contraction) {
    (void)algorithm, (void)options;
    return contraction_is_depthwise(contraction);
}

static bool is_gemm(const struct contraction_algorithm *algorithm,
                    const struct selection_options *options, const struct node *contraction) {
    return !is_depthwise(algorithm, options, contraction) &&
           !node_is_integer_contraction(contraction);
}

static bool is_integer_gemm(const struct contraction_algorithm *algorithm,
                            const struct selection_options *options,
                            const struct node *contraction) {
    return !is_depthwise(algorithm, options, contraction) &&
           node_is_integer_contraction(contraction);
}

/// Vector dot products are profitable only for a single term.
static bool can_split_into_bf16(const struct contraction_algorithm *algorithm,
                                const struct selection_options *options,
                                const struct node *contraction) {
    enum feature feature = algorithm->term_count > 1 ? FEATURE_AMX_BF16 : FEATURE_AVX512_BF16;
    return algorithm->term_count == options->term_count &&
           target_has_feature(options->target, feature) && node_is_weighted_gemm(contraction);
}

/// Narrow weights stay narrow, unless a lower precision was requested that the target is faster at.
static bool can_decode_weights(const struct contraction_algorithm *algorithm,
                               const struct selection_options *options,
                               const struct node *contraction) {
    (void)algorithm;
    struct contraction_algorithm split = {.term_count = options->term_count};
    return find_weight_encoding(contraction, &(struct weight_encoding){0}) &&
           (options->term_count == MAX_BF16_TERMS ||
            !can_split_into_bf16(&split, options, contraction));
}

/// The inverse of arrange_weights_in_panels.
static struct node *locate_panel_weight(struct graph *graph, const struct node *contraction, dim k,
                                        dim column, struct shape *index) {
    struct contraction_descriptor d = contraction_describe(graph, contraction);
    *index = (struct shape){
        5, {0, dim_div(column, d.nr), dim_div(k, d.kr), dim_mod(column, d.nr), dim_mod(k, d.kr)}};
    return d.packed_weights;
}

#define F32_COSTS                                                                                  \
    .estimate_cycles = estimate_f32_cycles, .get_arithmetic_ratio = get_f32_arithmetic_ratio

#define INTEGER_COSTS                                                                              \
    .estimate_cycles = estimate_integer_cycles, .get_arithmetic_ratio = get_integer_arithmetic_ratio

#define WINOGRAD                                                                                   \
    .pass_name = "winograd", .min_speedup = 1.1, .pad_input = winograd_pad_input,                  \
    .emit = winograd_emit_kernel

#define F32_WINOGRAD                                                                               \
    WINOGRAD, F32_COSTS, .is_applicable = winograd_is_applicable,                                  \
    .pack_weights = winograd_pack_weights

#define INTEGER_WINOGRAD                                                                           \
    WINOGRAD, INTEGER_COSTS, .is_applicable = integer_winograd_is_applicable,                      \
    .pack_weights = integer_winograd_pack_weights

#define BF16_SPLIT                                                                                 \
    .pass_name = "pieces", .min_speedup = 1.15, .is_applicable = can_split_into_bf16,              \
    .estimate_cycles = estimate_bf16_cycles, .get_arithmetic_ratio = get_bf16_arithmetic_ratio,    \
    .pack_weights = bf16_split_pack_weights, .emit = bf16_split_emit_kernel

const struct contraction_algorithm contraction_algorithms[] = {
    {"", F32_COSTS, .is_applicable = is_gemm, .pack_weights = gemm_pack_weights,
     .locate_weight = locate_panel_weight, .emit = gemm_emit_kernel},
    {"", F32_COSTS, .is_applicable = is_depthwise, .pack_weights = sliding_window_pack_weights,
     .emit = sliding_window_emit_kernel},
    {"", F32_COSTS, .is_applicable = sliding_window_is_applicable,
     .pack_weights = sliding_window_pack_weights, .emit = sliding_window_emit_kernel},
    {"sparse", .pass_name = "sparse", .min_speedup = 1.1,
     .is_applicable = sparse_gemm_is_applicable, .estimate_cycles = estimate_sparse_cycles,
     .get_arithmetic_ratio = get_sparse_arithmetic_ratio, .pack_weights = sparse_gemm_pack_weights,
     .emit = sparse_gemm_emit_kernel},
    {"winograd 2", .winograd_tile = 2, F32_WINOGRAD},
    {"winograd 4", .winograd_tile = 4, F32_WINOGRAD},
    {"paired", .pass_name = "paired", .min_speedup = 1.03,
     .is_applicable = paired_gemm_is_applicable, .estimate_cycles = estimate_paired_cycles,
     .get_arithmetic_ratio = get_paired_arithmetic_ratio, .pack_weights = paired_gemm_pack_weights,
     .emit = paired_gemm_emit_kernel},
    {"bf16", .term_count = 1, BF16_SPLIT},
    {"bf16x3", .term_count = 2, BF16_SPLIT},
    {"bf16x6", .term_count = 3, BF16_SPLIT},
    {"int8", INTEGER_COSTS, .is_applicable = is_integer_gemm,
     .pack_weights = integer_gemm_pack_weights, .emit = integer_gemm_emit_kernel},
    {"int8 winograd 2", .winograd_tile = 2, INTEGER_WINOGRAD},
    {"int8 winograd 4", .winograd_tile = 4, INTEGER_WINOGRAD},
    // These have no `min_speedup`, so they are chosen wherever they apply.
    {"packed operand", F32_COSTS, .is_applicable = packed_operand_is_applicable,
     .pack_operand = packed_operand_pack, .pack_weights = packed_operand_describe,
     .emit = gemm_emit_kernel},
    {"narrow weights", F32_COSTS, .is_applicable = can_decode_weights,
     .pack_weights = decoding_gemm_pack_weights, .emit = decoding_gemm_emit_kernel},
    {"int4", INTEGER_COSTS, .is_applicable = int4_gemm_is_applicable,
     .pack_weights = int4_gemm_pack_weights, .emit = int4_gemm_emit_kernel},
    {"attention", .is_attention = true, .get_arithmetic_ratio = get_f32_arithmetic_ratio,
     .emit = attention_emit_kernel},
    {0},
};

struct contraction_descriptor contraction_describe(struct graph *graph,
                                                   const struct node *contraction) {
    struct contraction_descriptor descriptor = {
        contraction->algorithm, contraction->operands[0]->dtype, contraction->operands[1]->dtype,
        contraction->dtype};
    if (contraction->algorithm->pack_weights)
        contraction->algorithm->pack_weights(graph, contraction, &descriptor);
    return descriptor;
}
