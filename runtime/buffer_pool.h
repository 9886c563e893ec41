// Memory for the buffers that are allocated during a run. Released blocks are reused.
#pragma once

#include "base/arena.h"
#include "runtime/growable_buffer.h"

#include <stdbool.h>
#include <stdint.h>

/// Whether a block of `size` fits `requested_size` better than one of `best_size`. The best fit is
/// the smallest block that is large enough, or else the largest.
static inline bool is_better_fit(size_t size, size_t best_size, size_t requested_size) {
    return best_size < requested_size ? size > best_size
                                      : size >= requested_size && size < best_size;
}

struct buffer_pool {
    struct growable_buffer *allocations; ///< By buffer.
    struct growable_buffer *free_blocks;
    int buffer_count, free_count;
    int64_t total_bytes; ///< Of allocated and free blocks together.
};

struct buffer_pool pool_create(int buffer_count, struct arena *arena);

/// Gives `buffer` at least `bytes`, and preserves its first `preserved_bytes`. Returns false if
/// `total_bytes` would then exceed `limit`.
bool pool_allocate(struct buffer_pool *pool, int buffer, int64_t bytes, int64_t preserved_bytes,
                   int64_t limit);

/// Transfers the memory of buffer `source` to buffer `destination`.
void pool_transfer(struct buffer_pool *pool, int source, int destination);

/// Moves the memory of `buffer` to the free list.
void pool_release(struct buffer_pool *pool, int buffer);

/// Frees every block, allocated or not.
void pool_free_all(struct buffer_pool *pool);
