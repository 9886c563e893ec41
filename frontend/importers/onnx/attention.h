// The parts of attention that the standard ops and those of com.microsoft share. Unless stated
// otherwise, queries, keys and values are [batch, heads, tokens, width].
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Splits `x` into `head_count` heads if it is [batch, tokens, heads * width]. Any other `x` must
/// have rank 4, and is returned as it is.
kiln_var split_heads(const struct conversion *c, kiln_var x, kiln_dim head_count);

/// Returns `x` as [batch, tokens, heads * width].
kiln_var merge_heads(const struct conversion *c, kiln_var x);

/// Merges the heads of `x` if operand 0 has rank 3.
kiln_var restore_input_layout(const struct conversion *c, kiln_var x);

/// Multiplies by the attribute `scale` if `has_scale` is set, and otherwise by 1 / sqrt(width).
kiln_var scale_queries(const struct conversion *c, kiln_var queries, bool has_scale);

/// Returns the token count of the cache in operand `past_index`, or 0 if that is omitted.
kiln_dim get_past_length(const struct conversion *c, int past_index);

/// Returns the cache in operand `past_index`, if any, followed by `x` on the second-last axis. Sets
/// result `present_index` to that, with type `dtype`, in the form that can grow in place.
kiln_var append_to_cache(const struct conversion *c, kiln_var x, int past_index, int present_index,
                         kiln_dtype dtype);

/// Rotates the leading pairs of each head of `x`. `cosines` and `sines` broadcast to [batch, 1,
/// tokens, pairs]. Pair i is elements 2i and 2i + 1 if `is_interleaved` is set, and otherwise
/// elements i and i + pairs.
kiln_var rotate_pairs(const struct conversion *c, kiln_var x, kiln_var cosines, kiln_var sines,
                      bool is_interleaved);

/// Returns the first `pair_count` columns of the table in operand `table_index`, for rotate_pairs.
/// `position_ids` selects its rows, and is [batch, tokens]. If it is KILN_NO_VAR, the table itself
/// is [batch, tokens, columns].
kiln_var gather_rotation_table(const struct conversion *c, int table_index, kiln_var position_ids,
                               kiln_dim pair_count);

/// Returns `bias` where `is_visible` holds, and -inf elsewhere.
kiln_var mask_bias(const struct conversion *c, kiln_var bias, kiln_var is_visible);

struct attention {
    /// The queries are already scaled. Their head count is a multiple of that of the keys and
    /// values, which may be f16 or bf16.
    kiln_var queries, keys, values;
    kiln_var bias;  ///< Broadcasts to [batch, heads, queries, keys], or is KILN_NO_VAR.
    kiln_var sinks; ///< For each head, a score that only joins the softmax's sum; or KILN_NO_VAR.
    double softcap; ///< If positive, a score becomes softcap * tanh(score / softcap).
    bool zeroes_masked_rows; ///< Whether a query whose bias is all -inf gives zeros, and not NaN.
};

enum score_stage { RAW_SCORES, CAPPED_SCORES, BIASED_SCORES, PROBABILITIES, SCORE_STAGE_COUNT };

/// Returns softmax(queries @ transpose(keys) + bias) @ values. Keys and values are not repeated for
/// grouped heads.
kiln_var build_attention(const struct conversion *c, const struct attention *attention);

/// Returns that computation's scores at `stage`, as [batch, heads, queries, keys].
kiln_var build_attention_scores(const struct conversion *c, const struct attention *attention,
                                enum score_stage stage);
