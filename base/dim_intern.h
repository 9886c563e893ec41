// Internal interface of the dim*.c files.
#pragma once

#include "base/dim.h"

/// The inverse of dim_get_node.
dim dim_encode_handle(const struct dim_node *node);

/// Interns the binary expression `a kind b`, with no simplification.
dim dim_intern(enum dim_kind kind, dim a, dim b);

/// Returns the first factor of `monomial`, and sets `*rest` to the product of the others, or 1.
dim dim_split_first_factor(dim monomial, dim *rest);

/// Returns `number` as a dim. Fails with an overflow error if it is in the range of handles.
dim dim_make_constant(int64_t number);

/// Fails with KILN_UNSUPPORTED because `a operation b` overflows.
_Noreturn void dim_fail_overflow(int64_t a, char operation, int64_t b);

/// Computes the bounds and the estimate of a new `node` from those of its operands.
void dim_compute_bounds_and_estimate(struct dim_node *node);

/// Bounds saturate at plus or minus INT64_MAX, which mean unbounded.
static inline bool is_unbounded(int64_t bound) {
    return bound == INT64_MAX || bound <= -INT64_MAX;
}

/// Returns whether `node` contains no index variable or local, and so is invariant in a kernel.
static inline bool dim_is_size(const struct dim_node *node) {
    return !node->index_vars && !node->has_locals;
}

/// Returns whether `value` is a size whose expression is too large to expand or print.
static inline bool is_complex_size(dim value) {
    enum { MAX_TREE_SIZE = 60 };
    return !dim_is_constant(value) && dim_is_size(dim_get_node(value)) &&
           dim_get_node(value)->tree_size > MAX_TREE_SIZE;
}

enum { DIM_MAX_TERMS = 256 };

/// A sum under construction. Unlike repeated dim_add, it interns no partial sum.
struct dim_accumulator {
    int64_t constant;
    int term_count;
    struct dim_term terms[DIM_MAX_TERMS];
};

void dim_accumulator_reset(struct dim_accumulator *sum);

/// Adds `scale` * `value` to `sum`.
void dim_accumulate(struct dim_accumulator *sum, int64_t scale, dim value);
dim dim_accumulator_finish(const struct dim_accumulator *sum);
