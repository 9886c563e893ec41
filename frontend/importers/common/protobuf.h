// Reading protobuf messages with protobuf-c, from schemas that the build turns into C.
#pragma once

#include "frontend/importers/common/protobuf_skeleton.h"

enum { WIRE_TYPE_BITS = 3, MAX_VARINT_BYTES = 10 };

/// Advances `*offset`, and leaves it past the end of `file` if the varint is truncated.
uint64_t protobuf_read_varint(struct bytes file, size_t *offset);

/// Returns the message, in the scratch arena, or NULL if `bytes` is not a valid `type`.
///
/// protobuf-c recurses without a limit, so no message of a schema may be recursive: declare such a
/// field as bytes, and unpack it on demand.
const void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct bytes bytes);

/// Unpacks the skeleton of a whole file, or fails with the likely cause. `description` is, for
/// example, "a Paddle graph".
const void *protobuf_parse(const ProtobufCMessageDescriptor *type, struct blob_range contents,
                           const char *description);

/// Whether the first field of `file` has tag `tags[0]`, and its own first field has tag `tags[1]`.
bool protobuf_starts_with(struct bytes file, const char tags[2]);
