// Declarations that the ONNX converters share.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// The converters of each family. Each array ends with a zeroed entry.
extern const struct converter onnx_math_converters[], onnx_activation_converters[],
    onnx_reduction_converters[], onnx_norm_converters[], onnx_matmul_converters[],
    onnx_window_converters[], onnx_resize_converters[], onnx_shape_converters[],
    onnx_slice_converters[], onnx_creation_converters[], onnx_index_converters[],
    onnx_quantisation_converters[], onnx_attention_converters[], onnx_rnn_converters[],
    onnx_signal_converters[], onnx_detection_converters[], onnx_control_converters[];
extern const struct converter onnx_integer_product_converters[],
    onnx_block_quantisation_converters[], onnx_qlinear_converters[], onnx_packing_converters[],
    onnx_ngram_converters[];
extern const struct converter onnx_random_converters[];

/// The same for the floating-point ops of ONNX Runtime's domain, com.microsoft.
extern const struct converter onnx_contrib_attention_converters[],
    onnx_contrib_decoder_converters[], onnx_contrib_norm_converters[],
    onnx_contrib_fused_converters[];

extern const struct converter_family onnx_converter_families[];

/// Reads attribute `name` as an ONNX element type code. Returns `default_value` if it is absent or
/// 0.
kiln_dtype get_dtype_attribute(const struct conversion *c, const char *name,
                               kiln_dtype default_value);

/// Returns `x` if it is floating-point. Otherwise casts it to a floating-point type that represents
/// its integers exactly, up to 2^53.
kiln_var cast_to_exact_float(const struct conversion *c, kiln_var x);

/// Convolves `x` with `filter`, using the op's Conv attributes. Adds no bias.
kiln_var onnx_build_convolution(const struct conversion *c, kiln_var x, kiln_var filter);
