// A hash table from byte strings to pointers, held in an arena.
#pragma once

#include "base/arena.h"

/// A zeroed table is empty.
struct table {
    struct table_entry **entries;
    size_t count, capacity;
};

/// Returns the value for the `size` bytes at `key`, or NULL if the key is absent.
void *table_find(const struct table *table, const void *key, size_t size);

/// Returns the address of the value for `key`. If `key` is absent, copies it into `arena` and
/// inserts it with a NULL value. The address stays valid when the table grows.
void **table_find_or_insert(struct table *table, struct arena *arena, const void *key, size_t size);

/// Variants of the two functions above for NUL-terminated keys.
void *table_find_name(const struct table *table, const char *name);
void **table_find_or_insert_name(struct table *table, struct arena *arena, const char *name);

/// Removes every key but the first `count` that were inserted.
void table_truncate(struct table *table, struct arena *arena, size_t count);
