#include "frontend/importers/common/protobuf_skeleton.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/integer.h"
#include "frontend/importers/common/protobuf.h"

#include <string.h>

enum { WINDOW_BYTES = 16 << 10, PADDED_VARINT_BYTES = 5 };

struct encoded_range {
    uint64_t offset, size;
};

struct scanner {
    struct blob_range file;
    struct arena *window_arena;
    struct bytes window; ///< The bytes of `file` from `window_offset`.
    size_t window_offset;
    LIST(struct bytes) parts; ///< Of the skeleton.
    size_t skeleton_size;
    size_t copied_offset; ///< The parts account for `file` up to this offset.
};

struct field {
    uint64_t tag;
    size_t start, payload_start, end;
};

/// Reads the tag and the extent of the field at `start`. Returns false if it is malformed, or
/// extends past `end`.
static bool read_field(struct scanner *s, size_t start, size_t end, struct field *field) {
    size_t header_size = min_i64((int64_t)(end - start), 2L * MAX_VARINT_BYTES);
    if (start + header_size > s->window_offset + s->window.size) {
        fail_if_interrupted();
        arena_clear(s->window_arena);
        size_t size = min_i64((int64_t)(s->file.size - start), WINDOW_BYTES);
        s->window = blob_read_bytes(s->window_arena, blob_slice(s->file, start, size));
        s->window_offset = start;
    }
    struct bytes header = {(const char *)s->window.data + (start - s->window_offset), header_size};
    size_t offset = 0;
    uint64_t tag = protobuf_read_varint(header, &offset), size = 0;
    switch (tag % (1 << WIRE_TYPE_BITS)) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: protobuf_read_varint(header, &offset); break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = sizeof(uint32_t); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = sizeof(uint64_t); break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: size = protobuf_read_varint(header, &offset); break;
    default: return false;
    }
    *field = (struct field){tag, start, start + offset, start + offset + size};
    return offset <= header_size && size <= end - field->payload_start;
}

static void append_part(struct scanner *s, struct bytes part) {
    PUSH(get_scratch_arena(), s->parts, part);
    s->skeleton_size += part.size;
}

static void copy_up_to(struct scanner *s, size_t offset) {
    if (offset > s->copied_offset)
        append_part(s, blob_read_bytes(get_scratch_arena(), blob_slice(s->file, s->copied_offset,
                                                                       offset - s->copied_offset)));
    s->copied_offset = offset;
}

/// A fixed width lets a length be written after its payload.
static void write_padded_varint(uint8_t *bytes, uint64_t value) {
    for (int i = 0; i < PADDED_VARINT_BYTES; i++)
        bytes[i] = (value >> 7 * i & 0x7f) | (i < PADDED_VARINT_BYTES - 1 ? 0x80 : 0);
}

/// Replaces the header of `field` with that of field `id`. Returns the storage for its length.
static uint8_t *replace_header(struct scanner *s, const struct field *field, uint32_t id) {
    copy_up_to(s, field->start);
    uint8_t *header = arena_allocate(get_scratch_arena(), 2, PADDED_VARINT_BYTES);
    write_padded_varint(header,
                        (uint64_t)id << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    append_part(s, (struct bytes){header, 2L * PADDED_VARINT_BYTES});
    s->copied_offset = field->payload_start;
    return header + PADDED_VARINT_BYTES;
}

static void replace_with_range(struct scanner *s, const struct field *field, uint32_t id) {
    struct encoded_range range = {field->payload_start, field->end - field->payload_start};
    write_padded_varint(replace_header(s, field, id), sizeof range);
    append_part(
        s, (struct bytes){arena_copy(get_scratch_arena(), &range, sizeof range), sizeof range});
    s->copied_offset = field->end;
}

/// Returns false if the message from `start` to `end` is malformed. No schema is recursive, which
/// bounds the depth.
static bool scan_message(struct scanner *s, const ProtobufCMessageDescriptor *type, size_t start,
                         size_t end) {
    const ProtobufCFieldDescriptor *range_field =
        protobuf_c_message_descriptor_get_field_by_name(type, "raw_range");
    for (struct field field = {.end = start}; field.end < end;) {
        if (!read_field(s, field.end, end, &field))
            return false;
        const ProtobufCFieldDescriptor *declared =
            protobuf_c_message_descriptor_get_field(type, field.tag >> WIRE_TYPE_BITS);
        if (!declared || field.end - field.payload_start <= MAX_INLINE_CONSTANT_BYTES)
            continue;
        if (range_field && strcmp(declared->name, "raw") == 0) {
            replace_with_range(s, &field, range_field->id);
        } else if (declared->type == PROTOBUF_C_TYPE_MESSAGE) {
            uint8_t *length = replace_header(s, &field, declared->id);
            size_t payload_offset = s->skeleton_size;
            if (!scan_message(s, declared->descriptor, field.payload_start, field.end))
                return false;
            write_padded_varint(length, s->skeleton_size - payload_offset);
        }
    }
    copy_up_to(s, end);
    return true;
}

struct bytes protobuf_read_skeleton(const ProtobufCMessageDescriptor *type,
                                    struct blob_range file) {
    struct scanner s = {file, arena_create_child(get_scratch_arena())};
    if (!scan_message(&s, type, 0, file.size))
        return blob_read_bytes(get_scratch_arena(), file);
    return bytes_join(get_scratch_arena(), s.parts.items, s.parts.count);
}

struct blob_range protobuf_resolve_range(struct blob_range file, ProtobufCBinaryData raw_range) {
    struct encoded_range range = {UINT64_MAX};
    if (raw_range.len == sizeof range)
        memcpy(&range, raw_range.data, sizeof range);
    REQUIRE(range.offset <= file.size && range.size <= file.size - range.offset,
            "a tensor has an invalid field of %zu bytes, so the file is corrupt", raw_range.len);
    return blob_slice(file, range.offset, range.size);
}
