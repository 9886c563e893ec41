// NODE_ATTENTION: two products and the softmax between them, which the pass "attention" makes.
//
//     scores[row, key] = (gate ? queries[row] . keys[key] : 0) + bias
//     result[row]      = sum over keys of softmax(scores[row])[key] * values[key]
//
// All of it is f32, and known only at run time. The result is [batch..., row, feature].
#pragma once

#include "hlir/graph.h"

/// Each operand starts with the result's batch axes. A panel is get_attention_panel_width
/// consecutive rows, and the last one repeats the last row.
enum attention_operand {
    ATTENTION_QUERIES, ///< [row, feature]
    ATTENTION_KEYS,    ///< [key, feature]
    ATTENTION_VALUES,  ///< [key, feature]
    // These are optional, and are views of dense tensors in memory.
    ATTENTION_BIAS, ///< [panel, key, row in the panel]
    /// [panel, 1, 1] of i64. Outside [begin, end), each of the panel's biases is more than
    /// MIN_MASKING_GAP below the maximum of its row.
    ATTENTION_KEY_BEGIN,
    ATTENTION_KEY_END,
    ATTENTION_GATE, ///< Like the bias, but i32: -1 for true and 0 for false. Optional by itself.
};

enum {
    MAX_ATTENTION_FEATURES = 256,
    MIN_MASKING_GAP = 1 << 29,
};

static inline int get_attention_panel_width(const struct target *target) {
    return 2 * target->vector_bytes / (int)sizeof(float);
}

static inline dim attention_get_key_count(const struct node *attention) {
    return attention->operands[ATTENTION_KEYS]->shape.dims[attention->shape.rank - 2];
}

static inline int64_t attention_count_features(const struct node *attention,
                                               enum attention_operand operand) {
    return attention->operands[operand]->shape.dims[attention->shape.rank - 1];
}

/// Returns an index that covers what one row of the result reads of `operand`: the row's batch
/// index, and then reduction variables.
struct shape attention_get_operand_index(struct dim_pool *pool, const struct node *attention,
                                         int operand);
