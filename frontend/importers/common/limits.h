// Limits on a graph's size and nesting depth as function calls are inlined.
#pragma once

#include "frontend/importers/common/graph.h"

#include <protobuf-c/protobuf-c.h>

/// The current nesting depth, and the ops read so far.
struct graph_size {
    int depth, op_count;
};

/// Each fails if its limit is exceeded.
void graph_size_enter_block(struct graph_size *size);
void graph_size_add_ops(struct graph_size *size, size_t count);

/// Computes a model's size after inlining, before it is read. Nested calls can make a small file
/// expand exponentially.
struct inline_size_counter {
    const struct table *functions; ///< By name.
    /// Adds the nodes of `function` to `size`, and passes each of its calls to count_inlined_call.
    void (*count_function)(struct inline_size_counter *counter, const void *function);
    struct graph_size size;
    size_t inlined_bytes, unique_bytes; ///< Function sizes: summed per call, and per function.
    struct table function_sizes; ///< The inlined size of each function counted so far, by name.
};

/// Counts one call of the function `name`, if it exists. Fails if the model exceeds a limit.
void count_inlined_call(struct inline_size_counter *counter, const char *name);
