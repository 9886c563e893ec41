// Blocked transposes, for nests that read along one axis and write along another. Instead of
// loading one lane at a time, square blocks are loaded along the contiguous axis, transposed in
// registers, and read back from scratch memory.
#include "jit/codegen/loops/loop_nest.h"

enum {
    MIN_SIDE_LENGTH = 4,
    BLOCK_LENGTH = 64, // Along the vectorised loop.
};

/// Types narrower than 4 bytes are transposed as i32.
static kiln_dtype get_transpose_dtype(const struct expression *expression) {
    return dtype_get_size(expression->dtype) < 4 ? KILN_I32 : expression->dtype;
}

static bool should_transpose(const struct expression_graph *graph, int lanes,
                             const struct expression *expression, int vector_var,
                             int transpose_var) {
    dim stride = 0, lane_stride = 0;
    return expression->kind == EXPRESSION_LOAD &&
           lanes * dtype_get_size(get_transpose_dtype(expression)) ==
               graph->e->target->vector_bytes &&
           dim_get_stride(expression->address.offset, transpose_var, &stride) && stride == 1 &&
           dim_get_stride(expression->address.offset, vector_var, &lane_stride) &&
           dim_get_upper_bound(lane_stride) > 1;
}

int loop_nest_find_transpose_var(const struct loop_nest *nest, const struct loop_order *order) {
    const struct expression_graph *graph = nest->graph;
    const bool *is_live = mark_live_from_stores(graph);
    int vector_var = order->vector_var, transpose_var = NO_INDEX_VAR;
    if (vector_var == NO_INDEX_VAR ||
        dim_get_upper_bound(nest->loops.intervals[vector_var].max_length) < MIN_SIDE_LENGTH)
        return NO_INDEX_VAR;
    FOR_EACH (expression, graph->expressions) {
        if ((*expression)->kind == EXPRESSION_REDUCE)
            return NO_INDEX_VAR;
        FOR_EACH_INDEX_VAR (index_var, is_live[(*expression)->id]
                                           ? nest->loops.index_vars & (*expression)->index_vars
                                           : 0)
            if (should_transpose(graph, order->lanes, *expression, vector_var, index_var) &&
                dim_get_upper_bound(nest->loops.intervals[index_var].max_length) >= MIN_SIDE_LENGTH)
                transpose_var = index_var;
    }
    return transpose_var;
}

/// Transposes the current block of the load `expression` into scratch memory, and redirects
/// `expression` to read from there.
static void emit_block_transpose(struct loop_nest *nest, struct expression *expression,
                                 struct loop_position position, int vector_var, int transpose_var) {
    struct emitter *e = position.e;
    struct interval columns = nest->loops.intervals[vector_var],
                    rows = nest->loops.intervals[transpose_var];
    ir_value block = emit_scratch(e, (int64_t)BLOCK_LENGTH * e->target->vector_bytes);
    ir_value vectors[IR_MAX_LANES];
    int depth = ir_get_depth(e->ir);
    dim first_column = emit_loop(e, columns.begin, columns.end, position.lanes);
    dim length = dim_sub(columns.end, columns.begin);
    dim last_lane = dim_mod(length, position.lanes) == 0
                        ? position.lanes - 1
                        : emit_local(e, dim_sub(dim_sub(columns.end, 1), first_column));
    loop_position_bind_vector(&position, transpose_var, rows.begin,
                              emit_local(e, dim_sub(rows.end, rows.begin)));
    for (int i = 0; i < position.lanes; i++) { // Past the end, reload the last column.
        loop_position_bind(&position, vector_var, dim_add(first_column, dim_min(i, last_lane)));
        vectors[i] = ir_emit_convert(
            e->ir, emit_vector_load(&position, 0, expression->dtype, expression->address),
            get_transpose_dtype(expression));
    }
    ir_emit_transpose(e->ir, vectors);
    for (int i = 0; i < position.lanes; i++)
        emit_store(e, ir_emit_convert(e->ir, vectors[i], expression->dtype),
                   (struct address){block, dim_add(dim_sub(first_column, columns.begin),
                                                   (int64_t)i * BLOCK_LENGTH)},
                   position.lanes);
    ir_end_to_depth(e->ir, depth);

    dim row = dim_sub(make_unbounded_index(e, transpose_var), rows.begin);
    dim column = dim_sub(make_unbounded_index(e, vector_var), columns.begin);
    PUSH(e->arena, nest->redirected, (struct redirected_expression){expression, *expression});
    expression->address = (struct address){block, dim_add(dim_mul(row, BLOCK_LENGTH), column)};
}

/// Opens a loop over `index_var` in strips of `step`, narrows its interval to the current strip,
/// and returns the strip's first index.
static dim strip_mine_loop(struct loop_nest *nest, int index_var, int64_t step) {
    struct emitter *e = nest->graph->e;
    struct interval *interval = &nest->loops.intervals[index_var];
    dim begin = emit_loop(e, interval->begin, interval->end, step), end = dim_add(begin, step);
    if (dim_mod(dim_sub(interval->end, interval->begin), step) != 0)
        end = emit_local(e, dim_min(end, interval->end));
    *interval = (struct interval){begin, end, dim_min(interval->max_length, step)};
    return begin;
}

void loop_nest_emit_transposed(struct loop_nest *nest, const struct loop_order *order,
                               int transpose_var) {
    struct expression_graph *graph = nest->graph;
    struct loop_set full_loops = nest->loops;
    struct loop_position position = loop_position_create(graph->e, graph->lanes);
    int vector_var = order->vector_var, depth = ir_get_depth(graph->e->ir);
    for (int level = 0; level < order->count; level++) {
        int index_var = order->index_vars[level];
        int64_t step = index_var == vector_var      ? BLOCK_LENGTH
                       : index_var == transpose_var ? graph->lanes
                                                    : 1;
        loop_position_bind(&position, index_var, strip_mine_loop(nest, index_var, step));
    }
    const bool *is_live = mark_live_from_stores(graph);
    FOR_EACH (expression, graph->expressions)
        if (is_live[(*expression)->id] &&
            should_transpose(graph, order->lanes, *expression, vector_var, transpose_var))
            emit_block_transpose(nest, *expression, position, vector_var, transpose_var);
    loop_nest_emit_loops(nest, order);
    ir_end_to_depth(graph->e->ir, depth);
    nest->loops = full_loops;
}
