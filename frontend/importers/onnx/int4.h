// ONNX's int4 and uint4 tensors. Each element is held in an i8 or a u8, and the model value has
// `is_int4` set.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// If the element type `code` is int4 or uint4, sets `*storage_dtype` and returns true.
bool find_int4_storage(int64_t code, kiln_dtype *storage_dtype);

/// Sets `is_int4` on the results of `op` that have a 4-bit type. Sets the op's `unsupported_reason`
/// if it would treat a 4-bit value as an 8-bit one.
void infer_int4_results(struct model_op *op);

bool has_int4_result(const struct conversion *c);

/// As get_dtype_attribute, but int4 gives i8 and uint4 gives u8.
kiln_dtype get_storage_dtype(const struct conversion *c, const char *name,
                             kiln_dtype default_value);

/// Truncates `x` to an integer, and wraps that to 4 bits with the signedness of `storage_dtype`.
kiln_var cast_to_int4(const struct conversion *c, kiln_var x, kiln_dtype storage_dtype);
