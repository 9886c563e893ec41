// Conversions between element types, as Paddle's CPU kernels make them.
#pragma once

#include "frontend/importers/common/conversion.h"

/// Casts `x` to `dtype`. Unlike in kiln_cast, a floating-point value wraps into i8, u8 and i16, and
/// an op of Paddle 2 rounds towards zero into f16 and bf16.
kiln_var cast_tensor(const struct conversion *c, kiln_var x, kiln_dtype dtype);

/// Returns the type in which to create a constant, so that cast_tensor to `dtype` matches Paddle.
kiln_dtype get_staging_dtype(kiln_dtype dtype);
