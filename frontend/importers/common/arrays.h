// Tensor arrays whose element shape is unknown until the first write.
#pragma once

#include "frontend/importers/common/conversion.h"

/// An unshaped array is marked by a type that no model's tensor has: bf16, of rank KILN_MAX_RANK,
/// with shape [length, 0, 0, ...].
kiln_var build_unshaped_array(kiln_program *p, kiln_dim length);
bool is_unshaped_array(const kiln_program *p, kiln_var value);

/// If `array` is unshaped, returns an array of the same length, filled with zeros of the type and
/// shape of `element`. Otherwise returns `array`.
kiln_var materialize_array(const struct conversion *c, kiln_var array, kiln_var element);

/// Like kiln_array_write, but `array` may be unshaped.
kiln_var build_array_write(const struct conversion *c, kiln_var array, kiln_var index,
                           kiln_var element);

/// Concatenates the elements of `array` along their `axis`, or, if `stacks` is set, stacks them
/// along a new `axis` of the result.
kiln_var concat_array_elements(const struct conversion *c, kiln_var array, int axis, bool stacks);
