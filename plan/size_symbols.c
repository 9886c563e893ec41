#include "plan/size_symbols.h"

/// The size symbols in one expression.
struct memo {
    bool is_set;
    uint64_t mask;
};

/// `memos` is indexed by the id of an expression.
static uint64_t get_mask(struct memo *memos, dim value) {
    if (dim_is_constant(value))
        return 0;
    const struct dim_node *node = dim_get_node(value);
    struct memo *memo = &memos[node->id];
    if (memo->is_set)
        return memo->mask;
    *memo = (struct memo){true, get_mask(memos, node->a) | get_mask(memos, node->b)};
    for (int i = 0; i < node->term_count; i++)
        memo->mask |= get_mask(memos, node->terms[i].monomial);
    return memo->mask;
}

static void add_if_symbol(struct plan *plan, struct memo *memos, dim value) {
    if (!dim_has_kind(value, DIM_SYMBOL) || memos[dim_get_node(value)->id].is_set)
        return;
    memos[dim_get_node(value)->id] =
        (struct memo){true, get_size_symbol_bit(plan->size_symbols.count)};
    PUSH(plan->graph->arena, plan->size_symbols, value);
}

static uint64_t get_kernel_mask(struct memo *memos, const struct kernel *kernel) {
    const struct tiling *tiling = &kernel->tiling;
    uint64_t mask = get_mask(memos, kernel->scratch_bytes) | get_mask(memos, tiling->element_work);
    for (int i = 0; i < tiling->rank; i++)
        mask |= get_mask(memos, tiling->axes[i].extent) | get_mask(memos, tiling->axes[i].size);
    FOR_EACH (argument, kernel->arguments)
        mask |= get_mask(memos, argument->size);
    return mask;
}

void find_size_symbols(struct plan *plan) {
    struct memo *memos =
        NEW_ARRAY(get_scratch_arena(), struct memo, plan->graph->dim_pool->node_count);
    FOR_EACH (input, plan->graph->inputs)
        for (int axis = 0; axis < (*input)->shape.rank; axis++)
            add_if_symbol(plan, memos, (*input)->shape.dims[axis]);
    for (int i = 0; i < plan_get_io_count(plan); i++)
        add_if_symbol(plan, memos,
                      schedule_get_capacity(plan->schedule, plan->buffers.items[i].node));
    FOR_EACH (dispatch, plan->dispatches)
        dispatch->symbol_mask = get_kernel_mask(memos, dispatch->kernel);
}
