// Reading the scales and zero points of ONNX's quantised ops.
#pragma once

#include "frontend/importers/common/quantization.h"

/// Returns operand `index` as f32.
kiln_var get_scale_operand(const struct conversion *c, int index);

/// Returns operand `index`, or a scalar 0 of type `dtype` if it is omitted.
kiln_var get_zero_point_operand(const struct conversion *c, int index, kiln_dtype dtype);

/// The arguments are operand indices. The zero point may be omitted.
struct quantized_tensor get_quantized_operands(const struct conversion *c, int values, int scale,
                                               int zero_point);

/// Reads the values, the scale and the zero point from consecutive operands, starting at `first`.
struct quantized_tensor get_quantized_triple(const struct conversion *c, int first);

/// Returns -1 if the attribute `channels_last` is set, and otherwise 1.
int get_channel_axis(const struct conversion *c);
