// Fourier transforms, and the complex values that a model passes between its ops.
//
// Kiln has no complex type. A complex tensor is a real one with a last axis of size 2. In a graph
// it is a tuple of that one tensor, so that only the converters that expect it can read it.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Truncates `axis` of `x`, or pads its end with zeros, to `size`.
kiln_var resize_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim size);

/// length / 2 + 1
kiln_dim count_one_sided_bins(const struct conversion *c, kiln_dim length);

/// Returns overlapping frames of `axis` of `x`, which becomes the two axes [frames, length].
kiln_var build_frames(const struct conversion *c, kiln_var x, int axis, kiln_dim length,
                      kiln_dim hop);

/// As kiln_rfft, but with all the bins unless `is_one_sided`.
kiln_var build_real_transform(const struct conversion *c, kiln_var x, bool is_one_sided);

/// As kiln_irfft, after truncating or padding the bins to the number that `length` needs.
kiln_var build_inverse_real_transform(const struct conversion *c, kiln_var x, kiln_dim length);

kiln_var build_conjugate(const struct conversion *c, kiln_var x);

// ---- Complex values

bool is_complex_operand(const struct conversion *c, int index);

/// Fails unless the operand is complex.
kiln_var get_complex_operand(const struct conversion *c, int index);

/// Sets the first result. The converter must return this function's result.
kiln_var set_complex_result(const struct conversion *c, kiln_var x);

/// Sets the result to the first operand with its axes in `order`, as set_complex_result does.
kiln_var transpose_complex_operand(const struct conversion *c, kiln_dims order);

/// Makes a complex result of the real and imaginary parts in the two operands.
kiln_var convert_complex(const struct conversion *c);

/// Returns the part of the complex operand that the converter's variant names.
kiln_var convert_complex_part(const struct conversion *c);
enum { REAL_PART, IMAGINARY_PART, COMPLEX_MAGNITUDE, COMPLEX_ANGLE };
