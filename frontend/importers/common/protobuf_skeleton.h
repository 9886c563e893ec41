// Reading a protobuf file without its large tensors, which stay in the file.
//
// In a message that declares both of the fields `bytes raw` and `bytes raw_range`, a large `raw` is
// replaced by a `raw_range` that gives its offset and size in the file.
#pragma once

#include "base/blob.h"

#include <protobuf-c/protobuf-c.h>

/// Returns the encoding of `file`, a message of `type`, with those replacements; or all of `file`
/// if it is malformed. In the scratch arena.
struct bytes protobuf_read_skeleton(const ProtobufCMessageDescriptor *type, struct blob_range file);

/// Returns the part of `file` that the field `raw_range` refers to. Fails if that is not in `file`.
struct blob_range protobuf_resolve_range(struct blob_range file, ProtobufCBinaryData raw_range);
