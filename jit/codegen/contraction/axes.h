// A contraction's axes as its generators see them: rows (m), columns (n) and reduction axes (k).
#pragma once

#include "jit/codegen/contraction/algorithms.h"
#include "jit/codegen/emitter.h"

/// The columns are the last axis, which is vectorised.
static inline int get_column_axis(const struct node *contraction) {
    return contraction->shape.rank - 1;
}

static inline int get_last_reduction_var(const struct node *contraction) {
    return FIRST_REDUCTION_VAR + contraction->access->reduction_extents.rank - 1;
}

static inline dim get_contraction_k_size(const struct node *contraction) {
    return shape_count_elements(&contraction->access->reduction_extents);
}

/// The flattened index on the reduction axes.
static inline dim get_contraction_k_index(const struct node *contraction) {
    return shape_flatten_index(&contraction->access->reduction_extents,
                               &contraction->access->reduction_vars);
}

static inline int get_column_lanes(const struct target *target, const struct node *contraction) {
    return target->vector_bytes / dtype_get_size(contraction->dtype);
}

/// The result's shape, with size 1 along the axes that the second operand depends on.
struct shape contraction_get_row_shape(const struct node *contraction);

/// Returns the full range of the output's index variables and of the reduction variables.
struct region contraction_get_region(const struct node *contraction);
