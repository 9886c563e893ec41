// Helpers shared by the Paddle converters.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// The converter tables. Each ends with a zeroed entry.
extern const struct converter paddle_math_converters[], paddle_activation_converters[],
    paddle_reduction_converters[], paddle_matmul_converters[], paddle_creation_converters[],
    paddle_shape_converters[], paddle_slice_converters[], paddle_index_converters[],
    paddle_window_converters[], paddle_norm_converters[], paddle_resize_converters[],
    paddle_rnn_converters[], paddle_array_converters[], paddle_quantisation_converters[];
extern const struct converter paddle_matrix_converters[], paddle_loss_converters[],
    paddle_sequence_loss_converters[];
extern const struct converter paddle_random_converters[], paddle_signal_converters[];
extern const struct converter paddle_detection_converters[], paddle_box_converters[];

extern const struct converter_family paddle_converter_families[];

/// Paddle's softmax kernels clamp x - max(x) to at least minus this.
enum { PADDLE_MAX_SOFTMAX_SHIFT = 64 };

/// Whether the op was saved by Paddle 1 or 2, and so has the meaning that Paddle 2.6 gives it.
bool follows_paddle_2(const struct conversion *c);

/// The type that the file declares for the first result.
kiln_dtype get_declared_result_dtype(const struct conversion *c);

/// Returns the element type that the attribute `name` names. Fails if Kiln does not support it.
kiln_dtype paddle_get_dtype_attribute(const struct conversion *c, const char *name);

/// Builds a constant of `dtype` from the attributes `shape` and `values`.
kiln_var build_constant_from_attributes(const struct conversion *c, kiln_dtype dtype);

// ---- Layouts, according to the attribute data_format

kiln_data_format paddle_get_data_format(const struct conversion *c);

/// The first axis that is neither the batch nor the channels.
int get_first_spatial_axis(const struct conversion *c);

/// Transpose `x` from the op's layout to NCHW, and back.
kiln_var transpose_to_nchw(const struct conversion *c, kiln_var x);
kiln_var transpose_from_nchw(const struct conversion *c, kiln_var x);
