// The cost model that orders a nest's loops and picks the one to vectorise.
#include "base/integer.h"
#include "jit/codegen/loops/loop_nest.h"

#include <math.h>

enum {
    HORIZONTAL_STEP_COST = 4, // Per halving step of a horizontal reduction.
    LANE_COST = 5,            // Of loading or storing one lane separately.
    LOOP_COST = 3,            // Of starting a loop.
    PARTIAL_VECTOR_COST = 4,  // Of a vector that is not full.
    MIN_VECTOR_LANES = 4,
    ASSUMED_LOOP_LENGTH = 128,
    MEMORY_WORK = 3,            // The cost of a load or a store, relative to one addition.
    MAX_UNROLLED_COST = 40,     // Bodies are unrolled up to about this cost,
    MAX_INTERLEAVED_COST = 240, // or this if they contain an approximation.
};

/// The body of a reduction's loops, or of the loops that contain the nest's stores.
struct loop_body {
    const struct expression_graph *graph;
    const struct loop_set *loops;
    index_var_set index_vars; ///< Of its own loops.
    const bool *is_live;      ///< By expression id.
    bool has_stores;
};

/// Like mark_live_expressions, but does not follow the operands of reductions.
static const bool *mark_live_outside_reductions(const struct expression_graph *graph,
                                                struct expression *const *roots, int root_count) {
    bool *was_emitted = NEW_ARRAY(graph->e->arena, bool, graph->expressions.count);
    FOR_EACH (expression, graph->expressions) {
        was_emitted[(*expression)->id] = (*expression)->is_emitted;
        (*expression)->is_emitted = (*expression)->kind == EXPRESSION_REDUCE;
    }
    const bool *is_live = mark_live_expressions(graph, roots, root_count);
    FOR_EACH (expression, graph->expressions)
        (*expression)->is_emitted = was_emitted[(*expression)->id];
    return is_live;
}

static struct loop_body make_reduction_body(const struct loop_nest *nest,
                                            const struct expression *reduction) {
    return (struct loop_body){
        .graph = nest->graph,
        .loops = reduction->reduction_loops,
        .index_vars = reduction->reduction_loops->index_vars,
        .is_live = mark_live_outside_reductions(nest->graph, reduction->operands, 1)};
}

static struct loop_body make_store_body(const struct loop_nest *nest) {
    const struct expression_graph *graph = nest->graph;
    return (struct loop_body){.graph = graph,
                              .loops = &nest->loops,
                              .index_vars = nest->loops.index_vars & ~nest->row_vars,
                              .is_live = mark_live_outside_reductions(
                                  graph, get_stored_expressions(graph), graph->stores.count),
                              .has_stores = true};
}

static bool reads_memory(const struct expression *expression) {
    return expression->kind == EXPRESSION_LOAD || expression->kind == EXPRESSION_GATHER;
}

/// Estimates the absolute stride of `offset` along `index_var`. Returns infinity if it is not
/// linear.
static double estimate_stride(dim offset, int index_var) {
    dim stride = 0;
    if (!dim_get_stride(offset, index_var, &stride))
        return INFINITY;
    return fabs(dim_estimate_value(stride));
}

static double estimate_access_cost(const struct expression_graph *graph, dim offset,
                                   int index_var) {
    if (index_var == NO_INDEX_VAR || estimate_stride(offset, index_var) <= 1)
        return 1;
    return graph->lanes == 1 ? 1.25 : LANE_COST * graph->lanes;
}

static double estimate_load_cost(const struct expression_graph *graph,
                                 const struct expression *expression, int index_var) {
    dim stride = 0;
    if (index_var == NO_INDEX_VAR || graph->lanes == 1)
        return estimate_access_cost(graph, expression->address.offset, index_var);
    if (expression->kind == EXPRESSION_GATHER &&
        expression->operands[0]->index_vars & INDEX_VAR_BIT(index_var))
        return LANE_COST * graph->lanes *
               (expression->operands[0]->kind == EXPRESSION_GATHER_INDEX ? 1 : 2);
    if (dim_get_stride(expression->address.offset, index_var, &stride) && stride >= -1 &&
        stride <= min_i64(graph->lanes / 2, MAX_PERMUTE_STRIDE) &&
        can_permute_loads(graph->e->target, expression->dtype, graph->lanes))
        return fmax(2 * (double)stride - 1, 1);
    return stride == -1 ? 4 : estimate_access_cost(graph, expression->address.offset, index_var);
}

/// Estimates the vector operations in one iteration of `body`, with `index_var` vectorised.
static double estimate_iteration_cost(const struct loop_body *body, int index_var) {
    double cost = 1;
    FOR_EACH (entry, body->graph->expressions) {
        const struct expression *expression = *entry;
        if (!body->is_live[expression->id])
            continue;
        cost += reads_memory(expression) ? estimate_load_cost(body->graph, expression, index_var)
                                         : expression_estimate_cost(expression);
    }
    for (int i = 0; body->has_stores && i < body->graph->stores.count; i++)
        cost += 2 * estimate_access_cost(body->graph, body->graph->stores.items[i].address.offset,
                                         index_var);
    return cost;
}

/// A dynamic loop that may be long is assumed to be long, since short vectors cost the most then.
static double estimate_loop_length(const struct loop_set *loops, int index_var) {
    dim length = loops->intervals[index_var].max_length;
    return fmax(dim_estimate_value(length),
                dim_get_upper_bound(length) > INT16_MAX && !dim_is_constant(length)
                    ? ASSUMED_LOOP_LENGTH
                    : 1);
}

/// Estimates the cost per row, with the loop over `index_var`, of `length` iterations, vectorised.
static double estimate_row_cost(const struct loop_body *body, int index_var, double length) {
    double vector_count = length / body->graph->lanes;
    double cost = estimate_iteration_cost(body, index_var) * ceil(vector_count) + LOOP_COST +
                  (vector_count == floor(vector_count) ? 0 : PARTIAL_VECTOR_COST);
    FOR_EACH_INDEX_VAR (body_var, body->index_vars)
        cost *= estimate_loop_length(body->loops, body_var);
    return cost / length;
}

/// Returns the cheapest of the loops of `body` to vectorise, and sets `*cost` to its cost per row.
static int choose_vector_var(const struct loop_body *body, double *cost) {
    int best_var = NO_INDEX_VAR;
    *cost = body->index_vars ? INFINITY : estimate_iteration_cost(body, NO_INDEX_VAR);
    FOR_EACH_INDEX_VAR (index_var, body->index_vars) {
        double candidate_cost =
            estimate_row_cost(body, index_var, estimate_loop_length(body->loops, index_var));
        if (candidate_cost <= *cost) {
            *cost = candidate_cost;
            best_var = index_var;
        }
    }
    return best_var;
}

/// A polynomial approximation is bound by latency, unless several vectors are interleaved.
static int choose_unroll_factor(const struct loop_body *body, double cost) {
    double max_cost = MAX_UNROLLED_COST;
    FOR_EACH (expression, body->graph->expressions)
        if (body->is_live[(*expression)->id] && expression_is_inline_approximation(*expression))
            max_cost = MAX_INTERLEAVED_COST;
    return 4 * cost <= max_cost ? 4 : 2 * cost <= max_cost ? 2 : 1;
}

/// Estimates the stride along `index_var` of the access in `body` with the most index variables.
static double estimate_body_stride(const struct loop_body *body, int index_var) {
    dim dominant_offset = 0;
    for (int i = 0; body->has_stores && i < body->graph->stores.count; i++) {
        dim offset = body->graph->stores.items[i].address.offset;
        if (count_index_vars(dim_get_index_vars(offset)) >
            count_index_vars(dim_get_index_vars(dominant_offset)))
            dominant_offset = offset;
    }
    FOR_EACH (expression, body->graph->expressions) {
        dim offset = (*expression)->address.offset;
        if (!body->has_stores && body->is_live[(*expression)->id] && reads_memory(*expression) &&
            count_index_vars(dim_get_index_vars(offset)) >
                count_index_vars(dim_get_index_vars(dominant_offset)))
            dominant_offset = offset;
    }
    return estimate_stride(dominant_offset, index_var);
}

/// Appends the loops `index_vars` to `order` by descending stride, with the vectorised loop last.
static void append_loops(struct loop_order *order, const struct loop_body *body,
                         index_var_set index_vars) {
    double strides[INDEX_VAR_COUNT];
    int first = order->count;
    FOR_EACH_INDEX_VAR (index_var, index_vars) {
        strides[index_var] =
            index_var == order->vector_var ? -1 : estimate_body_stride(body, index_var);
        insert_axis_by_stride(order->index_vars + first, order->count++ - first, index_var,
                              strides);
    }
}

struct loop_order loop_nest_choose_reduction_order(const struct loop_nest *nest,
                                                   const struct expression *reduction,
                                                   bool vectorise) {
    struct loop_body body = make_reduction_body(nest, reduction);
    double unused = 0;
    struct loop_order order = {.vector_var =
                                   vectorise ? choose_vector_var(&body, &unused) : NO_INDEX_VAR};
    order.unroll_factor =
        choose_unroll_factor(&body, estimate_iteration_cost(&body, order.vector_var));
    while (order.vector_var != NO_INDEX_VAR && order.unroll_factor > 1 &&
           dim_get_upper_bound(reduction->reduction_loops->intervals[order.vector_var].max_length) <
               (int64_t)order.unroll_factor * nest->graph->lanes)
        order.unroll_factor /= 2;
    append_loops(&order, &body, body.index_vars);
    return order;
}

/// The store body, followed by one body for each live reduction.
typedef LIST(struct loop_body) body_list;

static body_list collect_bodies(const struct loop_nest *nest) {
    const struct expression_graph *graph = nest->graph;
    const bool *is_live = mark_live_from_stores(graph);
    body_list bodies = {0};
    PUSH(graph->e->arena, bodies, make_store_body(nest));
    FOR_EACH (expression, graph->expressions)
        if (is_live[(*expression)->id] && (*expression)->kind == EXPRESSION_REDUCE)
            PUSH(graph->e->arena, bodies, make_reduction_body(nest, *expression));
    return bodies;
}

/// Returns the cheapest order for vectors of `lanes` lanes.
static struct loop_order choose_order_for_lanes(const struct loop_nest *nest, int lanes) {
    int saved_lanes = nest->graph->lanes;
    nest->graph->lanes = lanes;
    body_list bodies = collect_bodies(nest);
    const struct loop_body *store_body = &bodies.items[0];

    // Option 1: each body vectorises one of its own loops.
    double best_cost = 0;
    struct loop_order order = {.vector_var = choose_vector_var(store_body, &best_cost),
                               .lanes = lanes};
    index_var_set candidates = nest->row_vars;
    if (bodies.count == 1 && !store_body->index_vars && candidates)
        best_cost = INFINITY;
    for (int i = 1; i < bodies.count; i++) {
        double cost = 0;
        choose_vector_var(&bodies.items[i], &cost);
        best_cost += cost + HORIZONTAL_STEP_COST * log2(lanes);
        FOR_EACH_INDEX_VAR (index_var, bodies.items[i].index_vars)
            candidates &= ~dim_get_index_vars(bodies.items[i].loops->intervals[index_var].end);
    }
    // Option 2: vectorise a row loop, so that each lane computes a different row.
    double max_iteration_cost = estimate_iteration_cost(store_body, order.vector_var);
    FOR_EACH_INDEX_VAR (index_var, candidates) {
        double cost = 0, candidate_iteration_cost = 0;
        FOR_EACH (body, bodies) {
            cost +=
                estimate_row_cost(body, index_var, estimate_loop_length(&nest->loops, index_var));
            candidate_iteration_cost =
                fmax(candidate_iteration_cost, estimate_iteration_cost(body, index_var));
        }
        if (cost <= best_cost) {
            best_cost = cost;
            max_iteration_cost = candidate_iteration_cost;
            order.vector_var = index_var;
        }
    }
    order.unroll_factor = choose_unroll_factor(store_body, max_iteration_cost);
    append_loops(&order, store_body, nest->row_vars);
    append_loops(&order, store_body, store_body->index_vars);
    order.cost = best_cost;
    nest->graph->lanes = saved_lanes;
    return order;
}

/// Returns whether every op in `graph` is available at every vector width.
static bool supports_short_vectors(const struct expression_graph *graph) {
    FOR_EACH (expression, graph->expressions)
        if ((*expression)->kind == EXPRESSION_ELEMENTWISE &&
            dtype_is_floating((*expression)->dtype) &&
            ((*expression)->node->op >= ELEMENTWISE_FLOOR ||
             (*expression)->node->op == ELEMENTWISE_MOD ||
             (*expression)->node->op == ELEMENTWISE_POW))
            return false;
    return true;
}

/// Shorter vectors are cheaper for short loops, and scalars for strided accesses.
struct loop_order loop_nest_choose_order(const struct loop_nest *nest) {
    const struct expression_graph *graph = nest->graph;
    int max_lanes = graph->e->target->vector_bytes / graph->max_element_size;
    struct loop_order best = choose_order_for_lanes(nest, max_lanes);
    if (!supports_short_vectors(graph) || loop_nest_find_transpose_var(nest, &best) != NO_INDEX_VAR)
        return best;
    for (int lanes = max_lanes / 2; lanes >= 1; lanes /= 2) {
        if (lanes > 1 && lanes < MIN_VECTOR_LANES)
            continue;
        struct loop_order order = choose_order_for_lanes(nest, lanes);
        if (order.cost > LANE_COST / 2.0 &&
            loop_nest_find_transpose_var(nest, &order) != NO_INDEX_VAR)
            return order;
        if (order.cost <= best.cost)
            best = order;
    }
    return best;
}

dim loop_nest_estimate_row_work(const struct loop_nest *nest) {
    body_list bodies = collect_bodies(nest);
    dim work = 0;
    FOR_EACH (body, bodies) {
        dim body_work = (int64_t)estimate_iteration_cost(body, NO_INDEX_VAR) + MEMORY_WORK;
        FOR_EACH_INDEX_VAR (index_var, body->index_vars)
            body_work = dim_mul(body_work, body->loops->intervals[index_var].max_length);
        work = dim_add(work, body_work);
    }
    return work;
}
