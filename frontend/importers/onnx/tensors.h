// Reading ONNX types and tensors as model values. Everything is allocated in the scratch arena.
#pragma once

#include "frontend/importers/common/graph.h"
#include "frontend/importers/onnx/external.h"

/// Returns Kiln's name for the element type `code`, or ONNX's name if Kiln has no such type.
const char *onnx_get_type_name(int64_t code);

struct model_value onnx_make_declared_value(const Onnx__Type *type);

/// Sets the value's `unsupported_reason` if its data is invalid. Fails if an external file cannot
/// be read.
struct model_value *onnx_read_constant(struct external_data *external, const Onnx__Tensor *tensor,
                                       const char *name);
