#include "runtime/buffer_pool.h"

#include "base/integer.h"

#include <string.h>

struct buffer_pool pool_create(int buffer_count, struct arena *arena) {
    // A new block replaces a free one if there is any, so the block count never exceeds
    // `buffer_count` plus the one block that is being reallocated.
    return (struct buffer_pool){
        .allocations = NEW_ARRAY(arena, struct growable_buffer, buffer_count),
        .free_blocks = NEW_ARRAY(arena, struct growable_buffer, buffer_count + 1),
        .buffer_count = buffer_count};
}

void pool_release(struct buffer_pool *pool, int buffer) {
    if (pool->allocations[buffer].data)
        pool->free_blocks[pool->free_count++] = pool->allocations[buffer];
    pool->allocations[buffer] = (struct growable_buffer){0};
}

void pool_transfer(struct buffer_pool *pool, int source, int destination) {
    pool_release(pool, destination);
    pool->allocations[destination] = pool->allocations[source];
    pool->allocations[source] = (struct growable_buffer){0};
}

/// Removes and returns the smallest free block of at least `bytes`, or else the largest. The result
/// is empty if there is no free block.
static struct growable_buffer take_free_block(struct buffer_pool *pool, size_t bytes) {
    if (pool->free_count == 0)
        return (struct growable_buffer){0};
    struct growable_buffer *best = pool->free_blocks;
    for (struct growable_buffer *block = best + 1; block < pool->free_blocks + pool->free_count;
         block++)
        if (is_better_fit(block->capacity, best->capacity, bytes))
            best = block;
    struct growable_buffer result = *best;
    *best = pool->free_blocks[--pool->free_count];
    return result;
}

bool pool_allocate(struct buffer_pool *pool, int buffer, int64_t bytes, int64_t preserved_bytes,
                   int64_t limit) {
    struct growable_buffer previous = pool->allocations[buffer];
    if (previous.data && previous.capacity >= (size_t)bytes)
        return true;
    struct growable_buffer block = take_free_block(pool, bytes);
    if (!block.data || block.capacity < (size_t)bytes) {
        pool->total_bytes -= (int64_t)block.capacity;
        growable_buffer_free(&block);
        if (bytes > limit - pool->total_bytes)
            return false;
        // Doubling is what makes appending take amortised constant time.
        growable_buffer_reserve(&block,
                                clamp_i64(2 * preserved_bytes, bytes, limit - pool->total_bytes));
        pool->total_bytes += (int64_t)block.capacity;
    }
    if (previous.data)
        memcpy(block.data, previous.data, preserved_bytes);
    pool_release(pool, buffer);
    pool->allocations[buffer] = block;
    return true;
}

void pool_free_all(struct buffer_pool *pool) {
    for (int buffer = 0; buffer < pool->buffer_count; buffer++)
        pool_release(pool, buffer);
    while (pool->free_count > 0)
        growable_buffer_free(&pool->free_blocks[--pool->free_count]);
    pool->total_bytes = 0;
}
