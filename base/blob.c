#include "base/blob.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/input_file.h"
#include "base/integer.h"

#include <stdatomic.h>
#include <string.h>

#include <xxhash.h>

enum { MAX_EAGER_FILE_BYTES = 64 << 10, PREFIX_BYTES = 4 << 10 };

struct blob {
    atomic_int reference_count;
    struct arena *arena; ///< Holds the blob and its resources.
    size_t size;
    const char *data;          ///< NULL if the bytes are only in `file`.
    void *_Atomic loaded_data; ///< Set by blob_load if `data` is NULL.
    bool is_borrowed;
    struct input_file *file; ///< May be NULL.
    size_t file_offset;
    void (*release)(void *state);
    void *release_state;
};

// ---- References

static void release_reference(void *reference) {
    struct blob *blob = *(struct blob **)reference;
    if (!blob || atomic_fetch_sub(&blob->reference_count, 1) > 1)
        return;
    if (blob->release)
        blob->release(blob->release_state);
    kiln_free(blob->loaded_data);
    arena_destroy(blob->arena);
}

static struct blob **create_reference(struct arena *arena) {
    return arena_defer(arena, release_reference, sizeof(struct blob *));
}

static struct blob *create_blob(struct arena *arena, size_t size) {
    struct blob **reference = create_reference(arena);
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        rethrow_error();
    *reference = NEW(get_result_arena(), struct blob);
    **reference = (struct blob){1, get_result_arena(), size};
    error_scope_leave(&scope);
    return *reference;
}

struct blob *blob_retain(struct arena *arena, struct blob *blob) {
    *create_reference(arena) = blob;
    blob->reference_count++;
    return blob;
}

struct blob *blob_copy(struct arena *arena, struct bytes bytes) {
    struct blob *blob = create_blob(arena, bytes.size);
    void *data = arena_allocate_data(blob->arena, bytes.size);
    blob->data = bytes.size ? memcpy(data, bytes.data, bytes.size) : data;
    return blob;
}

struct blob *blob_lend(struct arena *arena, struct bytes bytes, void (*release)(void *state),
                       void *state) {
    struct blob *blob = create_blob(arena, bytes.size);
    blob->data = bytes.size ? bytes.data : "";
    blob->release = release;
    blob->release_state = state;
    return blob;
}

struct blob *blob_borrow(struct arena *arena, struct bytes bytes) {
    struct blob *blob = blob_lend(arena, bytes, NULL, NULL);
    blob->is_borrowed = true;
    return blob;
}

static struct blob *open_file(struct arena *arena, const char *path, bool maps_file) {
    struct blob *blob = create_blob(arena, 0);
    struct arena *file_arena = arena_create_child(blob->arena);
    struct input_file *file = blob->file = input_file_open(file_arena, path);
    blob->size = file->status.st_size;
    if (blob->size > MAX_EAGER_FILE_BYTES && maps_file) {
        blob->data = input_file_map(file_arena, file);
    } else if (blob->size <= MAX_EAGER_FILE_BYTES || !input_file_prepare_to_keep(file)) {
        blob->data = blob_read_bytes(blob->arena, blob_get_range(blob)).data;
        blob->file = NULL;
        arena_clear(file_arena);
    }
    return blob;
}

struct blob *blob_open_file(struct arena *arena, const char *path) {
    return open_file(arena, path, false);
}

struct blob *blob_map_file(struct arena *arena, const char *path) {
    return open_file(arena, path, true);
}

struct blob *blob_retain_range(struct arena *arena, struct blob_range range) {
    struct blob *source = range.blob;
    if (range.size == source->size && !source->is_borrowed)
        return blob_retain(arena, source);
    if (!source->file)
        return blob_copy(arena, (struct bytes){source->data + range.offset, range.size});
    struct blob *blob = create_blob(arena, range.size);
    blob->file = blob_retain(blob->arena, source)->file;
    blob->file_offset = source->file_offset + range.offset;
    if (source->data && blob->file_offset % DATA_ALIGNMENT == 0)
        blob->data = source->data + range.offset;
    return blob;
}

// ---- Reading

struct blob_range blob_get_range(struct blob *blob) {
    return (struct blob_range){blob, 0, blob->size};
}

struct blob_range blob_slice(struct blob_range range, size_t offset, size_t size) {
    INVARIANT(offset <= range.size && size <= range.size - offset);
    return (struct blob_range){range.blob, range.offset + offset, size};
}

const void *blob_get_resident_data(const struct blob *blob) {
    return blob->data ? blob->data : blob->loaded_data;
}

static void read_from_file(struct blob_range range, void *destination) {
    input_file_read(range.blob->file, range.blob->file_offset + range.offset, range.size,
                    destination);
}

const void *blob_load(struct blob *blob) {
    if (blob_get_resident_data(blob))
        return blob_get_resident_data(blob);
    void **pending_data = arena_create_heap_owner(get_scratch_arena());
    *pending_data = heap_allocate(blob->size);
    read_from_file(blob_get_range(blob), *pending_data);
    void *expected = NULL; // Another thread may have loaded it meanwhile.
    if (atomic_compare_exchange_strong(&blob->loaded_data, &expected, *pending_data))
        *pending_data = NULL;
    return blob->loaded_data;
}

void blob_read(struct blob_range range, void *destination) {
    enum { CHUNK_BYTES = 16 << 20 };
    for (size_t offset = 0; offset < range.size; offset += CHUNK_BYTES) {
        if (offset)
            fail_if_interrupted();
        struct blob_range chunk =
            blob_slice(range, offset, min_i64((int64_t)(range.size - offset), CHUNK_BYTES));
        const char *data = blob_get_resident_data(range.blob);
        if (data)
            memcpy((char *)destination + offset, data + chunk.offset, chunk.size);
        else
            read_from_file(chunk, (char *)destination + offset);
    }
}

struct bytes blob_read_bytes(struct arena *arena, struct blob_range range) {
    const char *data = range.blob ? blob_get_resident_data(range.blob) : "";
    if (data)
        return (struct bytes){data + range.offset, range.size};
    void *copy = arena_allocate_data(arena, range.size);
    blob_read(range, copy);
    return (struct bytes){copy, range.size};
}

struct bytes blob_read_prefix(struct blob_range range) {
    return blob_read_bytes(get_scratch_arena(),
                           blob_slice(range, 0, min_i64((int64_t)range.size, PREFIX_BYTES)));
}

uint64_t blob_compute_checksum(struct blob_range range) {
    const struct blob *blob = range.blob;
    if (blob && !blob_get_resident_data(blob))
        return input_file_compute_checksum(blob->file, blob->file_offset + range.offset,
                                           range.size);
    return XXH3_64bits(blob_read_bytes(get_scratch_arena(), range).data, range.size);
}
