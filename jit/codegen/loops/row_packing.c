// Row packing: merges short innermost loops with the enclosing loop, so that each vector holds
// several whole rows. Accesses that are not contiguous then have constant lane offsets, and use
// permutes.
//
//     for i < n, j < 3: y[3 * i + j] = x[i]    becomes    for k < 3 * n: y[k] = x[k / 3]
#include "jit/codegen/loops/loop_nest.h"

#include "base/integer.h"

#include <math.h>

enum {
    MIN_ELEMENT_COUNT = 16,
    MAX_VECTORS_PER_LOAD = 2, // How many vectors one permuted load may span.
};

struct packing {
    int outer_var;            ///< The loop over rows.
    index_var_set inner_vars; ///< The loops within a row.
    int64_t row_length;
    const struct loop_set *loops;
    dim store_offset; ///< Of the first store.
};

static int find_var_with_stride(const struct loop_nest *nest, dim offset, dim requested_stride) {
    dim stride = 0;
    FOR_EACH_INDEX_VAR (index_var, nest->loops.index_vars)
        if (dim_get_stride(offset, index_var, &stride) && stride == requested_stride)
            return index_var;
    return NO_INDEX_VAR;
}

/// Returns whether `offset` has the same strides as the stores along the packed loops.
static bool has_store_strides(dim offset, struct packing packing) {
    dim stride = 0, store_stride = 0;
    FOR_EACH_INDEX_VAR (index_var, packing.inner_vars | INDEX_VAR_BIT(packing.outer_var))
        if (!dim_get_stride(offset, index_var, &stride) ||
            !dim_get_stride(packing.store_offset, index_var, &store_stride) ||
            stride != store_stride)
            return false;
    return true;
}

/// Returns the distance between the first and last element that one vector reads at `offset`, or
/// infinity if it is not constant.
static double get_access_range(dim offset, struct packing packing, int lanes) {
    double access_range = 0;
    dim stride = 0;
    FOR_EACH_INDEX_VAR (index_var, packing.inner_vars | INDEX_VAR_BIT(packing.outer_var)) {
        if (!dim_get_stride(offset, index_var, &stride) || !dim_is_constant(stride))
            return INFINITY;
        int64_t iteration_count = index_var == packing.outer_var
                                      ? lanes / packing.row_length
                                      : packing.loops->intervals[index_var].end;
        access_range += fabs((double)stride) * (double)(iteration_count - 1);
    }
    return access_range;
}

static bool supports_packing(const struct expression_graph *graph,
                             const struct expression *expression, struct packing packing,
                             int lanes) {
    index_var_set packed_vars = packing.inner_vars | INDEX_VAR_BIT(packing.outer_var);
    if (!(expression->index_vars & packed_vars) || expression->kind == EXPRESSION_ELEMENTWISE)
        return true;
    if (expression->kind == EXPRESSION_CONCAT)
        return expression->input_index >= 0;
    double access_range = get_access_range(expression->address.offset, packing, lanes);
    if (expression->kind == EXPRESSION_INDEX)
        return isfinite(access_range);
    return expression->kind == EXPRESSION_LOAD &&
           (has_store_strides(expression->address.offset, packing) ||
            (access_range < MAX_VECTORS_PER_LOAD * lanes &&
             can_permute_loads(graph->e->target, expression->dtype, lanes)));
}

/// Returns the largest lane count at which every expression supports `packing`, or 0.
static int choose_lane_count(const struct expression_graph *graph, struct packing packing) {
    FOR_EACH (store, graph->stores)
        if (!has_store_strides(store->address.offset, packing))
            return 0;
    int64_t min_lanes =
        count_index_vars(packing.inner_vars) > 1 ? packing.row_length : 2 * packing.row_length;
    for (int lanes = graph->lanes; lanes >= min_lanes && lanes >= min_i64(graph->lanes, 16);
         lanes /= 2) {
        bool is_supported = true;
        FOR_EACH (expression, graph->expressions)
            is_supported &= (*expression)->kind != EXPRESSION_REDUCE &&
                            supports_packing(graph, *expression, packing, lanes);
        if (is_supported)
            return lanes;
    }
    return 0;
}

/// Adds loops to the row, from the innermost outwards, while the row fits in a vector.
static bool find_packing(const struct loop_nest *nest, struct packing *packing) {
    *packing = (struct packing){.row_length = 1,
                                .loops = &nest->loops,
                                .store_offset = nest->graph->stores.items[0].address.offset};
    for (packing->outer_var = find_var_with_stride(nest, packing->store_offset, 1);
         packing->outer_var != NO_INDEX_VAR;) {
        struct interval interval = nest->loops.intervals[packing->outer_var];
        if (interval.begin != 0 || !dim_is_constant(interval.end) || interval.end < 2 ||
            interval.end > nest->graph->lanes / packing->row_length)
            break;
        int next_var =
            find_var_with_stride(nest, packing->store_offset, packing->row_length * interval.end);
        if (next_var == NO_INDEX_VAR)
            break;
        packing->inner_vars |= INDEX_VAR_BIT(packing->outer_var);
        packing->row_length *= interval.end;
        packing->outer_var = next_var;
    }
    return packing->inner_vars &&
           dim_get_upper_bound(nest->loops.intervals[packing->outer_var].max_length) *
                   (double)packing->row_length >=
               MIN_ELEMENT_COUNT;
}

bool loop_nest_emit_packed_rows(struct loop_nest *nest) {
    struct packing packing = {0};
    int lanes = find_packing(nest, &packing) ? choose_lane_count(nest->graph, packing) : 0;
    if (!lanes)
        return false;
    struct loop_order unpacked_order = loop_nest_choose_order(nest);
    struct loop_order order = {.vector_var = packing.outer_var,
                               .unroll_factor = 1,
                               .lanes = lanes,
                               .row_length = (int)packing.row_length};
    for (int i = 0; i < unpacked_order.count; i++)
        if (unpacked_order.index_vars[i] != packing.outer_var &&
            !(packing.inner_vars & INDEX_VAR_BIT(unpacked_order.index_vars[i])))
            order.index_vars[order.count++] = unpacked_order.index_vars[i];
    order.index_vars[order.count++] = packing.outer_var;

    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    dim element = make_unbounded_index(nest->graph->e, packing.outer_var),
        values[INDEX_VAR_COUNT] = {0};
    values[packing.outer_var] = dim_div(element, packing.row_length);
    FOR_EACH_INDEX_VAR (index_var, packing.inner_vars) {
        dim stride = 0;
        dim_get_stride(packing.store_offset, index_var, &stride);
        values[index_var] = dim_mod(dim_div(element, stride), nest->loops.intervals[index_var].end);
    }
    FOR_EACH (offset, snapshot.uses.index_expressions)
        **offset = dim_simplify_div_mod(dim_substitute(
            **offset, INDEX_VAR_BIT(packing.outer_var) | packing.inner_vars, values));
    expression_graph_update_index_vars(nest->graph);
    loop_nest_emit_in_order(nest, &order);
    loop_nest_restore(nest, &snapshot);
    return true;
}
