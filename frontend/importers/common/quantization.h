// Quantised tensors, in the instruction patterns that compile to integer and narrow-weight kernels.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Represents (values - zero_point) * scale. `scale` is f32, and `zero_point` has the type of
/// `values`.
struct quantized_tensor {
    kiln_var values, scale, zero_point;
};

/// Reshapes a scale or a zero point to broadcast against a tensor of rank `rank`: one element
/// becomes a scalar, and a vector lies along `axis`. Any other shape is unchanged.
kiln_var align_parameter(const struct conversion *c, kiln_var parameter, int axis, int rank);

/// Converts the integer-valued f32 `x` to `dtype` by kiln_quantize, which saturates.
kiln_var narrow_integers(const struct conversion *c, kiln_var x, kiln_dtype dtype);

/// Whether each of the `count` `numbers` is an integer in [lowest, highest].
bool are_integers_in_range(const float *numbers, size_t count, double lowest, double highest);

typedef kiln_var reduction_builder(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dims);

/// Reduces every axis of `x` but `channel_axis`, or all if that is negative. The result broadcasts
/// against `x`.
kiln_var reduce_per_channel(const struct conversion *c, reduction_builder *reduce, kiln_var x,
                            int channel_axis);

/// Returns the f32 values that `x` represents. A vector parameter lies along `axis`.
kiln_var dequantize_tensor(const struct conversion *c, struct quantized_tensor x, int axis);

/// Returns x - zero_point in i32, as an operand of an exact integer matmul or convolution. A vector
/// `zero_point` lies along `axis`.
kiln_var subtract_zero_point(const struct conversion *c, kiln_var x, kiln_var zero_point, int axis);

/// Quantises the f32 `x` to u8, with one scale and zero point that cover its range and 0.
struct quantized_tensor quantize_dynamically(const struct conversion *c, kiln_var x);

/// NumPy's matmul of the values minus their zero points, in i32. A vector parameter has an element
/// for each row of `a`, or for each column of `b`.
kiln_var build_integer_matmul(const struct conversion *c, struct quantized_tensor a,
                              struct quantized_tensor b);

/// Converts the i32 `sums` of build_integer_matmul to the f32 values that they represent.
kiln_var dequantize_sums(const struct conversion *c, kiln_var sums, struct quantized_tensor a,
                         struct quantized_tensor b);

/// The f32 product of `a` and `b`, computed from exact integer sums.
kiln_var multiply_quantized(const struct conversion *c, struct quantized_tensor a,
                            struct quantized_tensor b);
