// Emits the non-reduction loops of a nest, once for each combination of concat inputs.
#include "jit/codegen/loops/loop_nest.h"

#include "jit/codegen/microkernel.h"

#include <string.h>

void loop_nest_emit_available(struct loop_nest *nest, const struct loop_position *position,
                              struct expression *const *roots, int root_count) {
    const bool *is_live = mark_live_expressions(nest->graph, roots, root_count);
    FOR_EACH (entry, nest->graph->expressions) {
        struct expression *expression = *entry;
        if (!is_live[expression->id] || expression->is_emitted ||
            expression->index_vars & ~position->bound_vars)
            continue;
        if (expression->kind == EXPRESSION_REDUCE)
            loop_nest_emit_reduction(nest, position, expression);
        else
            emit_expression(expression, position);
    }
}

/// Prefetches `address` for the next tile, once a cache line, unless every row has the same one.
static void prefetch_next_tile(const struct loop_nest *nest, const struct loop_position *position,
                               kiln_dtype dtype, struct address address) {
    dim stride = 0;
    if (count_index_vars(dim_get_index_vars(address.offset)) < 2 ||
        !dim_get_stride(address.offset, position->vector_var, &stride) || stride != 1)
        return;
    dim offset = dim_add(loop_position_substitute(position, address.offset), nest->tile_distance);
    for (int i = 0; i < position->unroll_factor * position->lanes;
         i += DATA_ALIGNMENT / dtype_get_size(dtype))
        emit_prefetch(position->e, dtype, (struct address){address.buffer, dim_add(offset, i)});
}

static void emit_prefetches(const struct loop_nest *nest, const struct loop_position *position) {
    const struct expression_graph *graph = nest->graph;
    FOR_EACH (store, graph->stores)
        prefetch_next_tile(nest, position, store->expression->dtype, store->address);
    FOR_EACH (load, graph->expressions)
        if ((*load)->kind == EXPRESSION_LOAD && (*load)->is_emitted && *load != graph->contraction)
            prefetch_next_tile(nest, position, (*load)->dtype, (*load)->address);
}

/// Emits loop `level` and the loops inside it. Each store goes in the innermost loop it depends on.
static void emit_level(struct loop_nest *nest, const struct loop_order *order, int level,
                       const struct loop_position *position) {
    struct expression_graph *graph = nest->graph;
    index_var_set innermost_var = level ? INDEX_VAR_BIT(order->index_vars[level - 1]) : 0;
    invalidate_expressions(graph, innermost_var);
    loop_nest_emit_available(nest, position, get_stored_expressions(graph), graph->stores.count);
    FOR_EACH (store, graph->stores) {
        index_var_set index_vars =
            dim_get_index_vars(store->address.offset) | store->expression->index_vars;
        if (!(index_vars & ~position->bound_vars) && (index_vars & innermost_var || level == 0))
            emit_expression_store(store, position);
    }
    if (level == order->count) {
        if (nest->tile_distance && position->vector_var != NO_INDEX_VAR)
            emit_prefetches(nest, position);
        return;
    }

    int index_var = order->index_vars[level], depth = ir_get_depth(graph->e->ir);
    struct interval interval = nest->loops.intervals[index_var];
    if (index_var == order->vector_var) {
        struct vector_loop loop = vector_loop_start(position, index_var, interval.begin,
                                                    interval.end, order->unroll_factor);
        while (vector_loop_next(&loop))
            emit_level(nest, order, level + 1, &loop.position);
    } else {
        struct loop_position inner = *position;
        loop_position_bind(&inner, index_var, emit_loop(graph->e, interval.begin, interval.end, 1));
        emit_level(nest, order, level + 1, &inner);
        ir_end_to_depth(graph->e->ir, depth);
    }
}

void loop_nest_emit_loops(struct loop_nest *nest, const struct loop_order *order) {
    struct loop_position position = loop_position_create(nest->graph->e, nest->graph->lanes);
    position.row_length = order->row_length ? order->row_length : 1;
    position.usable_lanes -= position.lanes % position.row_length;
    emit_level(nest, order, 0, &position);
}

static void reset_expressions(struct loop_nest *nest) {
    FOR_EACH (redirected, nest->redirected)
        *redirected->expression = redirected->original;
    nest->redirected.count = 0;
    FOR_EACH (expression, nest->graph->expressions)
        (*expression)->is_emitted = false;
    expression_graph_update_index_vars(nest->graph);
}

static void set_lanes(struct expression_graph *graph, int lanes) {
    graph->lanes = lanes;
    graph->e->vector_bytes = lanes * graph->max_element_size;
}

static void emit_loops_or_transpose(struct loop_nest *nest, const struct loop_order *order,
                                    int transpose_var) {
    if (transpose_var == NO_INDEX_VAR)
        loop_nest_emit_loops(nest, order);
    else
        loop_nest_emit_transposed(nest, order, transpose_var);
}

/// Hides the length of the vectorised loop, unless it is short enough to be straight-line code.
/// Unrolls less if that leaves no remainder.
static struct interval emit_generic_vector_interval(struct emitter *e, struct interval interval,
                                                    struct loop_order *order) {
    dim length = dim_sub(interval.end, interval.begin);
    if (dim_is_constant(length) && length <= (int64_t)order->unroll_factor * order->lanes)
        return interval;
    while (dim_mod(length, order->lanes) == 0 &&
           dim_mod(length, (int64_t)order->unroll_factor * order->lanes) != 0)
        order->unroll_factor /= 2;
    return emit_generic_interval(e, interval, (int64_t)order->unroll_factor * order->lanes);
}

/// Makes the addresses and the loops of `nest` generic, until reset_expressions.
static void generalize(struct loop_nest *nest, struct loop_order *order) {
    struct expression_graph *graph = nest->graph;
    struct loop_position origin =
        make_origin(graph->e, nest->loops.intervals, nest->loops.index_vars);
    index_var_set vector_vars =
        order->vector_var == NO_INDEX_VAR ? 0 : INDEX_VAR_BIT(order->vector_var);
    const bool *is_live = mark_live_from_stores(graph);
    FOR_EACH (entry, graph->expressions) {
        struct expression *load = *entry;
        if (load->kind == EXPRESSION_LOAD && is_live[load->id]) {
            PUSH(graph->e->arena, nest->redirected, (struct redirected_expression){load, *load});
            load->address = emit_generic_address(&origin, load->address, load->dtype, vector_vars);
        }
    }
    FOR_EACH (store, graph->stores)
        store->address =
            emit_generic_address(&origin, store->address, store->expression->dtype, vector_vars);
    FOR_EACH_INDEX_VAR (index_var, nest->loops.index_vars) {
        struct interval *interval = &nest->loops.intervals[index_var];
        *interval = index_var == order->vector_var
                        ? emit_generic_vector_interval(graph->e, *interval, order)
                        : emit_generic_interval(graph->e, *interval, 1);
    }
}

/// Emits `nest`, which is part of a contraction's kernel, as a microkernel.
static void emit_microkernel(struct loop_nest *nest, struct loop_order order, int transpose_var) {
    struct expression_graph *graph = nest->graph;
    struct loop_set loops = nest->loops;
    struct store *stores = arena_copy(graph->e->arena, graph->stores.items,
                                      graph->stores.count * sizeof *graph->stores.items);
    if (transpose_var == NO_INDEX_VAR && !order.row_length)
        generalize(nest, &order);
    int depth = ir_get_depth(graph->e->ir);
    begin_microkernel(graph->e, "loop nest");
    emit_loops_or_transpose(nest, &order, transpose_var);
    ir_end_to_depth(graph->e->ir, depth);
    memcpy(graph->stores.items, stores, graph->stores.count * sizeof *stores);
    nest->loops = loops;
}

void loop_nest_emit_in_order(struct loop_nest *nest, const struct loop_order *order) {
    int transpose_var =
        order->row_length ? NO_INDEX_VAR : loop_nest_find_transpose_var(nest, order);
    int saved_lanes = nest->graph->lanes;
    set_lanes(nest->graph, order->lanes);
    if (nest->is_kernel)
        emit_loops_or_transpose(nest, order, transpose_var);
    else
        emit_microkernel(nest, *order, transpose_var);
    set_lanes(nest->graph, saved_lanes);
    reset_expressions(nest);
}

void loop_nest_emit_in_best_order(struct loop_nest *nest) {
    expression_graph_update_index_vars(nest->graph);
    struct loop_order order = loop_nest_choose_order(nest);
    loop_nest_emit_in_order(nest, &order);
}

static struct interval intersect_intervals(struct interval a, struct interval b) {
    return (struct interval){dim_max(a.begin, b.begin), dim_min(a.end, b.end),
                             dim_min(a.max_length, b.max_length)};
}

/// Returns the values of `index_var` for which `concat` selects input `input_index`.
static struct interval get_concat_input_interval(const struct expression *concat, int index_var,
                                                 int input_index) {
    dim shift = dim_substitute_zeros(concat->address.offset, INDEX_VAR_BIT(index_var));
    dim begin = dim_sub(concat_get_input_offset(concat->node, input_index), shift);
    dim length = concat->node->operands[input_index]->shape.dims[concat->node->axis];
    return (struct interval){begin, dim_add(begin, length), length};
}

/// Emits `nest` once for each combination of concat inputs. `limits` holds the loop ranges before
/// tiling, and is used to prune the combinations that cannot occur.
static void emit_concat_cases(struct loop_nest *nest, const struct loop_set *limits) {
    struct emitter *e = nest->graph->e;
    reset_expressions(nest);
    struct expression *concat = find_unresolved_concat(nest->graph);
    if (!concat) {
        loop_nest_emit_specialized(nest);
        return;
    }
    int index_var = get_lowest_index_var(dim_get_index_vars(concat->address.offset)),
        depth = ir_get_depth(e->ir);
    struct interval full_interval = nest->loops.intervals[index_var];
    struct loop_set narrowed = *limits;
    for (int input_index = 0; input_index < concat->operand_count; input_index++) {
        struct interval input_interval = get_concat_input_interval(concat, index_var, input_index),
                        interval = intersect_intervals(full_interval, input_interval);
        narrowed.intervals[index_var] =
            intersect_intervals(limits->intervals[index_var], input_interval);
        if (!concat->operands[input_index] || dim_is_provably_le(interval.end, interval.begin) ||
            dim_is_provably_le(narrowed.intervals[index_var].end,
                               narrowed.intervals[index_var].begin))
            continue;
        emit_if_less(e, interval.begin, interval.end);
        nest->loops.intervals[index_var] = (struct interval){
            emit_local(e, interval.begin), emit_local(e, interval.end), interval.max_length};
        concat->input_index = input_index;
        emit_concat_cases(nest, &narrowed);
        ir_end_to_depth(e->ir, depth);
    }
    concat->input_index = -1;
    nest->loops.intervals[index_var] = full_interval;
}

static struct loop_nest loop_nest_create(struct expression_graph *graph, const struct shape *domain,
                                         const struct region *region, index_var_set row_vars) {
    struct loop_nest nest = {graph};
    for (int axis = 0; axis < domain->rank; axis++) {
        nest.loops.index_vars |= domain->dims[axis] == 1 ? 0 : INDEX_VAR_BIT(axis);
        nest.loops.intervals[axis] = region->intervals[axis];
        nest.covered_axes[axis] = INDEX_VAR_BIT(axis);
    }
    nest.row_vars = row_vars & nest.loops.index_vars;
    expression_graph_update_index_vars(graph);
    loop_nest_simplify(&nest);
    return nest;
}

static struct loop_set make_unbounded_loops(void) {
    struct loop_set limits = {0};
    for (int index_var = 0; index_var < INDEX_VAR_COUNT; index_var++)
        limits.intervals[index_var] = make_full_interval(INT64_MAX / 4);
    return limits;
}

void loop_nest_emit_tile(struct expression_graph *graph, const struct shape *domain,
                         const struct region *region, int tile_distance) {
    struct loop_nest nest = loop_nest_create(graph, domain, region, ~(index_var_set)0);
    nest.tile_distance = tile_distance;
    struct loop_set limits = make_unbounded_loops();
    int depth = ir_get_depth(graph->e->ir);
    if (find_unresolved_concat(graph)) // Layers that pad alike share the choice of cases.
        begin_microkernel(graph->e, "concat cases");
    emit_concat_cases(&nest, &limits);
    ir_end_to_depth(graph->e->ir, depth);
}

void loop_nest_emit_region(struct expression_graph *graph, const struct shape *domain,
                           const struct region *region) {
    loop_nest_emit_tile(graph, domain, region, 0);
}

/// The generic pointer that replaces a buffer, and how many elements into it that points.
struct buffer_base {
    ir_value pointer;
    dim offset;
};

static void rebase_address(struct emitter *e, struct table *bases, struct address *address,
                           kiln_dtype dtype) {
    void **entry = table_find_or_insert(bases, e->arena, &address->buffer, sizeof address->buffer);
    if (!*entry) {
        dim offset = dim_as_sum(address->offset).constant;
        struct address start = {address->buffer, offset ? emit_generic_size(e, offset) : 0};
        struct buffer_base base = {emit_element_pointer(e, start, dtype), offset};
        *entry = arena_copy(e->arena, &base, sizeof base);
    }
    const struct buffer_base *base = *entry;
    *address = (struct address){base->pointer, dim_sub(address->offset, base->offset)};
}

/// Passes the constant offset of each buffer's first access as an argument, so that kernels on
/// different slices, as in an unrolled loop, share their code.
static void rebase_addresses(struct expression_graph *graph) {
    struct table bases = {0};
    FOR_EACH (expression, graph->expressions)
        if ((*expression)->kind == EXPRESSION_LOAD)
            rebase_address(graph->e, &bases, &(*expression)->address, (*expression)->dtype);
    FOR_EACH (store, graph->stores)
        rebase_address(graph->e, &bases, &store->address, store->expression->dtype);
}

void loop_nest_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    struct region full_region = make_full_region(&group->root->shape);
    struct expression_graph *graph = expression_graph_create(e, group);
    rebase_addresses(graph);
    struct loop_nest nest =
        loop_nest_create(graph, &group->root->shape, &full_region,
                         group->has_reduction ? group->row_vars : ~(index_var_set)0);
    nest.is_kernel = true;
    int tile_vars[INDEX_VAR_COUNT];
    struct interval intervals[INDEX_VAR_COUNT];
    struct loop_set limits = nest.loops;
    loop_nest_tile_rows(&nest, tile_vars);
    emit_task_loop(e, intervals);
    for (int i = 0; i < e->kernel->tiling.rank; i++) {
        intervals[i].max_length =
            dim_min(intervals[i].max_length, limits.intervals[tile_vars[i]].max_length);
        nest.loops.intervals[tile_vars[i]] = intervals[i];
    }
    loop_nest_emit_flat_case(&nest, &limits, tile_vars);
    emit_concat_cases(&nest, &limits);
}
