// The reference interpreter for primitives. It folds constants and prepares weights, and generated
// code is tested against it. Sums accumulate in double precision.
#pragma once

#include "hlir/call.h"

/// Runs all rows of a function that needs no scratch and cannot fail, on several threads if
/// `is_parallel`. It fails if the call is interrupted.
struct row_executor {
    void (*run)(void *state, kernel_function *function, int64_t *arguments, int64_t row_count,
                bool is_parallel);
    void *state;
};

struct evaluation {
    struct bindings *bindings;    ///< Values of the symbols. NULL if the targets need none.
    const void *const *inputs;    ///< By input index.
    struct row_executor executor; ///< Zeroed for single-threaded use, as with `bindings`.
};

/// Evaluates the `count` nodes in `targets`, and writes the contiguous data of targets[i] to
/// destinations[i]. The targets are computed in order. Intermediate values, and constants that are
/// in a file, are in memory only from their first use to their last. Fails on an out-of-range
/// index.
void graph_evaluate(const struct graph *graph, const struct evaluation *evaluation,
                    struct node *const *targets, void *const *destinations, int count);

/// Evaluates `node`, whose operands are constants or views of constants, into `destination`.
void node_evaluate(const struct graph *graph, const struct node *node, void *destination);
