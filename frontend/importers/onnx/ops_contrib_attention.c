// Converters for com.microsoft's Attention, QAttention and MultiHeadAttention.
#include "frontend/importers/onnx/attention.h"
#include "frontend/importers/onnx/contrib_operands.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/quantized_operands.h"

// ---- Masks. `shape` is that of the scores: [batch, heads, queries, keys].

/// `mask` starts with the end of each sequence. If it has 2 * batch elements, the starts follow.
static kiln_var expand_index_mask(const struct conversion *c, kiln_var mask, kiln_dims shape) {
    kiln_program *p = c->p;
    kiln_dim batch = shape.at[0], size = get_axis_size(c, mask, 0);
    kiln_dim has_starts = are_dims_equal(c, size, kiln_dim_multiply(p, batch, 2));
    kiln_dim has_offsets =
        are_dims_equal(c, size, kiln_dim_add(p, kiln_dim_multiply(p, batch, 3), 2));
    assert_sizes(
        c, kiln_primitive_less_equal, 1,
        kiln_dim_add(p, are_dims_equal(c, size, batch), kiln_dim_add(p, has_starts, has_offsets)),
        "a mask of rank 1 must have batch, 2 * batch or 3 * batch + 2 elements");
    kiln_var key_indices = build_iota(c, shape.at[3], 3, 4), parts[2];
    mask = reshape_for_broadcast(c, cast_to_dtype(c, mask, KILN_I64), 0, 4);
    kiln_split(p, mask, 0, KILN_DIMS(batch, -1), parts);
    kiln_var is_visible = kiln_primitive_less(p, key_indices, parts[0]);
    if (size == batch)
        return is_visible;
    kiln_split(p, mask, 0, KILN_DIMS(-1, batch), parts);
    kiln_var starts = kiln_multiply(p, parts[1], build_dim_scalar(c, KILN_I64, has_starts));
    return kiln_primitive_logical_and(p, is_visible,
                                      kiln_primitive_greater_equal(p, key_indices, starts));
}

/// Returns whether each query sees each key, in a shape that broadcasts to the scores.
static kiln_var expand_mask(const struct conversion *c, kiln_var mask, kiln_dims shape) {
    kiln_program *p = c->p;
    int rank = get_var_rank(c, mask);
    REQUIRE(rank >= 1 && rank <= 4, "the mask has rank %d, but must have rank 1 to 4", rank);
    if (rank == 1)
        return expand_index_mask(c, mask, shape);
    kiln_var is_visible = apply_with_scalar(c, kiln_primitive_greater, mask, 0);
    if (rank == 3)
        return kiln_expand_dims(p, is_visible, KILN_DIMS(1));
    if (rank == 4) { // It is square, and covers the longest sequence.
        kiln_dim first_query = kiln_dim_subtract(p, shape.at[3], shape.at[2]);
        is_visible = slice_axis(c, is_visible, 2, first_query, shape.at[3]);
        return check_axis_size(c, slice_axis(c, is_visible, 3, 0, shape.at[3]), 3, shape.at[3]);
    }
    // One column stands for no mask. Adding the filter value to every score would lose precision.
    kiln_var is_placeholder =
        build_dim_scalar(c, KILN_I64, are_dims_equal(c, get_axis_size(c, mask, 1), 1));
    is_visible =
        kiln_primitive_logical_or(p, is_visible, cast_to_dtype(c, is_placeholder, KILN_BOOL));
    return kiln_expand_dims(p, is_visible, KILN_DIMS(1, 2));
}

static kiln_var build_causal_mask(const struct conversion *c, kiln_dims shape) {
    kiln_dim offset = kiln_dim_subtract(c->p, shape.at[3], shape.at[2]);
    return build_diagonal_mask(c, kiln_primitive_less_equal, shape.at[2], shape.at[3],
                               build_dim_scalar(c, KILN_I64, offset));
}

/// Returns the attention's result as [batch, tokens, heads * width]. Its queries are not yet
/// scaled, and its bias does not yet include `mask`, which may be KILN_NO_VAR.
static kiln_var build_masked_attention(const struct conversion *c, struct attention attention,
                                       kiln_var mask) {
    kiln_dims shape = get_var_shape(c, attention.queries);
    shape.at[3] = get_axis_size(c, attention.keys, 2);
    kiln_var zero = build_scalar_like(c, attention.queries, 0);
    if (mask.id) {
        kiln_var filter = build_where(c, expand_mask(c, mask, shape), zero,
                                      get_float_attribute(c, "mask_filter_value", -10000));
        attention.bias = attention.bias.id ? kiln_add(c->p, attention.bias, filter) : filter;
    }
    if (get_bool_attribute(c, "unidirectional", false))
        attention.bias =
            mask_bias(c, attention.bias.id ? attention.bias : zero, build_causal_mask(c, shape));
    attention.queries =
        scale_queries(c, attention.queries, get_float_attribute(c, "scale", 0) != 0);
    return merge_heads(c, build_attention(c, &attention));
}

// ---- Attention and QAttention

/// Returns the column counts of the queries, keys and values in `projection`.
static kiln_dims get_hidden_sizes(const struct conversion *c, kiln_var projection) {
    kiln_dim third = kiln_dim_floor_divide(c->p, get_shape_of_rank(c, projection, 3).at[2], 3);
    kiln_dims sizes = get_dims_attribute_or(c, "qkv_hidden_sizes", KILN_DIMS(third, third, third));
    REQUIRE(sizes.count == 3, "attribute qkv_hidden_sizes has %d elements, but must have 3",
            sizes.count);
    return sizes;
}

/// `projection` holds the queries, keys and values side by side. The cache, operand `past_index`
/// and result 1, stacks the keys on the values, and has type `dtype`.
static struct attention split_projection(const struct conversion *c, kiln_var projection,
                                         int past_index, kiln_dtype dtype) {
    reject_nonzero_attribute(c, "do_rotary");
    reject_nonzero_attribute(c, "past_present_share_buffer");
    kiln_var parts[3];
    kiln_split(c->p, projection, 2, get_hidden_sizes(c, projection), parts);
    for (int i = 0; i < 3; i++)
        parts[i] = split_heads(c, parts[i], get_positive_attribute(c, "num_heads"));
    if (!has_operand(c, past_index) && !is_result_live(c, 1))
        return (struct attention){parts[0], parts[1], parts[2]};
    kiln_var present = append_to_cache(c, kiln_stack(c->p, &parts[1], 2, 0), past_index, 1, dtype);
    return (struct attention){parts[0], select_index(c, present, 0, 0),
                              select_index(c, present, 0, 1)};
}

static kiln_var convert_attention(const struct conversion *c) {
    enum { INPUT, WEIGHTS, BIAS, MASK_INDEX, PAST, ATTENTION_BIAS };
    const kiln_var *x = get_operands(c, INPUT, 2);
    kiln_var projection = kiln_matmul(c->p, x[INPUT], x[WEIGHTS], false, false, 1);
    if (has_operand(c, BIAS))
        projection = kiln_add(c->p, projection, get_operand(c, BIAS));
    struct attention attention =
        split_projection(c, projection, PAST, get_original_dtype(c, INPUT));
    attention.bias = get_optional_operand(c, ATTENTION_BIAS);
    return build_masked_attention(c, attention, get_optional_operand(c, MASK_INDEX));
}

static kiln_var convert_quantized_attention(const struct conversion *c) {
    enum {
        INPUT,
        WEIGHT,
        BIAS,
        INPUT_SCALE,
        WEIGHT_SCALE,
        MASK_INDEX,
        INPUT_ZERO_POINT,
        WEIGHT_ZERO_POINT,
        PAST
    };
    kiln_var input =
        dequantize_tensor(c, get_quantized_operands(c, INPUT, INPUT_SCALE, INPUT_ZERO_POINT), -1);
    kiln_var weight = dequantize_tensor(
        c, get_quantized_operands(c, WEIGHT, WEIGHT_SCALE, WEIGHT_ZERO_POINT), -1);
    kiln_var product = kiln_matmul(c->p, input, weight, false, false, 1);
    kiln_var projection = kiln_add(c->p, product, get_operand(c, BIAS));
    kiln_dtype dtype = get_original_dtype(c, BIAS);
    struct attention attention = split_projection(c, projection, PAST, dtype);
    return cast_to_dtype(
        c, build_masked_attention(c, attention, get_optional_operand(c, MASK_INDEX)), dtype);
}

// ---- MultiHeadAttention

enum {
    QUERY,
    KEY,
    VALUE,
    PROJECTION_BIAS,
    KEY_PADDING_MASK,
    SCORE_BIAS,
    PAST_KEY,
    PAST_VALUE,
    PAST_SEQUENCE_LENGTH,
    CACHE_INDIRECTION,
};

/// Returns the QUERY, KEY or VALUE `index`. An operand of rank 5 packs itself and those after it,
/// as [batch, tokens, heads, operands, width].
static kiln_var unpack_projection(const struct conversion *c, int index) {
    for (int packed_index = QUERY; packed_index <= index; packed_index++) {
        kiln_var x = get_operand(c, packed_index);
        if (get_var_rank(c, x) != 5)
            continue;
        x = check_axis_size(c, x, 3, VALUE + 1 - packed_index);
        return merge_axes(c, select_index(c, x, 3, index - packed_index), 2, 3);
    }
    return get_operand(c, index);
}

/// Keys and values that are already split into heads include their bias.
static struct attention read_biased_projections(const struct conversion *c) {
    kiln_var parts[3];
    kiln_dim hidden_size = get_shape_of_rank(c, unpack_projection(c, QUERY), 3).at[2];
    kiln_var biases[3] = {0};
    if (has_operand(c, PROJECTION_BIAS))
        kiln_split(c->p, get_operand(c, PROJECTION_BIAS), 0,
                   KILN_DIMS(hidden_size, hidden_size, -1), biases);
    for (int i = QUERY; i <= VALUE; i++) {
        kiln_var x = unpack_projection(c, i);
        if (biases[i].id && get_var_rank(c, x) == 3)
            x = kiln_add(c->p, x, biases[i]);
        parts[i] = split_heads(c, x, get_positive_attribute(c, "num_heads"));
    }
    return (struct attention){parts[QUERY], parts[KEY], parts[VALUE]};
}

static kiln_var convert_multi_head_attention(const struct conversion *c) {
    reject_operand(c, PAST_SEQUENCE_LENGTH, "past_sequence_length");
    reject_operand(c, CACHE_INDIRECTION, "cache_indirection");
    reject_result(c, 3, "qk");
    struct attention attention = read_biased_projections(c);
    if (get_bool_attribute(c, "unidirectional", false)) {
        kiln_dim query_count = get_axis_size(c, attention.queries, 2);
        kiln_dim key_count = get_axis_size(c, attention.keys, 2);
        assert_sizes(c, kiln_primitive_less_equal, 1,
                     kiln_dim_add(c->p, are_dims_equal(c, query_count, key_count),
                                  are_dims_equal(c, query_count, 1)),
                     "unidirectional is 1, so query must have one token, or as many as key");
    }
    kiln_dtype dtype = get_original_dtype(c, QUERY);
    attention.keys = append_to_cache(c, attention.keys, PAST_KEY, 1, dtype);
    attention.values = append_to_cache(c, attention.values, PAST_VALUE, 2, dtype);
    attention.bias = get_optional_operand(c, SCORE_BIAS);
    return build_masked_attention(c, attention, get_optional_operand(c, KEY_PADDING_MASK));
}

const struct converter onnx_contrib_attention_converters[] = {
    {"com.microsoft.Attention", convert_attention},
    {"com.microsoft.QAttention", convert_quantized_attention},
    {"com.microsoft.MultiHeadAttention", convert_multi_head_attention},
    {0},
};
