// Converters for com.microsoft's GroupQueryAttention and RotaryEmbedding.
#include "frontend/importers/onnx/attention.h"
#include "frontend/importers/onnx/contrib_operands.h"
#include "frontend/importers/onnx/convert.h"

/// Returns [[first, first + 1, ...]], with `count` elements. `first` is an i64 scalar.
static kiln_var build_consecutive_positions(const struct conversion *c, kiln_var first,
                                            kiln_dim count) {
    return kiln_add(c->p, build_iota(c, count, 1, 2), kiln_reshape(c->p, first, KILN_SHAPE(1, 1)));
}

// ---- GroupQueryAttention

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    SEQLENS_K,
    TOTAL_SEQUENCE_LENGTH,
    COS_CACHE,
    SIN_CACHE,
    POSITION_IDS,
    ATTENTION_BIAS,
    HEAD_SINK,
    K_SCALE,
    V_SCALE,
    Q_NORM_WEIGHT,
    K_NORM_WEIGHT,
};

static void reject_unsupported_settings(const struct conversion *c) {
    GET_ENUM_ATTRIBUTE(c, "k_quant_type", "NONE");
    GET_ENUM_ATTRIBUTE(c, "v_quant_type", "NONE");
    reject_nonzero_attribute(c, "kv_cache_bit_width");
    reject_nonzero_attribute(c, "sliding_window_cache");
    reject_operand(c, Q_NORM_WEIGHT, "q_norm_weight");
    reject_operand(c, K_NORM_WEIGHT, "k_norm_weight");
    reject_result(c, 3, "output_qk");
}

/// Returns the new tokens' queries, keys and values, which may be packed in one operand.
static struct attention read_projections(const struct conversion *c) {
    int64_t head_count = get_positive_attribute(c, "num_heads");
    int64_t key_head_count = get_positive_attribute(c, "kv_num_heads");
    REQUIRE(head_count % key_head_count == 0,
            "attribute num_heads is %d, but must be a multiple of kv_num_heads, which is %d",
            (int)head_count, (int)key_head_count);
    kiln_var query = get_operand(c, QUERY), parts[3];
    get_shape_of_rank(c, query, 3);
    if (has_operand(c, KEY) || has_operand(c, VALUE))
        return (struct attention){split_heads(c, query, head_count),
                                  split_heads(c, get_operand(c, KEY), key_head_count),
                                  split_heads(c, get_operand(c, VALUE), key_head_count)};
    kiln_split(c->p, split_heads(c, query, head_count + 2 * key_head_count), 1,
               KILN_DIMS(head_count, key_head_count, key_head_count), parts);
    return (struct attention){parts[0], parts[1], parts[2]};
}

/// Returns each sequence's token count, shaped to broadcast to the scores.
static kiln_var get_sequence_lengths(const struct conversion *c) {
    kiln_var last_indices = cast_to_dtype(c, get_operand(c, SEQLENS_K), KILN_I64);
    return reshape_for_broadcast(c, apply_with_scalar(c, kiln_add, last_indices, 1), 0, 4);
}

/// ONNX Runtime writes a sequence's new keys after its last valid one. That is a concat only if the
/// past is empty, or has neither spare capacity nor padding, so any other run must fail.
static void assert_cache_is_extended(const struct conversion *c, kiln_dim total_length) {
    kiln_program *p = c->p;
    kiln_var total = build_dim_scalar(c, KILN_I64, total_length);
    kiln_assert_all(
        p, kiln_primitive_equal(p, get_scalar_operand(c, TOTAL_SEQUENCE_LENGTH, KILN_I64), total),
        "total_sequence_length must be the length of past_key plus that of query; bind a cache "
        "with spare capacity as a strided input");
    kiln_dim has_past = kiln_dim_min(p, get_past_length(c, PAST_KEY), 1);
    kiln_dim min_length = kiln_dim_max(p, kiln_dim_multiply(p, has_past, total_length), 1);
    kiln_var lengths = get_sequence_lengths(c);
    kiln_var clamped = build_clamp(c, lengths, build_dim_scalar(c, KILN_I64, min_length), total);
    kiln_assert_all(p, kiln_primitive_equal(p, lengths, clamped),
                    "seqlens_k must be in [0, total_sequence_length), and may be less than "
                    "total_sequence_length - 1 only if past_key is empty");
}

/// With an empty past, ONNX Runtime reads only the first element of `position_ids`.
static kiln_var read_position_ids(const struct conversion *c, kiln_dim token_count) {
    kiln_var ids = get_operand(c, POSITION_IDS);
    kiln_var first = slice_axis(c, flatten_tensor(c, ids), 0, 0, 1);
    kiln_var has_past =
        cast_to_dtype(c, build_dim_scalar(c, KILN_I64, get_past_length(c, PAST_KEY)), KILN_BOOL);
    return kiln_select(c->p, has_past, ids, build_consecutive_positions(c, first, token_count));
}

static kiln_var get_rotation_table(const struct conversion *c, int table_index,
                                   kiln_dim token_count) {
    kiln_var table = get_operand(c, table_index);
    kiln_dims shape = get_shape_of_rank(c, table, 2);
    if (has_operand(c, POSITION_IDS))
        return gather_rotation_table(c, table_index, read_position_ids(c, token_count),
                                     shape.at[1]);
    kiln_dim start = get_past_length(c, PAST_KEY), end = kiln_dim_add(c->p, start, token_count);
    assert_sizes(c, kiln_primitive_less_equal, end, shape.at[0],
                 "total_sequence_length must not exceed the row count of cos_cache and sin_cache");
    kiln_var parts[3]; // Unlike a slice, a split has no clamping in its sizes.
    kiln_split(c->p, table, 0, KILN_DIMS(start, token_count, -1), parts);
    return parts[1];
}

static void rotate_projections(const struct conversion *c, struct attention *attention) {
    kiln_dim token_count = get_axis_size(c, attention->queries, 2);
    kiln_var cosines = get_rotation_table(c, COS_CACHE, token_count);
    kiln_var sines = get_rotation_table(c, SIN_CACHE, token_count);
    bool is_interleaved = get_bool_attribute(c, "rotary_interleaved", false);
    attention->queries = rotate_pairs(c, attention->queries, cosines, sines, is_interleaved);
    attention->keys = rotate_pairs(c, attention->keys, cosines, sines, is_interleaved);
}

/// Returns whether each query sees each key, as [batch, 1, queries, keys].
static kiln_var build_visibility(const struct conversion *c, kiln_dim token_count,
                                 kiln_dim total_length) {
    kiln_program *p = c->p;
    bool is_causal = get_bool_attribute(c, "causal", true);
    int window_size = get_int_attribute(c, "local_window_size", -1);
    REQUIRE(window_size == -1 || (is_causal && window_size > 0),
            "attribute local_window_size is %d, but must be -1, or positive if causal is 1",
            window_size);
    kiln_var ends = get_sequence_lengths(c), key_indices = build_iota(c, total_length, 3, 4);
    if (is_causal) {
        kiln_var first_end =
            build_dim_scalar(c, KILN_I64, kiln_dim_add(p, get_past_length(c, PAST_KEY), 1));
        ends =
            kiln_primitive_min(p, ends, kiln_add(p, build_iota(c, token_count, 2, 4), first_end));
    }
    kiln_var is_visible = kiln_primitive_less(p, key_indices, ends);
    if (window_size < 0)
        return is_visible;
    kiln_var starts = apply_with_scalar(c, kiln_primitive_subtract, ends, window_size);
    return kiln_primitive_logical_and(p, is_visible,
                                      kiln_primitive_greater_equal(p, key_indices, starts));
}

static kiln_var convert_group_query_attention(const struct conversion *c) {
    reject_unsupported_settings(c);
    struct attention attention = read_projections(c);
    kiln_dim token_count = get_axis_size(c, attention.queries, 2);
    kiln_dim total_length = kiln_dim_add(c->p, get_past_length(c, PAST_KEY), token_count);
    assert_sizes(c, kiln_primitive_equal, get_axis_size(c, attention.keys, 2), token_count,
                 "key and query must have the same sequence length");
    assert_cache_is_extended(c, total_length);

    if (get_bool_attribute(c, "do_rotary", false))
        rotate_projections(c, &attention);
    attention.queries =
        scale_queries(c, attention.queries, get_float_attribute(c, "scale", 0) != 0);
    kiln_dtype dtype = get_original_dtype(c, QUERY);
    attention.keys = append_to_cache(c, attention.keys, PAST_KEY, 1, dtype);
    attention.values = append_to_cache(c, attention.values, PAST_VALUE, 2, dtype);

    kiln_var zero = build_scalar_like(c, attention.queries, 0);
    kiln_var bias = has_operand(c, ATTENTION_BIAS) ? get_operand(c, ATTENTION_BIAS) : zero;
    attention.bias = mask_bias(c, bias, build_visibility(c, token_count, total_length));
    attention.sinks = get_optional_operand(c, HEAD_SINK);
    if (!attention.sinks.id && get_int_attribute(c, "smooth_softmax", 0) == 1)
        attention.sinks = zero;
    attention.softcap = get_float_attribute(c, "softcap", 0);
    return merge_heads(c, build_attention(c, &attention));
}

// ---- RotaryEmbedding

static kiln_var convert_rotary_embedding(const struct conversion *c) {
    enum { INPUT, POSITIONS, COSINES, SINES };
    reject_nonzero_attribute(c, "is_packed_batching");
    double scale = get_float_attribute(c, "scale", 1);
    if (scale != 1) // ONNX Runtime documents a scale, but ignores it.
        UNSUPPORTED("attribute scale is %s, but only 1 is supported", format_double(scale));
    kiln_var x = get_operand(c, INPUT), positions = get_operand(c, POSITIONS);
    kiln_dim pair_count = get_int_attribute(c, "rotary_embedding_dim", 0) / 2;
    kiln_dim head_count = 0;
    if (pair_count) {
        head_count = get_positive_attribute(c, "num_heads");
    } else { // Whole heads are rotated, so the tables give their width.
        pair_count = get_shape_of_rank(c, get_operand(c, COSINES), 2).at[1];
        head_count = kiln_dim_floor_divide(c->p, get_axis_size(c, x, -1),
                                           kiln_dim_multiply(c->p, pair_count, 2));
    }
    x = split_heads(c, x, head_count);
    if (get_var_rank(c, positions) < 2)
        positions = build_consecutive_positions(c, positions, get_axis_size(c, x, 2));
    x = rotate_pairs(c, x, gather_rotation_table(c, COSINES, positions, pair_count),
                     gather_rotation_table(c, SINES, positions, pair_count),
                     get_bool_attribute(c, "interleaved", false));
    return restore_input_layout(c, x);
}

const struct converter onnx_contrib_decoder_converters[] = {
    {"com.microsoft.GroupQueryAttention", convert_group_query_attention},
    {"com.microsoft.RotaryEmbedding", convert_rotary_embedding},
    {0},
};
