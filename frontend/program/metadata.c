// The keys and values that a program carries.
#include "frontend/program/program.h"

int kiln_metadata_count(const kiln_program *program) {
    return program ? program->metadata.count : 0;
}

kiln_metadata_entry kiln_metadata_at(const kiln_program *program, int index) {
    return index >= 0 && index < kiln_metadata_count(program) ? *program->metadata.items[index]
                                                              : (kiln_metadata_entry){0};
}

const char *kiln_get_metadata(const kiln_program *program, const char *key) {
    const kiln_metadata_entry *entry =
        program && key ? table_find_name(&program->metadata_entries, key) : NULL;
    return entry ? entry->value : NULL;
}

void kiln_set_metadata(kiln_program *program, const char *key, const char *value) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return);
    REQUIRE(key && value, "kiln_set_metadata: %s is NULL", key ? "value" : "key");
    struct arena *arena = program->arena;
    kiln_metadata_entry copy = {arena_copy_string(arena, key), arena_copy_string(arena, value)};
    void **found = table_find_or_insert_name(&program->metadata_entries, arena, key);
    kiln_metadata_entry *entry = *found ? *found : NEW(arena, kiln_metadata_entry);
    *entry = copy;
    if (!*found)
        PUSH(arena, program->metadata, entry);
    *found = entry;
    error_scope_leave(&scope);
}
