#include "frontend/importers/tensorflow/saved_model/checkpoint.h"

#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/common/wrong_formats.h"
#include "frontend/importers/tensorflow/saved_model/checkpoint_index.h"
#include "frontend/importers/tensorflow/saved_model/crc32c.h"
#include "frontend/importers/tensorflow/saved_model/slices.h"
#include "frontend/importers/tensorflow/values.h"

#include <inttypes.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MAX_SLICES = 1 << 12 };

/// A whole tensor or a slice of one, as the checkpoint stores it.
struct stored_slice {
    struct tensor_slice slice;
    const Tf__CheckpointEntry *entry;
};

typedef LIST(struct stored_slice) stored_slice_list;

// ---- Files

static struct model_file open_file(const char *path) {
    return (struct model_file){quote_name(path),
                               blob_get_range(blob_open_file(get_scratch_arena(), path))};
}

/// `key` is binary for a slice. `description` names it in messages.
static const void *unpack_entry(const struct checkpoint *checkpoint,
                                const ProtobufCMessageDescriptor *type, struct bytes key,
                                const char *description) {
    const struct bytes *value = table_find(&checkpoint->entries, key.data, key.size);
    REQUIRE(value, "%s has no entry for %s, so it may be another model's", checkpoint->index_label,
            description);
    const void *message = protobuf_unpack(type, *value);
    REQUIRE(message, "%s is corrupt: the entry for %s cannot be parsed", checkpoint->index_label,
            description);
    return message;
}

struct checkpoint checkpoint_open(const char *prefix, bool verifies_tensors) {
    struct model_file index = open_file(scratch_format("%s.index", prefix));
    struct checkpoint checkpoint = {prefix, index.label, verifies_tensors,
                                    read_checkpoint_index(&index)};
    const Tf__CheckpointHeader *header = unpack_entry(
        &checkpoint, &tf__checkpoint_header__descriptor, (struct bytes){""}, "its header");
    if (header->endianness)
        UNSUPPORTED("%s is big-endian, but must be little-endian", index.label);
    if (header->version && header->version->min_consumer > FORMAT_VERSION)
        UNSUPPORTED("%s needs a reader of format version %d, but Kiln reads version %d",
                    index.label, header->version->min_consumer, FORMAT_VERSION);
    checkpoint.shard_count = header->shard_count;
    return checkpoint;
}

static const struct model_file *get_shard(struct checkpoint *checkpoint, int shard_index) {
    REQUIRE(shard_index >= 0 && shard_index < checkpoint->shard_count,
            "%s is corrupt: shard %d is out of range [0, %d)", checkpoint->index_label, shard_index,
            checkpoint->shard_count);
    const char *path = scratch_format("%s.data-%05d-of-%05d", checkpoint->prefix, shard_index,
                                      checkpoint->shard_count);
    void **shard = table_find_or_insert_name(&checkpoint->shards, get_scratch_arena(), path);
    if (!*shard) {
        struct model_file file = open_file(path);
        *shard = arena_copy(get_scratch_arena(), &file, sizeof file);
    }
    return *shard;
}

// ---- Tensors

static size_t get_slice_bytes(kiln_dtype dtype, const struct tensor_slice *slice) {
    return kiln_tensor_bytes(&(kiln_tensor){dtype, slice->shape});
}

/// Returns the range of its shard that holds `entry`, which is the tensor `key` or a slice of it.
static struct blob_range locate_entry(struct checkpoint *checkpoint, const char *key,
                                      const Tf__CheckpointEntry *entry) {
    const struct model_file *shard = get_shard(checkpoint, entry->shard);
    struct blob_range file = shard->contents;
    if (entry->offset <= file.size && entry->size <= file.size - entry->offset)
        return blob_slice(file, entry->offset, entry->size);
    reject_known_wrong_formats(shard); // Only now, since valid data may start with any bytes.
    fail(KILN_INVALID,
         "%s has %zu bytes, but %s ends at byte %" PRIu64
         ": the file is cut short, or another model's",
         shard->label, file.size, quote_name(key), entry->offset + entry->size);
}

static void verify_checksum(struct checkpoint *checkpoint, const char *key,
                            const Tf__CheckpointEntry *entry, struct blob_range data) {
    if (!checkpoint->verifies_tensors || crc32c_matches(data, entry->checksum))
        return;
    const struct model_file *shard = get_shard(checkpoint, entry->shard);
    reject_known_wrong_formats(shard);
    fail(KILN_INVALID,
         "the data of %s in %s does not match its checksum: the file is corrupt, or another "
         "model's",
         quote_name(key), shard->label);
}

/// Returns the verified data of `stored`, a part of the tensor `key`.
static struct blob_range locate_data(struct checkpoint *checkpoint, const char *key,
                                     kiln_dtype dtype, const struct stored_slice *stored) {
    const Tf__CheckpointEntry *entry = stored->entry;
    REQUIRE(entry->size == get_slice_bytes(dtype, &stored->slice),
            "%s is corrupt: %s has %" PRIu64 " bytes, but its type needs %zu",
            checkpoint->index_label, quote_name(key), entry->size,
            get_slice_bytes(dtype, &stored->slice));
    struct blob_range data = locate_entry(checkpoint, key, entry);
    verify_checksum(checkpoint, key, entry, data);
    return data;
}

/// Lists the stored slices of `tensor` that have elements of `requested`.
static stored_slice_list find_stored_slices(const struct checkpoint *checkpoint, const char *key,
                                            const Tf__CheckpointEntry *tensor, kiln_dims shape,
                                            const struct tensor_slice *requested) {
    stored_slice_list found = {0};
    if (tensor->n_slices > MAX_SLICES)
        UNSUPPORTED("%s is stored as %zu slices, which is more than %d", quote_name(key),
                    tensor->n_slices, MAX_SLICES);
    if (!tensor->n_slices)
        PUSH(get_scratch_arena(), found, (struct stored_slice){make_whole_slice(shape), tensor});
    for (size_t i = 0; i < tensor->n_slices; i++) {
        struct stored_slice stored = {convert_stored_slice(tensor->slices[i], key, shape)};
        struct tensor_slice common = intersect_slices(&stored.slice, requested);
        if (!get_slice_bytes(KILN_U8, &common))
            continue;
        stored.entry = unpack_entry(checkpoint, &tf__checkpoint_entry__descriptor,
                                    encode_slice_key(tensor->slices[i], key),
                                    scratch_format("a slice of %s", quote_name(key)));
        PUSH(get_scratch_arena(), found, stored);
    }
    return found;
}

/// Sets the data of `value`, which is the slice `requested`, to a copy from `parts`.
static void assemble_slices(struct checkpoint *checkpoint, const char *key, stored_slice_list parts,
                            const struct tensor_slice *requested, struct model_value *value) {
    struct arena *arena = get_scratch_arena(), *part_arena = arena_create_child(arena);
    struct blob_range *ranges = NEW_ARRAY(arena, struct blob_range, parts.count);
    size_t size = get_slice_bytes(value->dtype, requested), covered_size = 0;
    for (int i = 0; i < parts.count; i++) {
        struct tensor_slice common = intersect_slices(&parts.items[i].slice, requested);
        ranges[i] = locate_data(checkpoint, key, value->dtype, &parts.items[i]);
        covered_size += get_slice_bytes(value->dtype, &common);
    }
    REQUIRE(covered_size == size, "%s is corrupt: the slices of %s have %zu of its %zu bytes",
            checkpoint->index_label, quote_name(key), covered_size, size);
    size_t element_size = kiln_dtype_size(value->dtype);
    void *data = arena_allocate(arena, size, 1);
    for (int i = 0; i < parts.count; i++) {
        copy_slice_intersection(data, requested, blob_read_bytes(part_arena, ranges[i]).data,
                                &parts.items[i].slice, element_size);
        arena_clear(part_arena);
    }
    value_set_data(value, data, size / element_size, element_size, false);
}

static const Tf__CheckpointEntry *get_entry(const struct checkpoint *checkpoint, const char *key) {
    return unpack_entry(checkpoint, &tf__checkpoint_entry__descriptor,
                        (struct bytes){key, strlen(key)}, quote_name(key));
}

struct model_value checkpoint_read_tensor(struct checkpoint *checkpoint, const char *key,
                                          const char *slice_spec) {
    const Tf__CheckpointEntry *tensor = get_entry(checkpoint, key);
    struct model_value value =
        *tf_create_tensor_value(tensor->type, tensor->shape ? tensor->shape : &(Tf__Shape){0});
    if (!value.is_tensor)
        return value;
    kiln_dims shape = value.shape;
    REQUIRE(kiln_tensor_bytes(&(kiln_tensor){value.dtype, shape}) != SIZE_MAX,
            "%s is corrupt: %s has the type %s, whose size is unknown or too large",
            checkpoint->index_label, quote_name(key), format_declared_type(&value));
    struct tensor_slice requested = parse_slice_spec(slice_spec, key, shape);
    stored_slice_list parts = find_stored_slices(checkpoint, key, tensor, shape, &requested);
    value.shape = requested.shape;
    if (parts.count == 1 && are_slices_equal(&parts.items[0].slice, &requested))
        value_set_file_data(&value, locate_data(checkpoint, key, value.dtype, parts.items));
    else
        assemble_slices(checkpoint, key, parts, &requested, &value);
    return value;
}

/// A string is stored as its length, a checksum of that, and its bytes. The entry's checksum covers
/// the same, but with the length as 32 bits instead of a varint.
struct bytes checkpoint_read_string(struct checkpoint *checkpoint, const char *key) {
    struct arena *arena = get_scratch_arena();
    const Tf__CheckpointEntry *entry = get_entry(checkpoint, key);
    struct bytes stored = blob_read_bytes(arena, locate_entry(checkpoint, key, entry));
    size_t offset = 0;
    uint32_t length = (uint32_t)protobuf_read_varint(stored, &offset);
    offset = offset < stored.size ? offset : stored.size;
    struct bytes rest = {(const char *)stored.data + offset, stored.size - offset};
    struct bytes covered = bytes_join(arena, (struct bytes[]){{&length, sizeof length}, rest}, 2);
    verify_checksum(checkpoint, key, entry, blob_get_range(blob_borrow(arena, covered)));
    REQUIRE(rest.size == sizeof(uint32_t) + length, "%s is corrupt: %s is not one string",
            checkpoint->index_label, quote_name(key));
    return (struct bytes){(const char *)rest.data + sizeof(uint32_t), length};
}
