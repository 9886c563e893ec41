// A TensorFlow node's attributes, and the values that they describe. All is in the scratch arena.
#pragma once

#include "frontend/importers/common/graph.h"
#include "tensorflow.pb-c.h"

/// Returns the value of the attribute `name`. If it is absent, the value has no field set.
const Tf__Value *tf_node_get_attribute(const Tf__Node *node, const char *name);

/// Converts `attribute`. A type becomes its name, which is Kiln's for the types that Kiln supports.
struct model_attribute tf_convert_attribute(const Tf__Attribute *attribute);

/// Returns a value whose element type has TensorFlow's code `type`.
struct model_value *tf_create_tensor_value(int type, const Tf__Shape *shape);

/// Returns a value of the type in the attributes dtype and shape.
struct model_value *tf_read_placeholder(const Tf__Node *node, int graph_version);

/// Whether the DataType `code` is complex64 or complex128.
bool tf_is_complex_type(int code);

/// Returns the value of a Const node, with an unsupported reason if its data cannot be read. The
/// `data` of a string tensor is its text. A complex tensor is read as a real one with a last axis
/// of size 2.
struct model_value *tf_read_constant(struct blob_range file, const Tf__Node *node,
                                     const char *name);

/// If `node`, which may be NULL, is a Const of one bool or i32, sets `*number` and returns true.
bool tf_read_integer_scalar(const Tf__Node *node, int64_t *number);

/// The attribute `message` for an Assert's `data`: the constant strings, and "..." for the rest.
struct model_attribute create_message_attribute(model_values data);
