// Computes only the part of each node that its consumers read.
//
// A backward analysis finds each node's demand: a range along each axis. A node with a partial
// demand is then rebuilt with that shape, and its consumers index it from the start of the range.
#include "base/error.h"
#include "hlir/liveness.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

/// The indices [begins[axis], begins[axis] + lengths[axis]) along each of `axes`, and all indices
/// along the others.
struct demand {
    bool has_consumer;
    index_var_set axes;
    dim begins[MAX_RANK], lengths[MAX_RANK];
};

static void restrict_axis(struct demand *demand, int axis, dim begin, dim length) {
    demand->axes |= INDEX_VAR_BIT(axis);
    demand->begins[axis] = begin;
    demand->lengths[axis] = length;
}

static dim get_begin(const struct demand *demand, int axis) {
    return demand->axes & INDEX_VAR_BIT(axis) ? demand->begins[axis] : 0;
}

static struct shape get_demanded_shape(const struct node *node, const struct demand *demand) {
    struct shape shape = node->shape;
    FOR_EACH_INDEX_VAR (axis, demand->axes)
        shape.dims[axis] = demand->lengths[axis];
    return shape;
}

static struct shape get_operand_index(const struct graph *graph, const struct node *node, int i) {
    return node->access ? node->access->index[i]
                        : shape_make_identity_index(graph->dim_pool, &node->shape);
}

// ---- Analysis

/// Returns the variables of `index` that are not whole components, as in a window.
static index_var_set find_compound_vars(const struct shape *index) {
    index_var_set vars = 0;
    for (int axis = 0; axis < index->rank; axis++)
        vars |=
            dim_has_kind(index->dims[axis], DIM_INDEX) ? 0 : dim_get_index_vars(index->dims[axis]);
    return vars;
}

/// Returns the axes along which `node` can be computed in part. Constants keep their form, which
/// later passes match, and an index check still covers every index.
static index_var_set find_narrowable_axes(const struct node *node) {
    index_var_set axes = INDEX_VAR_BIT(node->shape.rank) - 1;
    if (node->binding_time != RUN_TIME)
        return 0;
    switch (node->kind) {
    case NODE_VIEW: return axes;
    case NODE_ELEMENTWISE: return node->op == ELEMENTWISE_CHECK_INDEX ? 0 : axes;
    case NODE_REDUCE:
        return axes & ~(find_compound_vars(&node->access->index[0]) |
                        shape_get_index_vars(&node->access->reduction_extents));
    case NODE_CONTRACT:
        if (node->operands[1]->binding_time != RUN_TIME)
            axes &= ~shape_get_index_vars(&node->access->index[1]);
        return axes &
               ~(find_compound_vars(&node->access->index[0]) | INDEX_VAR_BIT(node->shape.rank - 1));
    default: return 0;
    }
}

/// A range that is nearly as long as its axis saves less than a second shape costs to compile.
static bool is_short(dim length, dim extent) {
    return 2 * (double)dim_get_upper_bound(length) <= dim_estimate_value(extent);
}

/// Returns what the part `demand` of the view `node` reads of its operand.
static struct demand find_view_demand(const struct graph *graph, const struct node *node,
                                      const struct demand *demand) {
    struct demand result = {true};
    struct shape shape = get_demanded_shape(node, demand),
                 identity = shape_make_identity_index(graph->dim_pool, &node->shape);
    for (int axis = 0; axis < node->operands[0]->shape.rank; axis++) {
        dim begin = node->access->index[0].dims[axis], length = 1,
            extent = node->operands[0]->shape.dims[axis];
        if (dim_get_index_vars(begin)) {
            int view_axis = get_lowest_index_var(dim_get_index_vars(begin));
            begin = dim_add(dim_sub(begin, identity.dims[view_axis]), get_begin(demand, view_axis));
            length = shape.dims[view_axis];
        }
        if (dim_get_index_vars(begin) || dim_get_block(begin) || dim_get_block(length) ||
            !is_short(length, extent))
            continue;
        // The index of an empty view may be out of range.
        begin = dim_max(begin, 0);
        restrict_axis(&result, axis, begin, dim_min(length, dim_max(dim_sub(extent, begin), 0)));
    }
    return result;
}

/// Returns what the part `demand` of `node` reads of operand `i`.
static struct demand find_operand_demand(const struct graph *graph, const struct node *node,
                                         const struct demand *demand, int i) {
    if (node->kind == NODE_VIEW)
        return find_view_demand(graph, node, demand);
    struct demand result = {true};
    if (!demand->axes)
        return result;
    struct shape index = get_operand_index(graph, node, i);
    for (int axis = 0; axis < index.rank; axis++)
        FOR_EACH_INDEX_VAR (node_axis, dim_get_index_vars(index.dims[axis]) & demand->axes)
            restrict_axis(&result, axis, demand->begins[node_axis], demand->lengths[node_axis]);
    return result;
}

/// An axis stays partial only if all consumers agree on its range.
static void merge_demand(struct demand *total, struct demand demand) {
    if (!total->has_consumer)
        *total = demand;
    total->axes &= demand.axes;
    FOR_EACH_INDEX_VAR (axis, total->axes)
        if (total->begins[axis] != demand.begins[axis] ||
            total->lengths[axis] != demand.lengths[axis])
            total->axes &= ~INDEX_VAR_BIT(axis);
}

/// Returns the demands by node id.
static struct demand *analyze_demands(const struct graph *graph, struct arena *arena) {
    struct demand *demands = NEW_ARRAY(arena, struct demand, graph->nodes.count);
    const int *use_counts = graph_count_live_uses(graph, arena);
    FOR_EACH (output, graph->outputs)
        demands[(*output)->id].has_consumer = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const struct node *node = graph->nodes.items[id];
        demands[id].axes &= find_narrowable_axes(node);
        for (int i = 0; use_counts[id] && i < node->operand_count; i++)
            merge_demand(&demands[node->operands[i]->id],
                         find_operand_demand(graph, node, &demands[id], i));
    }
    return demands;
}

// ---- Rewriting

/// Returns the index in the whole node of each element of its part `demand`, which has `shape`.
static struct shape index_whole_node(struct graph *graph, const struct shape *shape,
                                     const struct demand *demand) {
    struct shape index = shape_make_identity_index(graph->dim_pool, shape);
    FOR_EACH_INDEX_VAR (axis, demand->axes)
        index.dims[axis] = dim_add(index.dims[axis], demand->begins[axis]);
    return index;
}

/// Returns a view of `part`, which is the part `demand` of a node, at `index` in the whole node.
static struct node *view_part(struct graph *graph, struct node *part, const struct demand *demand,
                              const struct shape *shape, struct shape index) {
    FOR_EACH_INDEX_VAR (axis, demand->axes)
        index.dims[axis] = dim_sub(index.dims[axis], demand->begins[axis]);
    return graph_add_view(graph, part, shape, &index);
}

static struct node *narrow_view(struct graph *graph, const struct demand *demands,
                                const struct node *old, struct node *operand) {
    const struct demand *demand = &demands[old->id],
                        *operand_demand = &demands[old->operands[0]->id];
    if (!demand->axes && !operand_demand->axes)
        return NULL;
    struct shape shape = get_demanded_shape(old, demand),
                 index = index_whole_node(graph, &shape, demand);
    return view_part(graph, operand, operand_demand, &shape,
                     shape_substitute_index(&old->access->index[0], &index));
}

static struct node *narrow_node(struct rewriter *rewriter, const struct node *old,
                                struct node **operands) {
    struct graph *graph = rewriter->graph;
    const struct demand *demands = rewriter->state, *demand = &demands[old->id];
    if (old->kind == NODE_VIEW)
        return narrow_view(graph, demands, old, operands[0]);
    if (!demand->axes)
        return NULL;
    struct node narrowed = *old;
    narrowed.shape = get_demanded_shape(old, demand);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &narrowed.shape);
    struct access access = old->access ? *old->access : (struct access){0};
    for (int i = 0; i < old->operand_count; i++) {
        struct demand read = find_operand_demand(graph, old, demand, i);
        struct shape shape = get_demanded_shape(old->operands[i], &read);
        operands[i] = view_part(graph, operands[i], &demands[old->operands[i]->id], &shape,
                                index_whole_node(graph, &shape, &read));
        if (old->access)
            access.index[i] = shape_substitute_index(&access.index[i], &identity);
    }
    narrowed.access = old->access ? &access : NULL;
    return graph_copy_node(graph, &narrowed, operands);
}

void narrow_to_demand(const struct graph *graph, struct graph *result) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    graph_rewrite(graph, result, narrow_node, analyze_demands(graph, arena));
    arena_clear(arena);
}
