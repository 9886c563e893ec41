// Collects the uses of a nest's index variables, so that they can be rewritten and restored.
#include "jit/codegen/loops/loop_nest.h"

struct index_uses loop_nest_collect_index_uses(struct loop_nest *nest) {
    struct arena *arena = nest->graph->e->arena;
    struct index_uses uses = {0};
    PUSH(arena, uses.loop_sets, &nest->loops);
    FOR_EACH (store, nest->graph->stores)
        PUSH(arena, uses.index_expressions, &store->address.offset);
    FOR_EACH (expression, nest->graph->expressions) {
        if (dim_get_index_vars((*expression)->address.offset))
            PUSH(arena, uses.index_expressions, &(*expression)->address.offset);
        if ((*expression)->kind == EXPRESSION_REDUCE)
            PUSH(arena, uses.loop_sets, (*expression)->reduction_loops);
    }
    return uses;
}

struct loop_nest_snapshot loop_nest_save(struct loop_nest *nest) {
    struct arena *arena = nest->graph->e->arena;
    struct index_uses uses = loop_nest_collect_index_uses(nest);
    struct loop_nest_snapshot snapshot = {
        .uses = uses,
        .index_expressions = NEW_ARRAY(arena, dim, uses.index_expressions.count),
        .loop_sets = NEW_ARRAY(arena, struct loop_set, uses.loop_sets.count),
        .row_vars = nest->row_vars};
    for (int i = 0; i < uses.index_expressions.count; i++)
        snapshot.index_expressions[i] = *uses.index_expressions.items[i];
    for (int i = 0; i < uses.loop_sets.count; i++)
        snapshot.loop_sets[i] = *uses.loop_sets.items[i];
    return snapshot;
}

void loop_nest_restore(struct loop_nest *nest, const struct loop_nest_snapshot *snapshot) {
    for (int i = 0; i < snapshot->uses.index_expressions.count; i++)
        *snapshot->uses.index_expressions.items[i] = snapshot->index_expressions[i];
    for (int i = 0; i < snapshot->uses.loop_sets.count; i++)
        *snapshot->uses.loop_sets.items[i] = snapshot->loop_sets[i];
    nest->row_vars = snapshot->row_vars;
    expression_graph_update_index_vars(nest->graph);
}
