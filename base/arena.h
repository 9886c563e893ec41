// Memory allocation. Nearly all memory comes from arenas, which grow on demand and are freed as a
// whole. On failure, every function here raises KILN_NO_MEMORY (see error.h); none returns NULL.
#pragma once

#include <stddef.h>

/// The alignment of tensor data: a cache line, and the widest vector.
enum { DATA_ALIGNMENT = 64 };

/// Returns `size` uninitialised bytes, aligned to DATA_ALIGNMENT. The caller frees them with
/// kiln_free.
void *heap_allocate(size_t size);

struct arena *arena_create(void);

/// Runs the arena's cleanup callbacks, newest first, and frees its memory. `arena` may be NULL.
void arena_destroy(struct arena *arena);

/// Creates an arena that is destroyed with `parent`, and can be cleared earlier.
struct arena *arena_create_child(struct arena *parent);

/// Runs the cleanup callbacks and frees the memory, but leaves `arena` usable.
void arena_clear(struct arena *arena);

/// Returns zeroed memory for `count` objects of `size` bytes.
void *arena_allocate(struct arena *arena, size_t count, size_t size);
#define NEW(arena, type) ((type *)arena_allocate(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))

/// Returns `size` uninitialised bytes for tensor data, aligned to DATA_ALIGNMENT.
void *arena_allocate_data(struct arena *arena, size_t size);

void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_copy_string(struct arena *arena, const char *string);

/// Returns `size` zeroed bytes that are passed to `cleanup` when `arena` is cleared or destroyed.
/// Call this before acquiring the resource, so that an allocation failure cannot leak it.
void *arena_defer(struct arena *arena, void (*cleanup)(void *), size_t size);

/// Returns storage, initially NULL, for a pointer that is passed to kiln_free with `arena`.
void **arena_create_heap_owner(struct arena *arena);

/// A dynamic array in an arena. A zero-initialised list is empty.
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

/// Appends an item to `list`. The item expression must not modify `list`.
#define PUSH(arena, list, ...)                                                                     \
    ((list).items = list_grow(arena, (list).items, (list).count, &(list).capacity,                 \
                           sizeof(__typeof__(*(list).items))),                                     \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)
void *list_grow(struct arena *arena, void *items, int count, int *capacity, size_t size);

/// Iterates over `list`, with `item` pointing to each element.
#define FOR_EACH(item, list)                                                                       \
    for (__auto_type item = (list).items; (item) && (item) < (list).items + (list).count;          \
         (item)++)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
