// Recognising the 8-bit integers that Paddle's quantised models hold in f32 tensors.
#pragma once

#include "frontend/importers/common/quantization.h"

/// Sets the first result to the i8 `integers` as f32, and records them for find_int8_operand.
void set_int8_result(const struct conversion *c, kiln_var integers);

/// Returns operand `index` as i8, or KILN_NO_VAR unless it is known to hold only such values: it is
/// i8, a result of set_int8_result, or an f32 parameter whose elements are all in that range.
kiln_var find_int8_operand(const struct conversion *c, int index);

/// Returns operand `index`, the weights of a product with operand `index - 1`. If both hold 8-bit
/// integers, the weights are dequantised from i8, so that the product can use integer kernels.
kiln_var get_weights_operand(const struct conversion *c, int index);
