#include "frontend/importers/common/input_axes.h"

#include "base/dim_walk.h"
#include "frontend/importers/common/load_options.h"
#include "frontend/importers/common/values.h"

#include <inttypes.h>
#include <string.h>

/// Each merge restarts the import. A decoder's caches have many more axes, which are all equal.
enum { MAX_SHARED_AXES = 12 };

/// Gives each axis of `port` that has the name of an earlier one its own symbol.
static void separate_axes(struct input_axes *axes, struct table *first_axes,
                          const struct model_port *port) {
    struct arena *arena = get_scratch_arena();
    const struct model_value *value = port->value;
    const kiln_dims *example = find_given_shape(axes->import, axes->graph, port->name);
    for (int axis = 0; value->symbol_names && axis < value->shape.count; axis++) {
        const char **symbol = &value->symbol_names[axis];
        if (is_anonymous_axis(*symbol) || value->shape.at[axis] >= 0)
            continue;
        struct shared_axis shared = {
            *symbol, symbol, example && axis < example->count ? example->at[axis] : KILN_UNKNOWN};
        void **first = table_find_or_insert_name(first_axes, arena, *symbol);
        if (!*first) {
            *first = arena_copy(arena, &shared, sizeof shared);
            continue;
        }
        struct shared_axis *first_axis = *first;
        if (first_axis->symbol)
            PUSH(arena, axes->shared, *first_axis);
        first_axis->symbol = NULL; // It is listed.
        *symbol = format_axis_symbol(port->name, axis);
        PUSH(arena, axes->shared, shared);
    }
}

bool merge_all_input_axes(struct input_axes *axes) {
    struct table symbols = {0}; // By example size and name.
    bool has_changed = false;
    FOR_EACH (axis, axes->shared) {
        const char *key = scratch_format("%" PRId64 " %s", axis->example_size, axis->declared_name);
        void **symbol = table_find_or_insert_name(&symbols, get_scratch_arena(), key);
        *symbol = *symbol ? *symbol : (void *)*axis->symbol;
        has_changed |= strcmp(*axis->symbol, *symbol) != 0;
        *axis->symbol = *symbol;
    }
    axes->shared.count = 0;
    return has_changed;
}

struct input_axes separate_input_axes(struct import *import, const struct model_graph *graph) {
    struct input_axes axes = {import, graph};
    struct table first_axes = {0};
    FOR_EACH (port, graph->inputs)
        separate_axes(&axes, &first_axes, port);
    if (axes.shared.count > MAX_SHARED_AXES)
        merge_all_input_axes(&axes);
    return axes;
}

// ---- Checks

static dim get_symbol(const struct input_axes *axes, const struct shared_axis *axis) {
    return kiln_symbol(axes->import->program, *axis->symbol);
}

static bool occurs_in(dim symbol, const struct deferred_check *check) {
    return dim_symbols_occur_in(symbol, (dim[]){check->a, check->b}, 2);
}

kiln_dims use_declared_names(const struct input_axes *axes, kiln_dims sizes) {
    if (!axes->shared.count || kiln_program_status(axes->import->program) != KILN_OK)
        return sizes;
    struct dim_pool *pool = dim_pool_create(get_scratch_arena());
    FOR_EACH (axis, axes->shared)
        dim_import_as(pool, get_symbol(axes, axis), dim_make_symbol(pool, axis->declared_name));
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = dim_import(pool, sizes.at[i]);
    return sizes;
}

/// Returns whether the two sides of `check` are equal if each name has one size. It tests a sample,
/// since the simplifier cannot prove that of a broadcast size, and a wrong merge only keeps the
/// model's own declaration.
static bool holds_for_equal_sizes(const struct input_axes *axes,
                                  const struct deferred_check *check) {
    enum { SAMPLE_SIZE = 32 };
    struct dim_pool *pool = dim_pool_create(get_scratch_arena());
    FOR_EACH (axis, axes->shared) {
        const struct shared_axis *first = axes->shared.items;
        while (strcmp(first->declared_name, axis->declared_name) != 0)
            first++;
        dim_import_as(pool, get_symbol(axes, axis),
                      SAMPLE_SIZE * (1 + (first - axes->shared.items)));
    }
    return dim_import(pool, check->a) == dim_import(pool, check->b);
}

static bool may_merge(const struct shared_axis *a, const struct shared_axis *b) {
    bool is_known_to_differ =
        a->example_size >= 0 && b->example_size >= 0 && a->example_size != b->example_size;
    return !is_known_to_differ && strcmp(a->declared_name, b->declared_name) == 0 &&
           strcmp(*a->symbol, *b->symbol) != 0;
}

static void replace_symbol(const struct input_axes *axes, const char *old, const char *symbol) {
    FOR_EACH (axis, axes->shared)
        if (strcmp(*axis->symbol, old) == 0)
            *axis->symbol = symbol;
    axes->import->needs_restart = true;
}

static void merge_axes_of_check(const struct input_axes *axes, const struct deferred_check *check) {
    const struct shared_axis *involved[MAX_SHARED_AXES];
    int count = 0;
    FOR_EACH (axis, axes->shared)
        if (occurs_in(get_symbol(axes, axis), check))
            involved[count++] = axis;
    for (int i = 0; i < count; i++)
        for (int j = i + 1; j < count; j++)
            if (may_merge(involved[i], involved[j]) &&
                (axes->import->needs_restart || holds_for_equal_sizes(axes, check)))
                replace_symbol(axes, *involved[j]->symbol, *involved[i]->symbol);
}

/// A check of an axis against a constant, such as a filter's channel count, fixes its size.
static void fix_axes_of_check(const struct input_axes *axes, const struct deferred_check *check) {
    dim size = dim_is_constant(check->a) ? check->a : check->b;
    dim symbol = size == check->a ? check->b : check->a;
    if (!check->is_equality || !dim_is_constant(size) || size < 0)
        return;
    FOR_EACH (port, axes->graph->inputs)
        if (port->value->missing_rank)
            fix_port_size(axes->import, port, symbol, size);
}

void refine_input_axes(struct input_axes *axes) {
    struct import *import = axes->import;
    struct deferred_check check;
    while (!import->needs_restart && !import->diagnostics.count &&
           import_get_check(import, axes->check_count, &check)) {
        axes->check_count++;
        merge_axes_of_check(axes, &check);
        fix_axes_of_check(axes, &check);
    }
}
