// Reading an op's operands. Returned arrays are in the scratch arena.
#pragma once

#include "frontend/importers/common/values.h"

/// Whether an operand of `op` depends on a failed op's result whose type is undeclared.
bool has_poisoned_operand(const struct model_op *op);

/// Rejects an op because of an operand's shape. If an operand is poisoned, this is not reported.
#define UNSUPPORTED_SHAPE(c, ...)                                                                  \
    fail(has_poisoned_operand((c)->op) ? KILN_INVALID : KILN_UNSUPPORTED, __VA_ARGS__)

bool has_operand(const struct conversion *c, int index);

/// Fails if the operand is omitted. Casts f16 and bf16 to f32 if `c->widens_halves` is set.
kiln_var get_operand(const struct conversion *c, int index);

/// Returns the graph's value, which may be a tuple. Fails if the operand is omitted.
struct model_value *get_operand_value(const struct conversion *c, int index);

/// Returns the operand's type before widening. The operand must already have been read.
kiln_dtype get_original_dtype(const struct conversion *c, int index);

/// Returns KILN_NO_VAR if the operand is omitted.
kiln_var get_optional_operand(const struct conversion *c, int index);

/// Returns operands [first, first + count). `count` must be positive.
kiln_var *get_operands(const struct conversion *c, int first, int count);

/// Returns the members of a tuple operand and sets `*count`. Fails if there are none.
kiln_var *get_tuple_operand(const struct conversion *c, int index, int *count);

/// Read integers that the model passes as a tensor or a tuple of scalars. They may be dynamic.
kiln_ints get_int_list_operand(const struct conversion *c, int index);
kiln_dims get_dims_operand(const struct conversion *c, int index);
kiln_dim get_int_operand(const struct conversion *c, int index);

/// Returns an operand of one element as a tensor of rank 0 and type `dtype`.
kiln_var get_scalar_operand(const struct conversion *c, int index, kiln_dtype dtype);

/// If the operand has one element and is known at compile time, sets `*number` and returns true.
bool try_get_constant_operand(const struct conversion *c, int index, double *number);

/// Fails unless the operand is a constant.
int get_axis_operand(const struct conversion *c, int index);
