// Calls to builtin kernels, which are written in C, for work that is not a loop nest, such as
// sorting.
#pragma once

#include "base/launch.h"
#include "hlir/graph.h"

#include <string.h>

/// The division of a call into independent tasks, which may run in any order on any threads.
struct work_estimate {
    dim task_count;
    dim task_cycles; ///< Estimated cycles per task.
    dim scratch_bytes;
};

struct builtin_kernel {
    const char *name;

    /// The arguments are the result's contiguous data, each operand's, the call's `sizes`, and last
    /// the run's `struct cancellation` or NULL, which a kernel with long tasks polls. It is never
    /// called for an empty result.
    kernel_function *run;

    struct work_estimate (*estimate_work)(const dim *sizes);

    /// Whether the result is a modified copy of operand 0, and may share its address.
    bool updates_in_place;

    /// Whether each call draws from the run's `struct random_generator`, which is then one more
    /// argument, and may be NULL. Such a call is never merged with another, hoisted or folded.
    bool is_random;
};

enum { MAX_CALL_OPERANDS = 4, MAX_CALL_ARGUMENTS = 1 + MAX_CALL_OPERANDS + MAX_RANK + 2 };

/// Unpacks `arguments` into a local struct `call`, whose members must each be 8 bytes.
#define CALL_ARGUMENTS(...)                                                                        \
    struct __VA_ARGS__ call;                                                                       \
    memcpy(&call, arguments, sizeof call)

/// X(dtype, its C type, an accumulator type in which sums wrap or have little rounding error)
#define FOR_EACH_NUMERIC_TYPE(X)                                                                   \
    X(KILN_I8, int8_t, uint32_t) X(KILN_U8, uint8_t, uint32_t) X(KILN_I16, int16_t, uint32_t)      \
    X(KILN_I32, int32_t, uint32_t) X(KILN_I64, int64_t, uint64_t) X(KILN_F32, float, double)       \
    X(KILN_F64, double, double)

/// Adds a NODE_CALL with the builtin kernel, sizes, operands, dtype and shape of `call`.
struct node *graph_add_call(struct graph *graph, const struct node *call);

static inline bool node_is_random(const struct node *node) {
    return node->kind == NODE_CALL && node->builtin_kernel->is_random;
}
