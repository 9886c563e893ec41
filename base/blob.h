// Immutable, reference-counted bytes: owned memory, memory that a caller lends, or a range of an
// open file. Every reference belongs to an arena. Any number of threads may use one blob.
//
// A blob of a file holds its descriptor, so the file may be deleted or renamed over. If the file is
// modified in place, reading the blob fails with KILN_IO.
#pragma once

#include "base/file.h"

#include <stdint.h>

struct blob;

/// A constant of at most this size is copied into its program instead of being a blob.
enum { MAX_INLINE_CONSTANT_BYTES = 32 << 10 };

/// A range holds no reference to its blob. A zeroed one is empty.
struct blob_range {
    struct blob *blob;
    size_t offset, size;
};

// ---- References. Each lasts until `arena` is cleared.

/// Returns a copy of `bytes`, aligned to DATA_ALIGNMENT.
struct blob *blob_copy(struct arena *arena, struct bytes bytes);

/// Wraps `bytes`, which are valid only until `arena` is cleared. blob_retain_range copies them.
struct blob *blob_borrow(struct arena *arena, struct bytes bytes);

/// Wraps `bytes` until the last reference is dropped, and then calls `release(state)` unless it is
/// NULL. If this function fails, it does not call `release`.
struct blob *blob_lend(struct arena *arena, struct bytes bytes, void (*release)(void *state),
                       void *state);

/// Opens the regular file `path`. It is read at once, and closed, if it is small or if the process
/// has few descriptors left.
struct blob *blob_open_file(struct arena *arena, const char *path);

/// Opens and maps the regular file `path`. If the file is then modified in place, the resident data
/// changes, or accessing it raises SIGBUS.
struct blob *blob_map_file(struct arena *arena, const char *path);

struct blob *blob_retain(struct arena *arena, struct blob *blob);

/// Returns a blob of the bytes of `range`. It shares a file, or the whole of a blob that is not
/// borrowed, and copies anything else, so that a part never keeps a larger allocation alive.
struct blob *blob_retain_range(struct arena *arena, struct blob_range range);

// ---- Reading

struct blob_range blob_get_range(struct blob *blob);

/// Returns `size` bytes at `offset` in `range`, which must contain them.
struct blob_range blob_slice(struct blob_range range, size_t offset, size_t size);

/// Returns the data of `blob` if it is in memory, and otherwise NULL.
const void *blob_get_resident_data(const struct blob *blob);

/// Returns the data of `blob`, which stays in memory from now on and no longer depends on a file
/// that is not mapped.
const void *blob_load(struct blob *blob);

/// Copies `range` to `destination`. Fails if interrupted, unless the range is small.
void blob_read(struct blob_range range, void *destination);

/// Returns the bytes of `range`: in place if they are in memory, and otherwise a copy in `arena`.
struct bytes blob_read_bytes(struct arena *arena, struct blob_range range);

/// Returns enough of the first bytes of `range` to detect a file format, in the scratch arena.
struct bytes blob_read_prefix(struct blob_range range);

/// Returns the 64-bit XXH3 of `range`, without holding all of it in memory.
uint64_t blob_compute_checksum(struct blob_range range);
