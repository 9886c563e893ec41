// Evaluation of one node from the values of its operands.
#pragma once

#include "hlir/evaluate.h"

struct node_value {
    const void *data;
    void *owned_data;  ///< Equal to `data` if it must be freed, and otherwise NULL.
    void *destination; ///< The caller's buffer, for a target.
    int remaining_uses, visited_operand_count;
    bool is_visited;
};

struct evaluator {
    const struct graph *graph;
    struct bindings *bindings;
    struct node_value *values; ///< By id. NULL when only constants are read.
    int value_count;
    struct row_executor executor;
};

/// Runs the rows of `function`, which computes `element_count` elements, needs no scratch and
/// cannot fail.
void evaluator_execute(const struct evaluator *e, int64_t element_count, kernel_function *function,
                       int64_t *arguments, int64_t row_count);

/// Copies the value of `node`, which is already computed or is a view of a computed node, to the
/// contiguous buffer `data`.
void evaluator_copy(const struct evaluator *e, const struct node *node, char *data);

/// Computes `node` from the values of its operands, into the contiguous buffer `data`.
void evaluator_compute(const struct evaluator *e, const struct node *node, char *data);
