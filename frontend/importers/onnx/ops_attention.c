// Converters for attention, rotary embedding, linear attention and causal convolution.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/onnx/attention.h"
#include "frontend/importers/onnx/convert.h"

#include <math.h>

// ---- Heads

static kiln_var get_heads(const struct conversion *c, int operand_index, kiln_dim head_count) {
    return split_heads(c, get_operand(c, operand_index), head_count);
}

/// Repeats each head of `x`, along axis 1, to give `head_count` heads, as in grouped-query
/// attention.
static kiln_var repeat_heads(const struct conversion *c, kiln_var x, kiln_dim head_count) {
    return repeat_interleave(c, x, 1,
                             kiln_dim_floor_divide(c->p, head_count, get_axis_size(c, x, 1)));
}

// ---- Attention

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS }; // The operands.

/// Appends the keys or values to operand `past_index`, and sets result `operand_index` to that.
static kiln_var concat_past(const struct conversion *c, int operand_index, int past_index) {
    kiln_var x = get_heads(c, operand_index, get_int_attribute(c, "kv_num_heads", 0));
    return append_to_cache(c, x, past_index, operand_index, get_original_dtype(c, operand_index));
}

/// Returns the mask as an additive bias. From opset 24, a mask that is too short
/// excludes the last keys. Before that, it broadcasts.
static kiln_var build_mask_bias(const struct conversion *c, const struct attention *attention) {
    enum { SHORT_MASK_OPSET = 24 };
    kiln_var mask = get_optional_operand(c, MASK),
             zero = build_scalar_like(c, attention->queries, 0);
    if (!mask.id)
        return zero;
    mask = kiln_var_dtype(c->p, mask) == KILN_BOOL
               ? mask_bias(c, zero, mask)
               : cast_to_dtype(c, mask, kiln_var_dtype(c->p, zero));
    if (c->op->opset_version < SHORT_MASK_OPSET)
        return get_var_rank(c, mask) ? mask
                                     : flatten_tensor(c, mask); // A scalar would mean no mask.
    kiln_dims before = {get_var_rank(c, mask)}, after = before;
    after.at[normalize_axis(-1, after.count)] =
        kiln_dim_subtract(c->p, get_axis_size(c, attention->keys, 2), get_axis_size(c, mask, -1));
    return kiln_pad(c->p, mask, before, after, KILN_PAD_CONSTANT, -INFINITY);
}

/// Returns the mask's bias, with -inf for the keys that the lengths, causality or the window
/// exclude.
static kiln_var build_attention_bias(const struct conversion *c,
                                     const struct attention *attention) {
    kiln_program *p = c->p;
    kiln_dim query_count = get_axis_size(c, attention->queries, 2);
    kiln_var bias = build_mask_bias(c, attention);
    kiln_var key_indices = build_iota(c, get_axis_size(c, attention->keys, 2), 3, 4);
    kiln_var query_offset = build_dim_scalar(c, KILN_I64, get_past_length(c, PAST_KEYS));
    if (has_operand(c, LENGTHS)) {
        kiln_var lengths = reshape_for_broadcast(c, get_operand(c, LENGTHS), 0, 4);
        query_offset =
            kiln_primitive_subtract(p, lengths, build_dim_scalar(c, KILN_I64, query_count));
        bias = mask_bias(c, bias, kiln_primitive_less(p, key_indices, lengths));
    }
    kiln_var key_distance = kiln_primitive_subtract(
        p, key_indices, kiln_add(p, build_iota(c, query_count, 2, 4), query_offset));
    int left = get_int_attribute(c, "left_window_size", -1);
    int right = get_bool_attribute(c, "is_causal", false)
                    ? 0
                    : get_int_attribute(c, "right_window_size", -1);
    if (left >= 0)
        bias = mask_bias(c, bias,
                         apply_with_scalar(c, kiln_primitive_greater_equal, key_distance, -left));
    return right >= 0
               ? mask_bias(c, bias,
                           apply_with_scalar(c, kiln_primitive_less_equal, key_distance, right))
               : bias;
}

static kiln_var convert_attention(const struct conversion *c) {
    kiln_var queries = get_heads(c, QUERIES, get_int_attribute(c, "q_num_heads", 0));
    struct attention attention = {scale_queries(c, queries, find_attribute(c, "scale")),
                                  .softcap = get_float_attribute(c, "softcap", 0),
                                  .zeroes_masked_rows = true};
    attention.keys = concat_past(c, KEYS, PAST_KEYS);
    attention.values = concat_past(c, VALUES, PAST_VALUES);
    kiln_var bias = build_attention_bias(c, &attention);
    attention.bias = get_var_rank(c, bias) ? bias : KILN_NO_VAR;
    int output_mode = get_int_attribute(c, "qk_matmul_output_mode", RAW_SCORES);
    REQUIRE(output_mode >= 0 && output_mode < SCORE_STAGE_COUNT,
            "qk_matmul_output_mode is %d, but must be in [0, %d]", output_mode,
            SCORE_STAGE_COUNT - 1);
    if (is_result_live(c, 3))
        set_result(c, 3, build_attention_scores(c, &attention, output_mode));
    return restore_input_layout(c, build_attention(c, &attention));
}

// ---- FlexAttention

/// Returns `x`, transformed by the subgraph in attribute `name` if there is one, which is block
/// `block_index`. Returns KILN_NO_VAR if the import cannot continue.
static kiln_var apply_modifier(const struct conversion *c, const char *name, int block_index,
                               kiln_var x) {
    if (!find_attribute(c, name))
        return x;
    const struct model_block *block =
        block_index < c->op->blocks.count ? &c->op->blocks.items[block_index] : NULL;
    REQUIRE(block && block->arguments.count == 1 && block->yields.count == 1,
            "attribute %s must be a graph with one input and one output", name);
    block->arguments.items[0]->var = x;
    if (!convert_nested_block(c, block_index) || c->import->diagnostics.count)
        return KILN_NO_VAR;
    return build_broadcast(c, get_value_var(c, block->yields.items[0]), get_var_shape(c, x));
}

static kiln_var convert_flex_attention(const struct conversion *c) {
    kiln_var queries = get_heads(c, QUERIES, 0), values = get_heads(c, VALUES, 0);
    kiln_dtype dtype = kiln_var_dtype(c->p, queries);
    kiln_dtype precision = get_dtype_attribute(c, "softmax_precision", dtype);
    struct attention attention = {scale_queries(c, queries, find_attribute(c, "scale")),
                                  get_heads(c, KEYS, 0)};
    kiln_var scores =
        cast_to_dtype(c, build_attention_scores(c, &attention, RAW_SCORES), precision);
    scores = apply_modifier(c, "score_mod", 0, scores);
    if (!scores.id)
        return KILN_NO_VAR;
    kiln_var weights = cast_to_dtype(c, kiln_softmax(c->p, widen_half(c, scores), -1), precision);
    weights = apply_modifier(c, "prob_mod", find_attribute(c, "score_mod") != NULL, weights);
    if (!weights.id)
        return KILN_NO_VAR;
    return kiln_matmul(c->p, cast_to_dtype(c, weights, dtype),
                       repeat_heads(c, values, get_axis_size(c, queries, 1)), false, false, 1);
}

// ---- Rotary embedding

static kiln_var convert_rotary_embedding(const struct conversion *c) {
    kiln_var x = get_heads(c, 0, get_int_attribute(c, "num_heads", 0));
    kiln_var position_ids = get_optional_operand(c, 3);
    kiln_dim width = get_int_attribute(c, "rotary_embedding_dim", 0);
    kiln_dim pair_count = kiln_dim_floor_divide(c->p, width ? width : get_axis_size(c, x, 3), 2);
    kiln_var cosines = gather_rotation_table(c, 1, position_ids, pair_count);
    kiln_var sines = gather_rotation_table(c, 2, position_ids, pair_count);
    return restore_input_layout(
        c, rotate_pairs(c, x, cosines, sines, get_bool_attribute(c, "interleaved", false)));
}

// ---- Stateful layers

static kiln_var convert_causal_conv(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var concat_inputs[2] = {{0}, get_operand(c, 0)}, filter = get_operand(c, 1);
    kiln_dims shape = get_shape_of_rank(c, concat_inputs[1], 3);
    kiln_dim dilation = get_int_attribute(c, "dilation", 1), length = shape.at[2];
    shape.at[2] =
        kiln_dim_multiply(p, kiln_dim_subtract(p, get_axis_size(c, filter, 2), 1), dilation);
    concat_inputs[0] = has_operand(c, 3)
                           ? check_axis_size(c, get_operand(c, 3), 2, shape.at[2])
                           : build_broadcast(c, build_scalar_like(c, filter, 0), shape);
    kiln_var concatenated = kiln_concat(p, concat_inputs, 2, 2);
    set_result(c, 1, slice_axis(c, concatenated, 2, length, INT64_MAX));
    // One element of padding keeps the window valid even if the new input is empty.
    kiln_var y = kiln_conv1d(p, concatenated, filter,
                             &(kiln_conv_options){.padding = KILN_DIMS(0, 1), KILN_DIMS(dilation)});
    y = add_channel_bias(c, slice_axis(c, y, 2, 0, length), 2);
    return GET_ENUM_ATTRIBUTE(c, "activation", "none", "silu", "swish") ? kiln_silu(p, y) : y;
}

/// Each is [batch, heads, tokens, width]. `decays` and `rates` may be KILN_NO_VAR.
struct linear_attention {
    kiln_var queries, keys, values, decays, rates;
};

enum { OUTPUT, MEMORY }; // The states. The memory is [batch, heads, key width, value width].

static kiln_var gather_column(const struct conversion *c, kiln_var x, kiln_var time) {
    return kiln_expand_dims(c->p, kiln_gather(c->p, x, time, 2), KILN_DIMS(3));
}

static kiln_var query_memory(const struct conversion *c, kiln_var memory, kiln_var column) {
    memory = repeat_heads(c, memory, get_axis_size(c, column, 1));
    return kiln_reduce_sum(c->p, kiln_multiply(c->p, memory, column), KILN_DIMS(2), false);
}

/// Updates the memory, which is the only state.
static void build_memory_step(const struct conversion *c, const void *cell, kiln_var time,
                              kiln_var *states) {
    const struct linear_attention *a = cell;
    kiln_program *p = c->p;
    kiln_var memory = states[0];
    kiln_var key = gather_column(c, a->keys, time);
    kiln_var value = kiln_gather(p, a->values, time, 2);
    if (a->decays.id)
        memory = kiln_multiply(p, memory, kiln_primitive_exp(p, gather_column(c, a->decays, time)));
    if (a->rates.id) {
        value = kiln_primitive_subtract(p, value, query_memory(c, memory, key));
        value = kiln_multiply(p, value, kiln_gather(p, a->rates, time, 2));
    }
    states[0] =
        kiln_add(p, memory, kiln_multiply(p, key, kiln_expand_dims(p, value, KILN_DIMS(2))));
}

static void build_linear_attention_step(const struct conversion *c, const void *cell, kiln_var time,
                                        kiln_var *states) {
    const struct linear_attention *a = cell;
    build_memory_step(c, a, time, &states[MEMORY]);
    states[OUTPUT] = query_memory(c, states[MEMORY], gather_column(c, a->queries, time));
}

/// Returns the memory after each token, as [batch, tokens, heads, key width, value width].
static kiln_var record_memories(const struct conversion *c, const struct recurrence *loop) {
    struct recurrence recording = {loop->step_count, .state_count = 1,
                                   .states = {loop->states[MEMORY]},
                                   .build_step = build_memory_step, .cell = loop->cell};
    return move_axis(c, build_recurrence(c, &recording), 0, 1);
}

static kiln_var convert_linear_attention(const struct conversion *c) {
    enum { PAST = 3, DECAYS, RATES };
    enum { NO_DELTA = 1, NO_GATE }; // Flags in the index of `update_rule`.
    int rule = GET_ENUM_ATTRIBUTE(c, "update_rule", "gated_delta", "gated", "delta", "linear");
    int key_head_count = get_int_attribute(c, "kv_num_heads", 0),
        head_count = get_int_attribute(c, "v_num_heads", 0);
    struct linear_attention a = {get_heads(c, QUERIES, get_int_attribute(c, "q_num_heads", 0))};
    a.queries = scale_queries(c, a.queries, get_float_attribute(c, "scale", 0) != 0);
    a.queries = head_count ? repeat_heads(c, a.queries, head_count) : a.queries;
    head_count = head_count ? head_count : key_head_count;
    a.keys = repeat_heads(c, get_heads(c, KEYS, key_head_count), head_count);
    a.values = get_heads(c, VALUES, head_count);
    a.decays = rule & NO_GATE ? KILN_NO_VAR : get_heads(c, DECAYS, head_count);
    a.rates = rule & NO_DELTA ? KILN_NO_VAR
                              : get_heads(c, RATES, get_axis_size(c, get_operand(c, RATES), -1));

    kiln_dims shape = get_var_shape(c, a.queries);
    kiln_dim width = get_axis_size(c, a.values, 3);
    kiln_var zero = build_scalar_like(c, a.queries, 0);
    struct recurrence loop = {shape.at[2], .state_count = 2,
                              .build_step = build_linear_attention_step, .cell = &a};
    loop.states[OUTPUT] = build_broadcast(c, zero, KILN_SHAPE(shape.at[0], shape.at[1], width));
    loop.states[MEMORY] = build_broadcast(c, has_operand(c, PAST) ? get_operand(c, PAST) : zero,
                                          KILN_SHAPE(shape.at[0], head_count, shape.at[3], width));
    kiln_dtype state_dtype = get_original_dtype(c, has_operand(c, PAST) ? PAST : QUERIES);
    if (is_result_live(c, 2))
        set_exact_result(c, 2, cast_to_dtype(c, record_memories(c, &loop), state_dtype));
    kiln_var outputs = build_recurrence(c, &loop);
    set_exact_result(c, 1, cast_to_dtype(c, loop.states[MEMORY], state_dtype));
    return restore_input_layout(c, move_axis(c, outputs, 0, 2));
}

const struct converter onnx_attention_converters[] = {
    {"Attention", convert_attention},
    {"ai.onnx.preview.FlexAttention", convert_flex_attention},
    {"RotaryEmbedding", convert_rotary_embedding},
    {"CausalConvWithState", convert_causal_conv},
    {"LinearAttention", convert_linear_attention},
    {0},
};
