// Converters for ops that map directly to a builder op, and for identities and casts.
#pragma once

#include "frontend/importers/common/conversion.h"

/// Applies the converter's `builder_op` to all operands.
kiln_var convert_builder_op(const struct conversion *c);

/// Left-folds all operands with the converter's binary `builder_op`.
kiln_var convert_variadic_op(const struct conversion *c);

/// Forwards the first operand, which may be a tuple.
kiln_var convert_identity(const struct conversion *c);

/// Casts the first operand to `dtype`. The converter must return this function's result.
kiln_var cast_operand(const struct conversion *c, kiln_dtype dtype);
