#include "plan/shared_launches.h"

#include <string.h>

/// Everything in a kernel that the choice of tile sizes reads or affects.
struct launch_key {
    struct tiling tiling;
    dim scratch_bytes;
    /// By argument: a size that depends on tile sizes, 1 for another size, and otherwise 0.
    dim arguments[];
};

static dim get_argument_key(const struct argument *argument) {
    if (argument->kind != ARGUMENT_SIZE)
        return 0;
    dim size = argument->size;
    return !dim_is_constant(size) && dim_get_node(size)->has_tile_sizes ? size : 1;
}

static void **find_template_entry(struct table *templates, const struct kernel *kernel) {
    struct arena *arena = get_scratch_arena();
    size_t bytes = sizeof(struct launch_key) + kernel->arguments.count * sizeof(dim);
    struct launch_key *key = arena_allocate(arena, 1, bytes);
    memcpy(&key->tiling, &kernel->tiling, sizeof key->tiling);
    key->scratch_bytes = kernel->scratch_bytes;
    for (int i = 0; i < kernel->arguments.count; i++)
        key->arguments[i] = get_argument_key(&kernel->arguments.items[i]);
    return table_find_or_insert(templates, arena, key, bytes);
}

void find_shared_launches(struct plan *plan) {
    struct table templates = {0};
    FOR_EACH (dispatch, plan->dispatches) {
        void **entry = find_template_entry(&templates, dispatch->kernel);
        *entry = *entry ? *entry : dispatch;
        const struct dispatch *template = *entry;
        dispatch->template_index = (int)(template - plan->dispatches.items);
        const argument_list *arguments = &dispatch->kernel->arguments;
        for (int i = 0; i < arguments->count; i++)
            if (arguments->items[i].kind == ARGUMENT_SIZE &&
                arguments->items[i].size != template->kernel->arguments.items[i].size)
                PUSH(plan->graph->arena, dispatch->distinct_sizes,
                     (struct size_argument){i, arguments->items[i].size});
    }
}
