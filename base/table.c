#include "base/table.h"

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

struct table_entry {
    uint64_t hash;
    size_t size;
    size_t insertion_index;
    void *value;
    char key[];
};

/// Returns the bucket that holds `key`, or the empty bucket in which to insert it.
static struct table_entry **find_bucket(const struct table *table, uint64_t hash, const void *key,
                                        size_t size) {
    for (size_t i = hash;; i++) {
        struct table_entry **bucket = &table->entries[i & (table->capacity - 1)];
        const struct table_entry *entry = *bucket;
        if (!entry ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return bucket;
    }
}

/// Moves the first `count` entries that were inserted to a new array, and drops the rest.
static void rehash_table(struct table *table, struct arena *arena, size_t count, size_t capacity) {
    struct table rehashed = {NEW_ARRAY(arena, struct table_entry *, capacity), count, capacity};
    for (size_t i = 0; i < table->capacity; i++) {
        struct table_entry *entry = table->entries[i];
        if (entry && entry->insertion_index < count)
            *find_bucket(&rehashed, entry->hash, entry->key, entry->size) = entry;
    }
    *table = rehashed;
}

void table_truncate(struct table *table, struct arena *arena, size_t count) {
    if (count < table->count)
        rehash_table(table, arena, count, table->capacity);
}

void *table_find(const struct table *table, const void *key, size_t size) {
    if (table->count == 0)
        return NULL;
    struct table_entry *entry = *find_bucket(table, XXH3_64bits(key, size), key, size);
    return entry ? entry->value : NULL;
}

void **table_find_or_insert(struct table *table, struct arena *arena, const void *key,
                            size_t size) {
    if (2 * table->count >= table->capacity)
        rehash_table(table, arena, table->count, table->capacity ? 4 * table->capacity : 16);
    uint64_t hash = XXH3_64bits(key, size);
    struct table_entry **bucket = find_bucket(table, hash, key, size);
    if (!*bucket) {
        struct table_entry *entry = arena_allocate(arena, 1, sizeof *entry + size);
        entry->hash = hash;
        entry->size = size;
        memcpy(entry->key, key, size);
        *bucket = entry;
        entry->insertion_index = table->count++;
    }
    return &(*bucket)->value;
}

void *table_find_name(const struct table *table, const char *name) {
    return table_find(table, name, strlen(name));
}

void **table_find_or_insert_name(struct table *table, struct arena *arena, const char *name) {
    return table_find_or_insert(table, arena, name, strlen(name));
}
