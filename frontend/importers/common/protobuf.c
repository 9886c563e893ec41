#include "frontend/importers/common/protobuf.h"

#include "base/error.h"

/// An error may longjmp out of protobuf-c. That leaks nothing, since it allocates only from here.
static void *allocate_from_arena(void *arena, size_t size) {
    return arena_allocate(arena, size, 1);
}

static void skip_free(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

const void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct bytes bytes) {
    ProtobufCAllocator allocator = {allocate_from_arena, skip_free, get_scratch_arena()};
    return protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
}

uint64_t protobuf_read_varint(struct bytes file, size_t *offset) {
    uint64_t value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES && (*offset)++ < file.size; i++) {
        uint8_t byte = ((const uint8_t *)file.data)[*offset - 1];
        value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            break;
    }
    return value;
}

/// Whether the top-level fields all belong to `type`, and the last extends past the end of `file`.
static bool is_truncated(const ProtobufCMessageDescriptor *type, struct bytes file) {
    size_t offset = 0;
    while (offset < file.size) {
        uint64_t tag = protobuf_read_varint(file, &offset), wire_type = tag % (1 << WIRE_TYPE_BITS);
        uint64_t value_or_length = protobuf_read_varint(file, &offset);
        if (!protobuf_c_message_descriptor_get_field(type, tag >> WIRE_TYPE_BITS))
            return false;
        if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            offset += value_or_length < file.size ? value_or_length : file.size;
        else if (wire_type != PROTOBUF_C_WIRE_TYPE_VARINT)
            return false;
    }
    return offset > file.size;
}

const void *protobuf_parse(const ProtobufCMessageDescriptor *type, struct blob_range contents,
                           const char *description) {
    struct bytes file = protobuf_read_skeleton(type, contents);
    REQUIRE(file.size > 0, "the file is empty");
    REQUIRE(!is_truncated(type, file), "the file starts like %s, but is cut short at %zu bytes",
            description, file.size);
    const void *message = protobuf_unpack(type, file);
    REQUIRE(message, "the file is not %s, or is corrupt", description);
    return message;
}

bool protobuf_starts_with(struct bytes file, const char tags[2]) {
    size_t offset = 0;
    if (protobuf_read_varint(file, &offset) != (uint8_t)tags[0])
        return false;
    protobuf_read_varint(file, &offset); // The message's length.
    return protobuf_read_varint(file, &offset) == (uint8_t)tags[1];
}
