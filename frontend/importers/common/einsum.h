// Einstein summation, lowered to transposes and matrix products.
#pragma once

#include "frontend/importers/common/conversion.h"

/// NumPy's einsum of all the op's operands, given by its attribute `equation`.
kiln_var convert_einsum(const struct conversion *c);

/// NumPy's einsum of the `count` tensors in `operands`.
kiln_var build_einsum(const struct conversion *c, const char *equation_text,
                      const kiln_var *operands, int count);
