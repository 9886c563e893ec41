// Arithmetic and data movement on complex tensors. See fourier.h for their representation.
#pragma once

#include "frontend/importers/common/conversion.h"
#include "frontend/importers/tensorflow/body.h"

/// The type of every op that convert_complex_op handles. Its `original_type` is the node's type.
#define COMPLEX_OP_TYPE "_ComplexOp"

/// Whether `node` has a complex type attribute, and is an op that convert_complex_op handles.
bool tf_node_is_complex_op(const struct tf_node *node);

/// The operand of a Const is its value, as pairs of real numbers.
kiln_var convert_complex_op(const struct conversion *c);
