#include "frontend/importers/onnx/attention.h"

#include <math.h>

// ---- Heads and caches

kiln_var split_heads(const struct conversion *c, kiln_var x, kiln_dim head_count) {
    if (get_var_rank(c, x) == 3)
        x = move_axis(c, split_axis(c, x, 2, head_count), 2, 1);
    get_shape_of_rank(c, x, 4);
    return x;
}

kiln_var merge_heads(const struct conversion *c, kiln_var x) {
    return merge_axes(c, move_axis(c, x, 1, 2), 2, 3);
}

kiln_var restore_input_layout(const struct conversion *c, kiln_var x) {
    return get_var_rank(c, get_operand(c, 0)) == 3 ? merge_heads(c, x) : x;
}

kiln_var scale_queries(const struct conversion *c, kiln_var queries, bool has_scale) {
    if (has_scale)
        return apply_with_scalar(c, kiln_multiply, queries, get_float_attribute(c, "scale", 1));
    kiln_var width =
        build_dim_scalar(c, kiln_var_dtype(c->p, queries), get_axis_size(c, queries, 3));
    return kiln_multiply(c->p, queries, kiln_primitive_rsqrt(c->p, width));
}

kiln_dim get_past_length(const struct conversion *c, int past_index) {
    return has_operand(c, past_index) ? get_axis_size(c, get_operand(c, past_index), -2) : 0;
}

kiln_var append_to_cache(const struct conversion *c, kiln_var x, int past_index, int present_index,
                         kiln_dtype dtype) {
    if (!has_operand(c, past_index) && !is_result_live(c, present_index))
        return x;
    kiln_var present = cast_to_dtype(c, x, dtype);
    if (has_operand(c, past_index)) {
        // A cache grows in place only if no cast separates it from the concat.
        kiln_var past = get_value_var(c, get_operand_value(c, past_index));
        // The GenAI model builder declares a dynamic width, though the weights determine it.
        fix_input_size(c, get_axis_size(c, past, -1), get_axis_size(c, x, -1));
        present = kiln_concat(c->p, (kiln_var[]){past, present}, 2, -2);
    }
    set_exact_result(c, present_index, present);
    return present;
}

// ---- Rotary embedding

kiln_var rotate_pairs(const struct conversion *c, kiln_var x, kiln_var cosines, kiln_var sines,
                      bool is_interleaved) {
    kiln_program *p = c->p;
    kiln_dim pair_count = get_axis_size(c, cosines, -1),
             width = kiln_dim_multiply(p, pair_count, 2);
    int pair_axis = is_interleaved ? 4 : 3; // The axis within a pair.
    kiln_var pairs = split_axis(c, check_axis_size(c, slice_axis(c, x, 3, 0, width), 3, width), 3,
                                is_interleaved ? pair_count : 2);
    kiln_var first = select_index(c, pairs, pair_axis, 0);
    kiln_var second = select_index(c, pairs, pair_axis, 1);
    kiln_var parts[] = {
        kiln_primitive_subtract(p, kiln_multiply(p, first, cosines),
                                kiln_multiply(p, second, sines)),
        kiln_add(p, kiln_multiply(p, second, cosines), kiln_multiply(p, first, sines)),
        slice_axis(c, x, 3, width, INT64_MAX)};
    if (!is_interleaved)
        return kiln_concat(p, parts, 3, 3);
    parts[1] = merge_axes(c, kiln_stack(p, parts, 2, 4), 3, 4);
    return kiln_concat(p, &parts[1], 2, 3);
}

kiln_var gather_rotation_table(const struct conversion *c, int table_index, kiln_var position_ids,
                               kiln_dim pair_count) {
    kiln_var table = get_operand(c, table_index);
    if (position_ids.id)
        table = kiln_gather(c->p, table, position_ids, 0);
    table = check_axis_size(c, slice_axis(c, table, -1, 0, pair_count), -1, pair_count);
    return kiln_expand_dims(c->p, table, KILN_DIMS(1));
}

// ---- Grouped heads. The query heads that share a key head become rows of one matrix product.

static bool has_grouped_heads(const struct conversion *c, const struct attention *attention) {
    return get_axis_size(c, attention->queries, 1) != get_axis_size(c, attention->keys, 1);
}

/// [batch, heads, queries, columns] to [batch, key heads, queries * group size, columns]. `x` is
/// first broadcast along its heads and queries.
static kiln_var fold_groups(const struct conversion *c, const struct attention *attention,
                            kiln_var x) {
    if (!has_grouped_heads(c, attention))
        return x;
    kiln_dims shape = get_var_shape(c, attention->queries);
    shape.at[3] = get_var_rank(c, x) ? get_axis_size(c, x, -1) : 1;
    x = split_axis(c, build_broadcast(c, x, shape), 1, get_axis_size(c, attention->keys, 1));
    return merge_axes(c, move_axis(c, x, 2, 3), 2, 3);
}

static kiln_var unfold_groups(const struct conversion *c, const struct attention *attention,
                              kiln_var x) {
    if (!has_grouped_heads(c, attention))
        return x;
    kiln_dims queries = get_var_shape(c, attention->queries), shape = get_var_shape(c, x);
    shape.at[2] = kiln_dim_floor_divide(c->p, queries.at[1], shape.at[1]);
    x = reshape_exact(c, x, insert_dim(shape, 2, queries.at[2]));
    return merge_axes(c, move_axis(c, x, 3, 2), 1, 2);
}

// ---- Scores

kiln_var mask_bias(const struct conversion *c, kiln_var bias, kiln_var is_visible) {
    return build_where(c, is_visible, bias, -INFINITY);
}

static kiln_var apply_softcap(const struct conversion *c, kiln_var scores, double softcap) {
    kiln_var ratio = apply_with_scalar(c, kiln_primitive_divide, scores, softcap);
    return apply_with_scalar(c, kiln_multiply, kiln_primitive_tanh(c->p, ratio), softcap);
}

static kiln_var build_softmax_with_sinks(const struct conversion *c, kiln_var scores,
                                         kiln_var sinks) {
    kiln_program *p = c->p;
    kiln_var shift = kiln_primitive_max(p, kiln_reduce_max(p, scores, KILN_DIMS(-1), true), sinks);
    kiln_var weights = kiln_primitive_exp(p, kiln_primitive_subtract(p, scores, shift));
    kiln_var sum = kiln_add(p, kiln_reduce_sum(p, weights, KILN_DIMS(-1), true),
                            kiln_primitive_exp(p, kiln_primitive_subtract(p, sinks, shift)));
    return kiln_primitive_divide(p, weights, sum);
}

static kiln_var build_probabilities(const struct conversion *c, const struct attention *attention,
                                    kiln_var scores) {
    kiln_program *p = c->p;
    if (attention->sinks.id) {
        kiln_var sinks = reshape_for_broadcast(c, attention->sinks, 1, 4);
        return build_softmax_with_sinks(c, scores, fold_groups(c, attention, sinks));
    }
    kiln_var probabilities = kiln_softmax(p, scores, -1);
    if (!attention->bias.id || !attention->zeroes_masked_rows)
        return probabilities;
    kiln_var max_bias =
        fold_groups(c, attention, kiln_reduce_max(p, attention->bias, KILN_DIMS(-1), true));
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, max_bias, -INFINITY),
                       probabilities, 0);
}

static kiln_var build_folded_scores(const struct conversion *c, const struct attention *attention,
                                    enum score_stage stage) {
    kiln_var queries = fold_groups(c, attention, attention->queries);
    kiln_var scores = kiln_matmul(c->p, queries, widen_half(c, attention->keys), false, true, 1);
    if (stage >= CAPPED_SCORES && attention->softcap > 0)
        scores = apply_softcap(c, scores, attention->softcap);
    if (stage >= BIASED_SCORES && attention->bias.id)
        scores = kiln_add(c->p, scores, fold_groups(c, attention, attention->bias));
    return stage == PROBABILITIES ? build_probabilities(c, attention, scores) : scores;
}

kiln_var build_attention_scores(const struct conversion *c, const struct attention *attention,
                                enum score_stage stage) {
    return unfold_groups(c, attention, build_folded_scores(c, attention, stage));
}

// ---- Results

kiln_var build_attention(const struct conversion *c, const struct attention *attention) {
    kiln_var probabilities = build_folded_scores(c, attention, PROBABILITIES);
    kiln_var values = cast_to_dtype(c, attention->values, kiln_var_dtype(c->p, probabilities));
    return unfold_groups(c, attention, kiln_matmul(c->p, probabilities, values, false, false, 1));
}
