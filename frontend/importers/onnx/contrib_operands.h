// Checks of the operands and attributes of the com.microsoft ops.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Rejects the op if it has operand `index`, which ONNX Runtime calls `name`.
void reject_operand(const struct conversion *c, int index, const char *name);

/// Rejects the op if its result `index`, which ONNX Runtime calls `name`, is used.
void reject_result(const struct conversion *c, int index, const char *name);

/// Rejects the op unless its integer attribute `name` is absent or 0.
void reject_nonzero_attribute(const struct conversion *c, const char *name);

/// Fails unless the integer attribute `name` is present and positive.
int get_positive_attribute(const struct conversion *c, const char *name);

/// Fails a run with `message` unless compare(a, b) holds. This launches no kernel.
void assert_sizes(const struct conversion *c, binary_builder *compare, kiln_dim a, kiln_dim b,
                  const char *message);
