#include "frontend/importers/common/import.h"

#include "base/cancellation.h"
#include "base/dim_intern.h"
#include "base/dim_walk.h"
#include "frontend/program/program.h"

#include <ctype.h>
#include <string.h>

static bool ends_with(const struct text *text, const char *suffix) {
    size_t length = strlen(suffix);
    return text->length >= length && strcmp(text->chars + text->length - length, suffix) == 0;
}

/// Returns the length of the part of a message at `next` that only identifies an occurrence: the
/// op's name, a constant's name, a shape or a number. `preceding` has what is kept of the rest.
static size_t measure_detail(const struct text *preceding, const char *next, const char *name) {
    if (strncmp(next, name, strlen(name)) == 0)
        return strlen(name);
    if (*next == '"' && ends_with(preceding, "constant "))
        return 1 + strcspn(next + 1, "\"");
    if (*next == '[')
        return strcspn(next, "]");
    bool continues_word = preceding->length && isalnum((unsigned char)next[-1]);
    return continues_word ? 0 : strspn(next, "0123456789");
}

/// Returns a key that is equal for the same problem in different ops of type `op`.
static const char *make_diagnostic_key(const char *op, const char *location, const char *cause) {
    struct text key = text_create(get_scratch_arena());
    const char *name = quote_name(location);
    for (const char *next = cause; *next;) {
        size_t length = *op ? measure_detail(&key, next, name) : 0;
        text_append(&key, "%c", length ? '#' : *next);
        next += length ? length : 1;
    }
    return scratch_format("%s\n%s", op, key.chars);
}

/// Returns the index of the diagnostic for `op` and the thread's last error, adding one if needed.
static int find_or_add_diagnostic(struct import *import, const char *op, const char *location) {
    struct arena *arena = import->arena;
    void **entry = table_find_or_insert_name(&import->diagnostic_indices, arena,
                                             make_diagnostic_key(op, location, kiln_last_error()));
    if (!*entry) {
        *entry = arena_copy(arena, &import->diagnostics.count, sizeof(int));
        PUSH(arena, import->diagnostics,
             (kiln_check_problem){arena_copy_string(arena, op),
                                  arena_copy_string(arena, kiln_last_error()),
                                  arena_copy_string(arena, location), 0});
    }
    return *(int *)*entry;
}

void import_record_failure(struct import *import, const char *op, const char *location) {
    rethrow_if_fatal();
    if (import->status == KILN_OK)
        import->status = kiln_last_status();
    int diagnostic_index = find_or_add_diagnostic(import, op, location);
    void **counted =
        table_find_or_insert_name(&import->counted_locations, import->arena,
                                  scratch_format("%d\n%s", diagnostic_index, location));
    import->diagnostics.items[diagnostic_index].count += !*counted; // Once, even after a restart.
    *counted = import;
}

void import_clear_diagnostics(struct import *import) {
    import->diagnostics.count = import->skipped_op_count = 0;
    import->diagnostic_indices = import->counted_locations = (struct table){0};
    import->status = KILN_OK;
}

void import_restart(struct import *import) {
    import->discarded_instruction_count += import->program ? kiln_program_size(import->program) : 0;
    kiln_program_destroy(import->program);
    import->program = kiln_program_create();
    import->needs_restart = false;
    import_check_builder(import);
    import->program->is_importing = true;
}

kiln_dim import_restore_dim(const struct import *import, kiln_dim size) {
    struct dim_pool *dims = import->program->graph->dim_pool;
    dim restored = dim_import(dims, size);
    dim_clear_import_cache(dims); // The program outlives the pool that `size` came from.
    return restored;
}

kiln_var import_add_constant(const struct import *import, kiln_dtype dtype, kiln_dims shape,
                             struct blob_range data) {
    return program_add_constant(import->program, dtype, shape, data);
}

void import_check_builder(const struct import *import) {
    if (kiln_program_status(import->program) != KILN_OK)
        rethrow_error();
}

const char *format_port_type(kiln_dtype dtype, kiln_dims shape) {
    enum { MAX_SIZE_LENGTH = 40 };
    struct text text = text_create(get_scratch_arena());
    text_append(&text, "%s[", kiln_dtype_name(dtype));
    for (int axis = 0; axis < shape.count; axis++) {
        dim size = shape.at[axis];
        const char *expression = dim_format(size);
        bool is_long = !dim_has_kind(size, DIM_SYMBOL) &&
                       (is_complex_size(size) || strlen(expression) > MAX_SIZE_LENGTH);
        text_append(&text, "%s%s", axis ? ", " : "",
                    is_long || dim_get_block(size) ? "?" : expression);
    }
    text_append(&text, "]");
    return text.chars;
}

bool import_get_check(const struct import *import, int index, struct deferred_check *check) {
    const struct graph *graph = import->program->graph;
    if (index >= graph->checks.count)
        return false;
    const struct check *found = &graph->checks.items[index];
    *check = (struct deferred_check){found->a, found->b, found->relation == SIZES_EQUAL};
    return true;
}
