// Fast paths for common cases. Each one rewrites the loop nest, emits it, and restores it.
#include "jit/codegen/loops/loop_nest.h"

enum {
    MIN_INTERIOR_LENGTH = 4,
    MAX_WINDOW_STRIDE = 8,
    LONG_LOOP_LENGTH = 32, // An inner loop this long gains little from flattening.
};

// ---- Interior windows, which need no clamping and so can be vectorised across outputs

/// Returns the index variables that the upper bounds of loops depend on.
static index_var_set get_loop_bound_vars(const struct index_uses *uses) {
    index_var_set index_vars = 0;
    FOR_EACH (set, uses->loop_sets)
        FOR_EACH_INDEX_VAR (index_var, (*set)->index_vars)
            index_vars |= dim_get_index_vars((*set)->intervals[index_var].end);
    return index_vars;
}

static bool has_short_load_strides(const struct expression_graph *graph, int index_var) {
    dim stride = 0;
    FOR_EACH (expression, graph->expressions)
        if ((*expression)->kind == EXPRESSION_LOAD &&
            (*expression)->index_vars & INDEX_VAR_BIT(index_var) &&
            (!dim_get_stride((*expression)->address.offset, index_var, &stride) ||
             dim_get_upper_bound(stride) > MAX_WINDOW_STRIDE))
            return false;
    return true;
}

struct interior loop_nest_assume_interior(struct loop_nest *nest) {
    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    const struct index_uses *uses = &snapshot.uses;
    index_var_set candidates = get_loop_bound_vars(uses) & nest->row_vars;
    FOR_EACH_INDEX_VAR (index_var, candidates) {
        struct interior interior = {index_var, nest->loops.intervals[index_var].begin,
                                    nest->loops.intervals[index_var].end};
        FOR_EACH (use, uses->index_expressions)
            **use = dim_remove_clamps(**use, index_var, &interior.begin, &interior.end);
        FOR_EACH (set, uses->loop_sets)
            FOR_EACH_INDEX_VAR (loop_var, (*set)->index_vars)
                (*set)->intervals[loop_var].end = dim_remove_clamps(
                    (*set)->intervals[loop_var].end, index_var, &interior.begin, &interior.end);
        expression_graph_update_index_vars(nest->graph);
        if (!(get_loop_bound_vars(uses) & INDEX_VAR_BIT(index_var)) &&
            has_short_load_strides(nest->graph, index_var) &&
            dim_get_upper_bound(dim_sub(interior.end, interior.begin)) >= MIN_INTERIOR_LENGTH)
            return interior;
        loop_nest_restore(nest, &snapshot);
    }
    return (struct interior){NO_INDEX_VAR};
}

/// Emits `nest` with `index_var` restricted to [begin, end), which may be empty at run time.
static void emit_subrange(struct loop_nest *nest, int index_var, dim begin, dim end,
                          dim max_length) {
    struct emitter *e = nest->graph->e;
    int depth = ir_get_depth(e->ir);
    if (dim_is_provably_le(end, begin))
        return;
    emit_if_less(e, begin, end);
    nest->loops.intervals[index_var] =
        (struct interval){emit_local(e, begin), emit_local(e, end), max_length};
    loop_nest_emit_in_best_order(nest);
    ir_end_to_depth(e->ir, depth);
}

static bool emit_interior_and_borders(struct loop_nest *nest) {
    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    struct interior interior = loop_nest_assume_interior(nest);
    if (interior.index_var == NO_INDEX_VAR)
        return false;
    struct interval full_interval = nest->loops.intervals[interior.index_var];
    dim begin = dim_min(interior.begin, full_interval.end), end = dim_max(interior.end, begin);
    emit_subrange(nest, interior.index_var, begin, end, full_interval.max_length);
    loop_nest_restore(nest, &snapshot);
    emit_subrange(nest, interior.index_var, full_interval.begin, begin, full_interval.max_length);
    emit_subrange(nest, interior.index_var, end, full_interval.end, full_interval.max_length);
    loop_nest_restore(nest, &snapshot);
    return true;
}

// ---- Rows whose dynamic length fits in one vector at run time, and so needs no loop

/// Returns the length of the vectorised loop if other loops enclose it, and otherwise 0.
static dim get_vector_loop_length(const struct loop_nest *nest, const struct index_uses *uses) {
    const struct loop_set *inner_loops = uses->loop_sets.items[uses->loop_sets.count - 1];
    int index_var = loop_nest_choose_order(nest).vector_var;
    if (inner_loops == &nest->loops) {
        bool has_outer_loops = nest->is_kernel && count_index_vars(nest->loops.index_vars) > 1;
        return has_outer_loops && index_var != NO_INDEX_VAR
                   ? dim_sub(inner_loops->intervals[index_var].end,
                             inner_loops->intervals[index_var].begin)
                   : 0;
    }
    bool vectorises_rows = index_var != NO_INDEX_VAR && nest->row_vars & INDEX_VAR_BIT(index_var);
    return vectorises_rows || !nest->row_vars || count_index_vars(inner_loops->index_vars) != 1
               ? 0
               : inner_loops->intervals[get_lowest_index_var(inner_loops->index_vars)].end;
}

static void emit_short_and_long_rows(struct loop_nest *nest) {
    struct emitter *e = nest->graph->e;
    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    dim length = get_vector_loop_length(nest, &snapshot.uses);
    int depth = ir_get_depth(e->ir), lanes = nest->graph->lanes;
    if (!dim_get_index_vars(length) && dim_get_lower_bound(length) <= lanes &&
        dim_get_upper_bound(length) > lanes) {
        dim short_length = dim_clamp(length, 1, lanes);
        FOR_EACH (set, snapshot.uses.loop_sets) {
            FOR_EACH_INDEX_VAR (index_var, (*set)->index_vars) {
                struct interval *interval = &(*set)->intervals[index_var];
                if (dim_sub(interval->end, interval->begin) == length)
                    *interval = (struct interval){
                        interval->begin, dim_add(interval->begin, short_length),
                        interval->end == interval->max_length ? short_length : lanes};
            }
        }
        dim excess = dim_sub(length, short_length);
        emit_if_less(e, dim_max(excess, dim_sub(0, excess)), 1);
        loop_nest_emit_in_best_order(nest);
        ir_begin_else(e->ir);
        loop_nest_restore(nest, &snapshot);
    }
    loop_nest_emit_in_best_order(nest);
    ir_end_to_depth(e->ir, depth);
}

void loop_nest_emit_specialized(struct loop_nest *nest) {
    if (!emit_interior_and_borders(nest) && !loop_nest_emit_packed_rows(nest))
        emit_short_and_long_rows(nest);
}

// ---- Dynamic sizes that do not broadcast at run time

/// Updates `*mismatch` so that it is 0 at run time only if `offset` is contiguous over `loops`,
/// nested in the order of `index_vars`. Returns false if it would not be, even with all dynamic
/// sizes equal.
static bool may_be_contiguous(dim offset, const struct loop_set *loops, const int *index_vars,
                              int count, dim *mismatch) {
    dim contiguous_stride = 1, stride = 0;
    for (int i = count - 1; i >= 0; i--) {
        dim extent = loops->intervals[index_vars[i]].end;
        if (!dim_get_stride(offset, index_vars[i], &stride) || dim_get_index_vars(stride) ||
            dim_estimate_value(stride) != dim_estimate_value(contiguous_stride))
            return false;
        dim distance =
            dim_max(dim_sub(stride, contiguous_stride), dim_sub(contiguous_stride, stride));
        *mismatch = dim_max(*mismatch, dim_min(distance, dim_sub(extent, 1)));
        contiguous_stride = dim_mul(contiguous_stride, extent);
    }
    return dim_get_index_vars(offset) == loops->index_vars;
}

static bool is_elementwise(const struct expression_graph *graph) {
    FOR_EACH (expression, graph->expressions)
        if ((*expression)->kind == EXPRESSION_CONCAT || (*expression)->kind == EXPRESSION_REDUCE)
            return false;
    return true;
}

/// Returns the task's interval in the flattened iteration space, in which its rows are contiguous.
static struct interval emit_flat_interval(const struct loop_nest *nest,
                                          const struct loop_set *full_loops, const int *tile_vars,
                                          int count) {
    dim first = 0, last = 0, element_count = 1;
    for (int i = 0; i < count; i++) {
        dim extent = full_loops->intervals[tile_vars[i]].end;
        first = dim_add(dim_mul(first, extent), nest->loops.intervals[tile_vars[i]].begin);
        last = dim_add(dim_mul(last, extent), dim_sub(nest->loops.intervals[tile_vars[i]].end, 1));
        element_count = dim_mul(element_count, extent);
    }
    struct interval interval = {emit_local(nest->graph->e, first), .max_length = element_count};
    interval.end = emit_local(nest->graph->e, dim_add(last, 1));
    return interval;
}

void loop_nest_emit_flat_case(struct loop_nest *nest, const struct loop_set *full_loops,
                              const int *tile_vars) {
    struct emitter *e = nest->graph->e;
    int count = count_index_vars(full_loops->index_vars);
    if (count < 2 || nest->row_vars != full_loops->index_vars || !is_elementwise(nest->graph) ||
        dim_get_lower_bound(full_loops->intervals[tile_vars[count - 1]].end) >= LONG_LOOP_LENGTH)
        return;
    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    dim mismatch = 0;
    FOR_EACH (offset, snapshot.uses.index_expressions)
        if (!may_be_contiguous(**offset, full_loops, tile_vars, count, &mismatch))
            return;
    if (dim_is_constant(mismatch))
        return;
    emit_if_less(e, mismatch, 1);
    int index_var = tile_vars[count - 1];
    FOR_EACH (offset, snapshot.uses.index_expressions)
        **offset = dim_add(dim_substitute_zeros(**offset, full_loops->index_vars),
                           make_unbounded_index(e, index_var));
    nest->loops.intervals[index_var] = emit_flat_interval(nest, full_loops, tile_vars, count);
    nest->row_vars = nest->loops.index_vars = INDEX_VAR_BIT(index_var);
    loop_nest_emit_in_best_order(nest);
    loop_nest_restore(nest, &snapshot);
    ir_begin_else(e->ir);
}
