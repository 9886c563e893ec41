#include "plan/signature.h"

#include "base/dim_walk.h"
#include "base/text.h"

struct signature *signature_create(struct arena *arena) {
    struct signature *signature = NEW(arena, struct signature);
    signature->arena = arena;
    signature->dims = dim_pool_create(arena);
    return signature;
}

static void add_io(struct signature *signature, struct table *indices, struct io_description io) {
    struct arena *arena = signature->arena;
    io.name = arena_copy_string(arena, io.name);
    *table_find_or_insert_name(indices, arena, io.name) =
        arena_copy(arena, &signature->ios.count, sizeof(int));
    PUSH(arena, signature->ios, io);
}

void signature_add_input(struct signature *signature, const char *name, kiln_dtype dtype,
                         const struct shape *shape) {
    struct io_description input = {name, dtype, *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        input.shape.dims[axis] = dim_import(signature->dims, shape->dims[axis]);
    add_io(signature, &signature->input_indices, input);
    signature->input_count++;
}

void signature_add_output(struct signature *signature, const char *name, kiln_dtype dtype) {
    add_io(signature, &signature->output_indices, (struct io_description){name, dtype});
}

void signature_add_rank(struct signature *signature, int io_index) {
    struct io_description rank = {signature->ios.items[io_index].name, KILN_I64, .is_rank = true};
    signature->ios.items[io_index].rank_index = signature->ios.count;
    PUSH(signature->arena, signature->ios, rank);
}

int signature_find(const struct signature *signature, const char *name, bool is_input) {
    const struct table *indices = is_input ? &signature->input_indices : &signature->output_indices;
    const int *index = name ? table_find_name(indices, name) : NULL;
    if (index)
        return *index;
    int begin = is_input ? 0 : signature->input_count;
    int end = is_input ? signature->input_count : signature->ios.count;
    struct text names = text_create(get_scratch_arena());
    for (int i = begin; i < end && !signature->ios.items[i].is_rank; i++)
        text_append(&names, "%s%s", i > begin ? ", " : "",
                    quote_name(signature->ios.items[i].name));
    fail(KILN_INVALID, "there is no %s %s; the program has %s", is_input ? "input" : "output",
         quote_name(name ? name : ""), names.length ? names.chars : "none");
}

const char *signature_format_label(const struct signature *signature, int io_index) {
    return scratch_format("%s %s", io_index < signature->input_count ? "input" : "output",
                          quote_name(signature->ios.items[io_index].name));
}
