#include "base/arena.h"

#include "base/error.h"

#include <limits.h>
#include <malloc.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MIN_BLOCK_BYTES = 4 << 10, MAX_BLOCK_BYTES = 256 << 10, HUGE_PAGE_BYTES = 2 << 20 };

// Each object is followed by a poisoned redzone, so that AddressSanitizer detects overruns within a
// block.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { REDZONE_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
enum { REDZONE_BYTES = 0 };
#endif

struct block {
    struct block *next;
    alignas(DATA_ALIGNMENT) char bytes[];
};

struct cleanup {
    struct cleanup *next;
    void (*callback)(void *);
    alignas(max_align_t) char state[];
};

struct arena {
    struct block *blocks;
    struct cleanup *cleanups;
    char *free_start;
    size_t free_size, block_size;
};

static void *default_allocate(void *state, size_t size, size_t alignment) {
    (void)state;
    // Huge pages avoid most page faults and TLB misses on large tensors.
    bool is_huge = size >= HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : alignment, size) != 0)
        return NULL;
    if (is_huge)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void default_release(void *state, void *memory) {
    (void)state;
    // malloc may retain a large block, so resident memory would grow with each larger input.
    size_t size = malloc_usable_size(memory);
    if (size >= HUGE_PAGE_BYTES && (uintptr_t)memory % HUGE_PAGE_BYTES == 0)
        madvise(memory, size - size % HUGE_PAGE_BYTES, MADV_DONTNEED);
    free(memory);
}

static kiln_allocator allocator = {default_allocate, default_release, NULL};

void kiln_set_allocator(const kiln_allocator *replacement) {
    allocator =
        replacement ? *replacement : (kiln_allocator){default_allocate, default_release, NULL};
}

void kiln_free(void *memory) {
    if (memory)
        allocator.release(allocator.state, memory);
}

static _Noreturn void fail_to_allocate(size_t size) {
    fail(KILN_NO_MEMORY, "out of memory: could not allocate %zu bytes", size);
}

void *heap_allocate(size_t size) {
    void *memory = allocator.allocate(allocator.state, size ? size : 1, DATA_ALIGNMENT);
    if (!memory)
        fail_to_allocate(size);
    return memory;
}

struct arena *arena_create(void) {
    struct arena *arena = heap_allocate(sizeof *arena);
    *arena = (struct arena){0};
    return arena;
}

void arena_clear(struct arena *arena) {
    for (struct cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->callback(cleanup->state);
    while (arena->blocks) {
        struct block *block = arena->blocks;
        arena->blocks = block->next;
        kiln_free(block);
    }
    *arena = (struct arena){0};
}

void arena_destroy(struct arena *arena) {
    if (arena)
        arena_clear(arena);
    kiln_free(arena);
}

static void clear_child(void *child) {
    arena_clear(child);
}

struct arena *arena_create_child(struct arena *parent) {
    return arena_defer(parent, clear_child, sizeof(struct arena));
}

void *arena_allocate_data(struct arena *arena, size_t size) {
    if (size > PTRDIFF_MAX)
        fail_to_allocate(size);
    struct block *block = heap_allocate(sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

static void *bump_allocate(struct arena *arena, size_t requested) {
    if (requested > MIN_BLOCK_BYTES - REDZONE_BYTES)
        return arena_allocate_data(arena, requested);
    size_t size = (requested + REDZONE_BYTES + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (!arena->free_start || size > arena->free_size) {
        if (arena->block_size < MAX_BLOCK_BYTES)
            arena->block_size = 2 * arena->block_size + MIN_BLOCK_BYTES;
        arena->free_start = arena_allocate_data(arena, arena->block_size);
        arena->free_size = arena->block_size;
    }
    arena->free_start += size;
    arena->free_size -= size;
    ASAN_POISON_MEMORY_REGION(arena->free_start - size + requested, size - requested);
    return arena->free_start - size;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes))
        fail_to_allocate(SIZE_MAX);
    return memset(bump_allocate(arena, bytes), 0, bytes);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size) {
    void *copy = bump_allocate(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_copy_string(struct arena *arena, const char *string) {
    return arena_copy(arena, string, strlen(string) + 1);
}

void *arena_defer(struct arena *arena, void (*callback)(void *), size_t size) {
    struct cleanup *cleanup = arena_allocate(arena, 1, sizeof *cleanup + size);
    cleanup->next = arena->cleanups;
    cleanup->callback = callback;
    arena->cleanups = cleanup;
    return cleanup->state;
}

static void free_owned_memory(void *owner) {
    kiln_free(*(void **)owner);
}

void **arena_create_heap_owner(struct arena *arena) {
    return arena_defer(arena, free_owned_memory, sizeof(void *));
}

void *list_grow(struct arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        fail_to_allocate(SIZE_MAX);
    int new_capacity = count ? 2 * count : 4;
    void *new_items = bump_allocate(arena, new_capacity * size);
    if (count)
        memcpy(new_items, items, count * size);
    *capacity = new_capacity;
    return new_items;
}
