#include "frontend/importers/tensorflow/saved_model/checkpoint_index.h"

#include "frontend/importers/common/graph.h"
#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/common/wrong_formats.h"
#include "frontend/importers/tensorflow/saved_model/crc32c.h"

#include <snappy-c.h>
#include <string.h>

#define MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"

enum compression { UNCOMPRESSED, SNAPPY };

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5, ///< After each block: its compression type and its checksum.
    MAX_KEY_MEGABYTES = 256,
};

struct index_reader {
    const struct model_file *file;
    size_t next_block_offset; ///< Data blocks do not overlap, so none is read twice.
    size_t key_bytes;         ///< Shared prefixes can make this quadratic in the file's size.
};

struct record {
    struct bytes key, value;
};

typedef LIST(struct record) record_list;

struct block_handle {
    uint64_t offset, size;
};

static void require_intact(const struct index_reader *reader, bool condition, const char *defect) {
    REQUIRE(condition, "%s is corrupt: %s", reader->file->label, defect);
}

static uint32_t load_u32(struct bytes bytes, size_t offset) {
    uint32_t value = 0;
    memcpy(&value, (const char *)bytes.data + offset, sizeof value);
    return value;
}

static struct block_handle read_handle(struct bytes bytes, size_t *offset) {
    uint64_t block_offset = protobuf_read_varint(bytes, offset);
    return (struct block_handle){block_offset, protobuf_read_varint(bytes, offset)};
}

/// Validating first bounds the allocation by what the compressed bytes can expand to.
static struct bytes decompress_block(const struct index_reader *reader, struct bytes block) {
    size_t size = 0;
    require_intact(reader,
                   snappy_validate_compressed_buffer(block.data, block.size) == SNAPPY_OK &&
                       snappy_uncompressed_length(block.data, block.size, &size) == SNAPPY_OK,
                   "a block is not valid Snappy data");
    char *data = arena_allocate_data(get_scratch_arena(), size);
    INVARIANT(snappy_uncompress(block.data, block.size, data, &size) == SNAPPY_OK);
    return (struct bytes){data, size};
}

static struct bytes read_block(const struct index_reader *reader, struct block_handle handle) {
    struct blob_range file = reader->file->contents;
    size_t limit = file.size - FOOTER_BYTES;
    require_intact(reader, handle.offset <= limit && handle.size <= limit - handle.offset,
                   "a block is outside the file");
    struct bytes stored = blob_read_bytes(
        get_scratch_arena(), blob_slice(file, handle.offset, handle.size + TRAILER_BYTES));
    require_intact(reader,
                   crc32c_matches(blob_slice(file, handle.offset, handle.size + 1),
                                  load_u32(stored, handle.size + 1)),
                   "a block does not match its checksum");
    int compression = ((const uint8_t *)stored.data)[handle.size];
    if (compression > SNAPPY)
        UNSUPPORTED("%s has a block of compression type %d, but Kiln reads only types 0 and 1",
                    reader->file->label, compression);
    struct bytes block = {stored.data, handle.size};
    return compression == SNAPPY ? decompress_block(reader, block) : block;
}

/// A block ends with the offsets of the keys that share no prefix, and then their count.
static struct bytes remove_restart_offsets(const struct index_reader *reader, struct bytes block) {
    require_intact(reader, block.size >= sizeof(uint32_t), "a block has no restart count");
    size_t size = (load_u32(block, block.size - sizeof(uint32_t)) + 1UL) * sizeof(uint32_t);
    require_intact(reader, size <= block.size, "a block's restart count is too large");
    return (struct bytes){block.data, block.size - size};
}

static struct record read_record(struct index_reader *reader, struct bytes block, size_t *offset,
                                 struct bytes previous_key) {
    uint64_t prefix_size = protobuf_read_varint(block, offset);
    uint64_t suffix_size = protobuf_read_varint(block, offset);
    uint64_t value_size = protobuf_read_varint(block, offset);
    require_intact(reader,
                   *offset <= block.size && prefix_size <= previous_key.size &&
                       suffix_size <= block.size - *offset &&
                       value_size <= block.size - *offset - suffix_size,
                   "a record is outside its block");
    reader->key_bytes += prefix_size + suffix_size;
    if (reader->key_bytes > (size_t)MAX_KEY_MEGABYTES << 20)
        UNSUPPORTED("%s has more than %d MB of keys", reader->file->label, MAX_KEY_MEGABYTES);
    const char *suffix = (const char *)block.data + *offset;
    *offset += suffix_size + value_size;
    struct bytes parts[] = {{previous_key.data, prefix_size}, {suffix, suffix_size}};
    return (struct record){bytes_join(get_scratch_arena(), parts, COUNT_OF(parts)),
                           {suffix + suffix_size, value_size}};
}

static record_list read_records(struct index_reader *reader, struct block_handle handle) {
    struct bytes block = remove_restart_offsets(reader, read_block(reader, handle));
    record_list records = {0};
    struct record record = {{""}};
    for (size_t offset = 0; offset < block.size;) {
        record = read_record(reader, block, &offset, record.key);
        PUSH(get_scratch_arena(), records, record);
    }
    return records;
}

/// Returns the handle of the index block.
static struct block_handle read_footer(const struct model_file *file) {
    size_t size = file->contents.size;
    struct bytes footer = {""};
    if (size >= FOOTER_BYTES)
        footer = blob_read_bytes(get_scratch_arena(),
                                 blob_slice(file->contents, size - FOOTER_BYTES, FOOTER_BYTES));
    if (!bytes_match_at(footer, FOOTER_BYTES - strlen(MAGIC), MAGIC)) {
        reject_known_wrong_formats(file);
        fail(KILN_INVALID, "%s is cut short at %zu bytes, or is not the index of a checkpoint",
             file->label, size);
    }
    size_t offset = 0;
    read_handle(footer, &offset); // Of the metadata block, which a checkpoint leaves empty.
    return read_handle(footer, &offset);
}

struct table read_checkpoint_index(const struct model_file *file) {
    struct index_reader reader = {file};
    struct table values = {0};
    record_list blocks = read_records(&reader, read_footer(file));
    FOR_EACH (block, blocks) {
        struct block_handle handle = read_handle(block->value, &(size_t){0});
        require_intact(&reader, handle.offset >= reader.next_block_offset, "two blocks overlap");
        record_list records = read_records(&reader, handle);
        reader.next_block_offset = handle.offset + handle.size;
        FOR_EACH (record, records)
            *table_find_or_insert(&values, get_scratch_arena(), record->key.data,
                                  record->key.size) = &record->value;
    }
    return values;
}
