// Converters for com.microsoft's normalisations, which include the sum before them.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/onnx/contrib_operands.h"
#include "frontend/importers/onnx/convert.h"

static double get_epsilon(const struct conversion *c) {
    return get_float_attribute(c, "epsilon", 1e-12);
}

/// Normalises the last axis. Operand `gamma_index` is the scale, and the next one is the shift.
static kiln_var normalize_rows(const struct conversion *c, kiln_var x, int gamma_index) {
    kiln_var gamma = get_operand(c, gamma_index);
    return kiln_layer_norm(c->p, x, gamma, get_optional_operand(c, gamma_index + 1),
                           get_var_rank(c, x) - 1, get_epsilon(c));
}

// ---- Skip connections

enum { INPUT, SKIP, SKIP_GAMMA };

/// Returns input + skip + bias, which is also result 3.
static kiln_var add_skip(const struct conversion *c, int bias_index) {
    reject_result(c, 1, "mean");
    reject_result(c, 2, "inv_std_var");
    const kiln_var *x = get_operands(c, INPUT, 2);
    kiln_var sum = kiln_add(c->p, x[INPUT], x[SKIP]);
    if (has_operand(c, bias_index))
        sum = kiln_add(c->p, sum, get_operand(c, bias_index));
    set_result(c, 3, sum);
    return sum;
}

static kiln_var convert_skip_layer_norm(const struct conversion *c) {
    return normalize_rows(c, add_skip(c, SKIP_GAMMA + 2), SKIP_GAMMA);
}

static kiln_var convert_skip_rms_norm(const struct conversion *c) {
    kiln_var normalized =
        normalize_by_rms(c, add_skip(c, SKIP_GAMMA + 1), KILN_DIMS(-1), get_epsilon(c));
    return kiln_multiply(c->p, normalized, get_operand(c, SKIP_GAMMA));
}

// ---- Embeddings

enum {
    INPUT_IDS,
    SEGMENT_IDS,
    WORD_EMBEDDING,
    POSITION_EMBEDDING,
    SEGMENT_EMBEDDING,
    GAMMA,
    BETA,
    MASK,
    POSITION_IDS,
};

static kiln_var gather_embeddings(const struct conversion *c, int table_index, kiln_var ids) {
    kiln_var table = get_value_var(c, get_operand_value(c, table_index)); // An f16 one stays f16.
    return widen_half(c, kiln_gather(c->p, table, ids, 0));
}

/// Counts the ones in each row of the mask. With no mask, each count is 0.
static kiln_var build_mask_index(const struct conversion *c, kiln_dim batch) {
    if (!has_operand(c, MASK))
        return kiln_fill_constant(c->p, KILN_I32, KILN_SHAPE(batch), 0, NULL);
    kiln_var is_one = apply_with_scalar(c, kiln_primitive_equal, get_operand(c, MASK), 1);
    return kiln_reduce_sum(c->p, kiln_cast(c->p, is_one, KILN_I32), KILN_DIMS(1), false);
}

static kiln_var convert_embed_layer_norm(const struct conversion *c) {
    kiln_var ids = get_operand(c, INPUT_IDS);
    kiln_dims shape = get_shape_of_rank(c, ids, 2);
    kiln_var positions = has_operand(c, POSITION_IDS) ? get_operand(c, POSITION_IDS)
                                                      : build_iota(c, shape.at[1], 1, 2);
    kiln_var sum = gather_embeddings(c, WORD_EMBEDDING, ids);
    sum = kiln_add(c->p, sum, gather_embeddings(c, POSITION_EMBEDDING, positions));
    if (has_operand(c, SEGMENT_IDS))
        sum = kiln_add(c->p, sum,
                       gather_embeddings(c, SEGMENT_EMBEDDING, get_operand(c, SEGMENT_IDS)));
    kiln_dtype dtype = get_original_dtype(c, WORD_EMBEDDING);
    set_exact_result(c, 1, build_mask_index(c, shape.at[0]));
    set_exact_result(c, 2, cast_to_dtype(c, sum, dtype));
    return cast_to_dtype(c, normalize_rows(c, sum, GAMMA), dtype);
}

const struct converter onnx_contrib_norm_converters[] = {
    {"com.microsoft.SkipLayerNormalization", convert_skip_layer_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", convert_skip_rms_norm},
    {"com.microsoft.EmbedLayerNormalization", convert_embed_layer_norm},
    {0},
};
