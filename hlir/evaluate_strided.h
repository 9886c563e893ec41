// The evaluator's fast path for packing weights: copies of views, and products of two f32 views.
#pragma once

#include "hlir/evaluate_node.h"

enum { MAX_STRIDED_OPERANDS = 2 };

/// The element at an index is data[offset], where `offset` is an expression of that index.
struct strided_operand {
    const char *data;
    dim offset;
};

/// Writes the only operand, or the product of two, over the index space `sizes` into a region of
/// `destination`, a tensor of shape `destination_shape`. Returns false, having written nothing, if
/// the sizes do not suit it or an offset is not a sum of functions of one index variable each.
bool evaluate_strided(const struct evaluator *e, const struct strided_operand *operands,
                      int operand_count, int element_size, const struct shape *sizes,
                      char *destination, const struct shape *destination_shape);
