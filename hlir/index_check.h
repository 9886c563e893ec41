// Checks that indices are in range, and the messages of those that fail.
#pragma once

#include "hlir/graph.h"

enum { NO_AXIS = -1 };

/// Returns `indices` with `sizes` added to the negative ones. The run fails unless the results are
/// in [0, sizes). `axis`, which may be NO_AXIS, is used only in the error message.
struct node *graph_wrap_indices(struct graph *graph, struct node *indices, struct node *sizes,
                                int axis);

/// Requires the constant `index` to be in [-size, size), as graph_add_check does.
void graph_check_index(struct graph *graph, int64_t index, dim size, int axis);

/// Returns the error message of the ELEMENTWISE_CHECK_INDEX node `check` for the operands `index`
/// and `size`, with the index as it was before wrapping. Allocated in the scratch arena.
const char *index_check_describe(const struct node *check, int64_t index, int64_t size);

/// Returns "index 7 is out of range [-3, 3)" followed by `suffix`. Allocated in the scratch arena.
const char *format_index_error(int64_t index, int64_t begin, int64_t end, const char *suffix);
