// Helpers shared by the TensorFlow converters.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// The converter tables. Each ends with a zeroed entry.
extern const struct converter tensorflow_math_converters[], tensorflow_reduction_converters[],
    tensorflow_layer_converters[], tensorflow_shape_converters[], tensorflow_slice_converters[],
    tensorflow_index_converters[], tensorflow_array_converters[], tensorflow_assertion_converters[],
    tensorflow_quantisation_converters[], tensorflow_random_converters[],
    tensorflow_signal_converters[], tensorflow_resize_converters[], tensorflow_fused_converters[],
    tensorflow_recurrent_converters[], tensorflow_segment_converters[],
    tensorflow_diagonal_converters[], tensorflow_detection_converters[],
    tensorflow_search_converters[], tensorflow_quantized_layer_converters[];

extern const struct converter_family tensorflow_converter_families[];

/// Returns the element type in the attribute `name`, which is required if `default_name` is NULL.
kiln_dtype tensorflow_get_dtype_attribute(const struct conversion *c, const char *name,
                                          const char *default_name);

/// Returns the layout that the attribute data_format selects.
kiln_data_format tensorflow_get_data_format(const struct conversion *c);

/// Returns the shape of the NHWC operand 0, with the height and width in operand 1.
kiln_dims tensorflow_get_resized_shape(const struct conversion *c);

/// Converts an op of `type` that has the attributes of the op of `c`, and returns its first result.
kiln_var tensorflow_apply_op(const struct conversion *c, const char *type, const kiln_var *operands,
                             int count);
