// The loops of one reduction.
#include "jit/codegen/arithmetic.h"
#include "jit/codegen/loops/loop_nest.h"

enum {
    // A floating-point sum starts a new partial sum after this many iterations, and the partial
    // sums are added in the same way, so rounding error grows with the block size, not with the
    // length.
    SUM_BLOCK_SIZE = 256,
    MAX_DIRECT_SUM_LENGTH = 16,
    MIN_CACHED_COST = 10, // From this cost on, a value is stored instead of recomputed.
};

struct reduction {
    struct loop_nest *nest;
    struct expression *expression;
    struct loop_order order;
    int unroll_factor;
    bool is_blocked;
    LIST(struct store) cached; ///< Values that later loops over the row will load.
};

struct accumulators {
    ir_value variables[MAX_UNROLL_FACTOR];
};

static ir_value emit_identity(const struct reduction *r) {
    return emit_constant(r->nest->graph->e, r->expression->dtype, r->nest->graph->lanes,
                         get_reduction_identity(r->expression->node->op, r->expression->dtype));
}

static struct accumulators make_accumulators(const struct reduction *r) {
    struct accumulators accumulators = {0};
    for (int vector_index = 0; vector_index < r->unroll_factor; vector_index++)
        accumulators.variables[vector_index] =
            ir_emit_variable(r->nest->graph->e->ir, emit_identity(r));
    return accumulators;
}

static ir_value emit_combine(const struct reduction *r, ir_value a, ir_value b) {
    return emit_elementwise(r->nest->graph->e, r->expression->node->op, r->expression->dtype,
                            (ir_value[]){a, b});
}

static void emit_update(const struct reduction *r, ir_value variable, ir_value value) {
    struct ir *ir = r->nest->graph->e->ir;
    ir_emit_set(ir, variable, emit_combine(r, value, ir_emit_get(ir, variable)));
}

static void merge_accumulators(const struct reduction *r, const struct accumulators *outer,
                               const struct accumulators *inner) {
    for (int vector_index = 0; vector_index < r->unroll_factor; vector_index++)
        emit_update(r, outer->variables[vector_index],
                    ir_emit_get(r->nest->graph->e->ir, inner->variables[vector_index]));
}

static void emit_accumulation(const struct reduction *r, const struct loop_position *position,
                              const struct accumulators *accumulators) {
    struct ir *ir = position->e->ir;
    bool is_horizontal = r->order.vector_var != NO_INDEX_VAR;
    for (int vector_index = 0; vector_index < position->unroll_factor; vector_index++) {
        ir_value value = expression_get_value(r->expression->operands[0], position, vector_index);
        ir_value active_mask =
            is_horizontal ? emit_active_lane_mask(position, vector_index, ir_get_type(ir, value))
                          : 0;
        emit_update(r, accumulators->variables[vector_index],
                    active_mask ? ir_emit_select(ir, active_mask, value, emit_identity(r)) : value);
    }
    FOR_EACH (store, r->cached)
        emit_expression_store(store, position);
}

static void emit_level(const struct reduction *r, int level, const struct loop_position *position,
                       const struct accumulators *accumulators);

/// Returns whether the loops from `level` inwards are short enough to need no partial sum.
static bool is_short_sum(const struct reduction *r, int level) {
    double iteration_count = 1;
    for (; level < r->order.count; level++)
        iteration_count *= (double)dim_get_upper_bound(
            r->expression->reduction_loops->intervals[r->order.index_vars[level]].max_length);
    return iteration_count <= MAX_DIRECT_SUM_LENGTH;
}

static void emit_iterations(const struct reduction *r, int level,
                            const struct loop_position *position,
                            const struct accumulators *accumulators, struct interval interval) {
    int index_var = r->order.index_vars[level];
    if (index_var == r->order.vector_var) {
        struct vector_loop loop =
            vector_loop_start(position, index_var, interval.begin, interval.end, r->unroll_factor);
        while (vector_loop_next(&loop))
            emit_level(r, level + 1, &loop.position, accumulators);
        return;
    }
    struct loop_position inner = *position;
    loop_position_bind(&inner, index_var, emit_loop(position->e, interval.begin, interval.end, 1));
    bool needs_partial_sum = r->is_blocked && !is_short_sum(r, level + 1);
    struct accumulators partial = needs_partial_sum ? make_accumulators(r) : *accumulators;
    emit_level(r, level + 1, &inner, &partial);
    if (needs_partial_sum)
        merge_accumulators(r, accumulators, &partial);
}

static void emit_blocks(const struct reduction *r, int level, const struct loop_position *position,
                        const struct accumulators *accumulators, struct interval interval) {
    struct emitter *e = position->e;
    int depth = ir_get_depth(e->ir);
    bool is_vectorised = r->order.index_vars[level] == r->order.vector_var;
    int64_t block_size =
        (int64_t)SUM_BLOCK_SIZE * (is_vectorised ? r->unroll_factor * position->lanes : 1);
    if (!r->is_blocked || dim_get_upper_bound(interval.max_length) <= block_size) {
        emit_iterations(r, level, position, accumulators, interval);
    } else {
        if (dim_get_upper_bound(interval.max_length) > block_size * SUM_BLOCK_SIZE)
            block_size *= SUM_BLOCK_SIZE;
        dim begin = emit_loop(e, interval.begin, interval.end, block_size);
        dim end = emit_local(e, dim_min(dim_add(begin, block_size), interval.end));
        struct accumulators partial = make_accumulators(r);
        emit_blocks(r, level, position, &partial, (struct interval){begin, end, block_size});
        merge_accumulators(r, accumulators, &partial);
    }
    ir_end_to_depth(e->ir, depth);
}

static void emit_level(const struct reduction *r, int level, const struct loop_position *position,
                       const struct accumulators *accumulators) {
    if (level > 0)
        invalidate_expressions(r->nest->graph, INDEX_VAR_BIT(r->order.index_vars[level - 1]));
    loop_nest_emit_available(r->nest, position, r->expression->operands, 1);
    if (level == r->order.count) {
        emit_accumulation(r, position, accumulators);
        return;
    }
    struct interval interval =
        r->expression->reduction_loops->intervals[r->order.index_vars[level]];
    interval.end = loop_position_substitute(position, interval.end);
    emit_blocks(r, level, position, accumulators, interval);
}

// ---- Caching a row's values

/// Allocates scratch memory with one element of `dtype` for each iteration of the reduction.
static struct address allocate_row_buffer(const struct reduction *r, kiln_dtype dtype) {
    struct emitter *e = r->nest->graph->e;
    dim offset = 0, element_count = 1;
    for (int level = r->order.count - 1; level >= 0; level--) {
        int index_var = r->order.index_vars[level];
        offset = dim_add(offset, dim_mul(make_unbounded_index(e, index_var), element_count));
        element_count =
            dim_mul(element_count, r->expression->reduction_loops->intervals[index_var].max_length);
    }
    return (struct address){emit_scratch(e, dim_mul(element_count, dtype_get_size(dtype))), offset};
}

/// Chooses an expensive value that is live both in this reduction and after it, such as the
/// exponentials of softmax.
static void choose_cached_values(struct reduction *r) {
    struct expression_graph *graph = r->nest->graph;
    index_var_set index_vars = r->expression->reduction_loops->index_vars;
    FOR_EACH_INDEX_VAR (index_var, index_vars)
        if (r->expression->reduction_loops->intervals[index_var].end !=
            r->expression->reduction_loops->intervals[index_var].max_length)
            return;
    const bool *is_live_now = mark_live_expressions(graph, r->expression->operands, 1);
    r->expression->is_emitted = true;
    const bool *is_live_later = mark_live_from_stores(graph);
    r->expression->is_emitted = false;
    for (int id = r->expression->id - 1; id >= 0 && r->cached.count == 0; id--) {
        struct expression *expression = graph->expressions.items[id];
        if (is_live_now[id] && is_live_later[id] &&
            (expression->index_vars & index_vars) == index_vars &&
            expression_estimate_cost(expression) >= MIN_CACHED_COST)
            PUSH(graph->e->arena, r->cached,
                 (struct store){expression, allocate_row_buffer(r, expression->dtype)});
    }
}

static void redirect_to_cached_values(const struct reduction *r) {
    FOR_EACH (store, r->cached) {
        PUSH(r->nest->graph->e->arena, r->nest->redirected,
             (struct redirected_expression){store->expression, *store->expression});
        store->expression->kind = EXPRESSION_LOAD;
        store->expression->address = store->address;
    }
}

void loop_nest_emit_reduction(struct loop_nest *nest, const struct loop_position *outer,
                              struct expression *reduction) {
    struct ir *ir = outer->e->ir;
    bool is_horizontal = outer->vector_var == NO_INDEX_VAR;
    struct reduction r = {.nest = nest,
                          .expression = reduction,
                          .order =
                              loop_nest_choose_reduction_order(nest, reduction, is_horizontal)};
    r.unroll_factor = is_horizontal ? r.order.unroll_factor : outer->unroll_factor;
    r.is_blocked = reduction->node->op == ELEMENTWISE_ADD && dtype_is_floating(reduction->dtype);
    if (is_horizontal)
        choose_cached_values(&r);

    struct accumulators accumulators = make_accumulators(&r);
    emit_level(&r, 0, outer, &accumulators);
    invalidate_expressions(nest->graph, reduction->reduction_loops->index_vars);
    redirect_to_cached_values(&r);

    for (int vector_index = 0; vector_index < r.unroll_factor; vector_index++)
        reduction->values[vector_index] = ir_emit_get(ir, accumulators.variables[vector_index]);
    if (is_horizontal) {
        for (int half = r.unroll_factor / 2; half > 0; half /= 2)
            for (int vector_index = 0; vector_index < half; vector_index++)
                reduction->values[vector_index] = emit_combine(
                    &r, reduction->values[vector_index], reduction->values[vector_index + half]);
        reduction->values[0] = emit_horizontal_reduction(outer->e, reduction->node->op,
                                                         reduction->dtype, reduction->values[0]);
    }
    reduction->is_emitted = true;
}
