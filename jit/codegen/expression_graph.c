#include "jit/codegen/expression_graph.h"

#include "base/integer.h"
#include "jit/codegen/arithmetic.h"
#include "jit/codegen/quantization.h"

#include <math.h>

// ---- Building

struct builder {
    struct expression_graph *graph;
    const struct fusion_group *group;
    struct table expressions; ///< Keyed by node id and offset.
};

static struct expression *intern_expression(struct builder *b, struct expression expression,
                                            dim key_offset) {
    struct emitter *e = b->graph->e;
    int64_t key[] = {expression.kind == EXPRESSION_GATHER_INDEX ? ~expression.node->id
                                                                : expression.node->id,
                     key_offset};
    void **entry = table_find_or_insert(&b->expressions, e->arena, key, sizeof key);
    if (!*entry) {
        expression.dtype = expression.node->dtype;
        expression.id = b->graph->expressions.count;
        expression.input_index = -1;
        *entry = arena_copy(e->arena, &expression, sizeof expression);
        PUSH(e->arena, b->graph->expressions, *entry);
    }
    return *entry;
}

static bool is_in_group(const struct builder *b, const struct node *node) {
    return b->graph->e->schedule->node_schedules[node->id].group == b->group;
}

static struct address get_address_at(struct emitter *e, struct node *node,
                                     const struct shape *index) {
    struct address address = emit_node_address(e, node);
    address.offset = dim_substitute_index(address.offset, index);
    return address;
}

/// Returns the expression for `node` at `index`. It has `load_kind` if it must be read from memory.
static struct expression *get_expression_at(struct builder *b, struct node *node,
                                            struct shape index, enum expression_kind load_kind) {
    node = schedule_resolve_source(b->graph->e->schedule, node, &index);
    if (is_in_group(b, node))
        return table_find(&b->expressions, (int64_t[]){node->id, 0}, 2 * sizeof(int64_t));
    if (node_is_splat(node, NULL) && !b->graph->e->schedule->node_schedules[node->id].is_stored)
        return intern_expression(
            b, (struct expression){EXPRESSION_CONSTANT, .node = node_get_source(node)}, 0);
    struct expression expression = {load_kind, .node = node};
    if (node->kind == NODE_INDEX) {
        expression.kind = EXPRESSION_INDEX;
        expression.address.offset = dim_substitute_index(node->index_expression, &index);
    } else {
        expression.address = get_address_at(b->graph->e, node, &index);
    }
    return intern_expression(b, expression, expression.address.offset);
}

static struct loop_set *make_reduction_loops(struct emitter *e, const struct node *reduce,
                                             const struct node_schedule *node_schedule) {
    struct loop_set *loops = NEW(e->arena, struct loop_set);
    for (int i = 0; i < node_schedule->reduction_vars.rank; i++) {
        const struct dim_node *variable = dim_get_node(node_schedule->reduction_vars.dims[i]);
        loops->index_vars |= variable->index_vars;
        loops->intervals[variable->immediate] = (struct interval){
            0,
            dim_substitute_index(reduce->access->reduction_extents.dims[i], &node_schedule->index),
            variable->a};
    }
    return loops;
}

static void add_operands(struct builder *b, struct expression *expression,
                         const struct node_schedule *node_schedule) {
    struct emitter *e = b->graph->e;
    const struct node *node = expression->node;
    expression->operands = NEW_ARRAY(e->arena, struct expression *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        struct shape index = node_get_operand_index(node, node_schedule, i);
        if (node->kind == NODE_GATHER && i == 0) {
            struct node *source = schedule_resolve_source(e->schedule, node->operands[0], &index);
            expression->address = get_address_at(e, source, &index);
        } else if (schedule_is_in_place(e->schedule, node, i)) {
            expression->operands[expression->operand_count++] = NULL;
        } else {
            expression->operands[expression->operand_count++] = get_expression_at(
                b, node->operands[i], index,
                node->kind == NODE_GATHER ? EXPRESSION_GATHER_INDEX : EXPRESSION_LOAD);
        }
    }
}

static void add_node(struct builder *b, struct node *node) {
    static const enum expression_kind kinds[NODE_KIND_COUNT] = {
        [NODE_ELEMENTWISE] = EXPRESSION_ELEMENTWISE, [NODE_VIEW] = EXPRESSION_ELEMENTWISE,
        [NODE_CONCAT] = EXPRESSION_CONCAT,           [NODE_REDUCE] = EXPRESSION_REDUCE,
        [NODE_GATHER] = EXPRESSION_GATHER,           [NODE_CONTRACT] = EXPRESSION_CONTRACTION,
        [NODE_ATTENTION] = EXPRESSION_CONTRACTION,
    };
    struct emitter *e = b->graph->e;
    const struct node_schedule *node_schedule = &e->schedule->node_schedules[node->id];
    struct expression expression = {kinds[node->kind], .node = node};
    if (!node_has_algorithm(node))
        add_operands(b, &expression, node_schedule);
    if (node->kind == NODE_CONCAT)
        expression.address.offset = node_schedule->index.dims[node->axis];
    if (node->kind == NODE_REDUCE)
        expression.reduction_loops = make_reduction_loops(e, node, node_schedule);
    struct expression *added = intern_expression(b, expression, 0);
    if (node_has_algorithm(node))
        b->graph->contraction = added;
    if (node_schedule->is_stored)
        expression_graph_add_store(b->graph, added, get_address_at(e, node, &node_schedule->index));
}

/// Returns whether `expression` only widens a per-row result to i64 for its store, as in argmax.
/// That need not halve the lane count.
static bool only_widens_result(const struct fusion_group *group,
                               const struct expression *expression) {
    if (!group->has_reduction || expression->index_vars & ~group->row_vars ||
        expression->dtype != KILN_I64 || expression->kind != EXPRESSION_ELEMENTWISE)
        return false;
    return expression->node->op == ELEMENTWISE_COPY ||
           (expression->node->op == ELEMENTWISE_CAST && expression->operands[0]->dtype == KILN_I32);
}

static int get_compute_size(const struct fusion_group *group, const struct expression *expression) {
    if (expression->kind == EXPRESSION_GATHER_INDEX || only_widens_result(group, expression))
        return 1;
    bool is_division =
        expression->kind == EXPRESSION_ELEMENTWISE &&
        (expression->node->op == ELEMENTWISE_DIV || expression->node->op == ELEMENTWISE_MOD);
    return dtype_get_size(is_division ? get_division_dtype(expression->dtype) : expression->dtype);
}

/// Returns whether `consumer` is as fast with any value of operand `i` as with a known one.
static bool accepts_argument(const struct expression *consumer, int i) {
    if (consumer->kind != EXPRESSION_ELEMENTWISE)
        return consumer->kind == EXPRESSION_CONCAT;
    const struct node *constant = consumer->operands[i]->node;
    bool is_floating = dtype_is_floating(constant->dtype);
    int exponent = 0;
    switch (consumer->node->op) {
    case ELEMENTWISE_MUL: return is_floating;
    case ELEMENTWISE_DIV: // GCC multiplies by the reciprocal of a power of two.
        return is_floating && (i == 0 || fabs(frexp(constant->value.floating, &exponent)) != 0.5);
    case ELEMENTWISE_QUANTIZE:
    case ELEMENTWISE_REQUANTIZE:
    case ELEMENTWISE_DEQUANTIZE: return i != 1 || constant->value.floating != 1;
    case ELEMENTWISE_CAST:
    case ELEMENTWISE_CHECK_INDEX:
    case ELEMENTWISE_MOD:
    case ELEMENTWISE_POW:
    case ELEMENTWISE_SHIFT_LEFT:
    case ELEMENTWISE_SHIFT_RIGHT: return false;
    default: return true;
    }
}

/// Makes constants arguments where that costs nothing, so that groups that differ only in them
/// share their code. A zero needs no register.
static void choose_literal_arguments(struct expression_graph *graph) {
    FOR_EACH (entry, graph->expressions) {
        struct expression *expression = *entry;
        scalar value = expression->node->value;
        expression->is_argument = expression->kind == EXPRESSION_CONSTANT && value.integer != 0 &&
                                  dtype_is_in(expression->dtype, NUMERIC_TYPES) &&
                                  !(dtype_is_floating(expression->dtype) && isnan(value.floating));
        for (int i = 0; i < expression->operand_count; i++)
            if (expression->operands[i] && expression->operands[i]->is_argument)
                expression->operands[i]->is_argument = accepts_argument(expression, i);
    }
}

struct expression_graph *expression_graph_create(struct emitter *e,
                                                 const struct fusion_group *group) {
    struct expression_graph *graph = NEW(e->arena, struct expression_graph);
    graph->e = e;
    struct builder b = {graph, group};
    for (int i = group->nodes.count - 1; i >= 0; i--)
        add_node(&b, group->nodes.items[i]);
    graph->root = get_expression_at(
        &b, group->root, shape_make_identity_index(e->dims, &group->root->shape), EXPRESSION_LOAD);
    expression_graph_update_index_vars(graph);
    choose_literal_arguments(graph);
    FOR_EACH (expression, graph->expressions)
        graph->max_element_size =
            (int)max_i64(graph->max_element_size, get_compute_size(group, *expression));
    graph->lanes = e->target->vector_bytes / graph->max_element_size;
    return graph;
}

void expression_graph_add_store(struct expression_graph *graph, struct expression *expression,
                                struct address address) {
    PUSH(graph->e->arena, graph->stores, (struct store){expression, address});
}

// ---- Queries

/// Returns false for a concat input that is already written in place, or is not the selected one.
static bool uses_operand(const struct expression *expression, int i) {
    return expression->operands[i] && (expression->input_index < 0 || expression->input_index == i);
}

static index_var_set compute_index_vars(const struct expression *expression) {
    if (expression->kind == EXPRESSION_CONTRACTION)
        return INDEX_VAR_BIT(expression->node->shape.rank) - 1;
    if (expression->kind == EXPRESSION_CONCAT && expression->input_index >= 0 &&
        expression->operands[expression->input_index])
        return expression->operands[expression->input_index]->index_vars;
    index_var_set index_vars =
        dim_get_index_vars(expression->address.offset) & ~INDEX_VAR_BIT(GATHER_VAR);
    for (int i = 0; i < expression->operand_count; i++)
        if (uses_operand(expression, i))
            index_vars |= expression->operands[i]->index_vars;
    if (expression->kind == EXPRESSION_REDUCE) {
        index_vars &= ~expression->reduction_loops->index_vars;
        FOR_EACH_INDEX_VAR (index_var, expression->reduction_loops->index_vars)
            index_vars |= dim_get_index_vars(expression->reduction_loops->intervals[index_var].end);
    }
    return index_vars;
}

void expression_graph_update_index_vars(struct expression_graph *graph) {
    FOR_EACH (expression, graph->expressions)
        (*expression)->index_vars = compute_index_vars(*expression);
}

bool *mark_live_expressions(const struct expression_graph *graph, struct expression *const *roots,
                            int root_count) {
    bool *is_live = NEW_ARRAY(graph->e->arena, bool, graph->expressions.count);
    for (int i = 0; i < root_count; i++)
        is_live[roots[i]->id] = true;
    for (int id = graph->expressions.count - 1; id >= 0; id--) {
        const struct expression *expression = graph->expressions.items[id];
        bool is_leaf = expression->is_emitted || expression->kind == EXPRESSION_LOAD;
        for (int i = 0; is_live[id] && !is_leaf && i < expression->operand_count; i++)
            if (uses_operand(expression, i))
                is_live[expression->operands[i]->id] = true;
    }
    return is_live;
}

struct expression **get_stored_expressions(const struct expression_graph *graph) {
    struct expression **expressions =
        NEW_ARRAY(graph->e->arena, struct expression *, graph->stores.count);
    for (int i = 0; i < graph->stores.count; i++)
        expressions[i] = graph->stores.items[i].expression;
    return expressions;
}

bool *mark_live_from_stores(const struct expression_graph *graph) {
    return mark_live_expressions(graph, get_stored_expressions(graph), graph->stores.count);
}

struct expression *find_unresolved_concat(const struct expression_graph *graph) {
    const bool *is_live = mark_live_from_stores(graph);
    for (int id = graph->expressions.count - 1; id >= 0; id--) {
        struct expression *expression = graph->expressions.items[id];
        if (is_live[id] && expression->kind == EXPRESSION_CONCAT && expression->input_index < 0)
            return expression;
    }
    return NULL;
}

int expression_estimate_cost(const struct expression *expression) {
    switch (expression->kind) {
    case EXPRESSION_ELEMENTWISE: return elementwise_ops[expression->node->op].cost;
    case EXPRESSION_CONSTANT:
    case EXPRESSION_CONCAT:
    case EXPRESSION_CONTRACTION: return 0;
    case EXPRESSION_GATHER: return 4;
    default: return 1;
    }
}

bool expression_is_inline_approximation(const struct expression *expression) {
    enum elementwise_op op = expression->node->op;
    return expression->kind == EXPRESSION_ELEMENTWISE && expression->dtype == KILN_F32 &&
           op >= ELEMENTWISE_EXP && op <= ELEMENTWISE_TANH;
}

// ---- Emitting

void invalidate_expressions(struct expression_graph *graph, index_var_set index_vars) {
    FOR_EACH (expression, graph->expressions)
        if ((*expression)->index_vars & index_vars)
            (*expression)->is_emitted = false;
}

ir_value expression_get_value(const struct expression *expression,
                              const struct loop_position *position, int vector_index) {
    INVARIANT(expression->is_emitted);
    return expression
        ->values[varies_across_lanes(position, expression->index_vars) ? vector_index : 0];
}

/// Whether a cast of `operand` widens a value that was just narrowed to f16 or bf16.
static bool is_narrowed(const struct expression *operand) {
    return dtype_is_in(operand->dtype, HALF_TYPES) && operand->kind == EXPRESSION_ELEMENTWISE &&
           operand->node->op == ELEMENTWISE_CAST && operand->operands[0]->is_emitted;
}

/// Whether `operand` was just quantised from values that are still available.
static bool is_quantized(const struct expression *operand) {
    bool is_available =
        operand->kind == EXPRESSION_ELEMENTWISE &&
        (operand->node->op == ELEMENTWISE_QUANTIZE || operand->node->op == ELEMENTWISE_REQUANTIZE);
    for (int i = 0; is_available && i < operand->operand_count; i++)
        is_available = operand->operands[i]->is_emitted;
    return is_available;
}

static void get_operand_values(const struct expression *expression,
                               const struct loop_position *position, int vector_index,
                               ir_value *values) {
    for (int i = 0; i < expression->operand_count; i++)
        values[i] = expression_get_value(expression->operands[i], position, vector_index);
}

static ir_value emit_elementwise_expression(const struct expression *expression,
                                            const struct loop_position *position,
                                            int vector_index) {
    struct emitter *e = position->e;
    ir_value operands[3] = {0};
    get_operand_values(expression, position, vector_index, operands);
    if (expression->node->op == ELEMENTWISE_DEQUANTIZE && is_quantized(expression->operands[0])) {
        ir_value inner_operands[3] = {0};
        get_operand_values(expression->operands[0], position, vector_index, inner_operands);
        return emit_quantization_round_trip(e, expression->operands[0]->node->op, inner_operands,
                                            operands[1], operands[2]);
    }
    kiln_dtype from = expression->operands[0]->dtype;
    if (expression->node->op == ELEMENTWISE_CAST && is_narrowed(expression->operands[0]))
        return emit_half_round_trip(
            e->ir,
            expression_get_value(expression->operands[0]->operands[0], position, vector_index),
            from);
    if (expression->node->op == ELEMENTWISE_CAST)
        return emit_cast(e, operands[0], from, expression->dtype);
    if (expression->node->op != ELEMENTWISE_CHECK_INDEX)
        return emit_elementwise(e, expression->node->op, from, operands);
    bool varies = varies_across_lanes(position, expression->index_vars);
    emit_index_check(
        e, operands[0], operands[1],
        varies ? emit_active_lane_mask(position, vector_index, ir_get_type(e->ir, operands[0])) : 0,
        expression->node);
    return operands[0];
}

/// Emits the gather index for `lane`. Inactive lanes get an index that is in range.
static ir_value emit_gather_index(const struct expression *expression,
                                  const struct loop_position *position, int vector_index,
                                  int lane) {
    struct ir *ir = position->e->ir;
    bool varies = varies_across_lanes(position, expression->index_vars);
    if (expression->kind == EXPRESSION_GATHER_INDEX && varies)
        return emit_lane_load(position, vector_index, lane, expression->dtype, expression->address);
    ir_value gather_indices = expression_get_value(expression, position, vector_index);
    ir_value active_mask =
        varies ? emit_active_lane_mask(position, vector_index, ir_get_type(ir, gather_indices)) : 0;
    return ir_emit_extract(ir,
                           active_mask
                               ? ir_emit_select(ir, active_mask, gather_indices,
                                                ir_emit_constant_like(ir, gather_indices, 0))
                               : gather_indices,
                           lane);
}

static struct address emit_gather_address(const struct expression *expression,
                                          const struct loop_position *position, int vector_index,
                                          int lane) {
    ir_value gather_index =
        emit_gather_index(expression->operands[0], position, vector_index, lane);
    dim values[INDEX_VAR_COUNT] = {0};
    values[GATHER_VAR] =
        dim_make_local(position->e->dims, ir_emit_convert(position->e->ir, gather_index, KILN_I64));
    return (struct address){
        expression->address.buffer,
        dim_substitute(expression->address.offset, INDEX_VAR_BIT(GATHER_VAR), values)};
}

static ir_value emit_gather(const struct expression *expression,
                            const struct loop_position *position, int vector_index) {
    if (!varies_across_lanes(position, expression->operands[0]->index_vars))
        return emit_vector_load(position, vector_index, expression->dtype,
                                emit_gather_address(expression, position, vector_index, 0));
    ir_value lanes[IR_MAX_LANES];
    for (int lane = 0; lane < position->lanes; lane++)
        lanes[lane] = emit_lane_load(position, vector_index, lane, expression->dtype,
                                     emit_gather_address(expression, position, vector_index, lane));
    return ir_emit_vector(position->e->ir, lanes, position->lanes);
}

static ir_value emit_expression_vector(const struct expression *expression,
                                       const struct loop_position *position, int vector_index) {
    struct emitter *e = position->e;
    switch (expression->kind) {
    case EXPRESSION_CONSTANT:
        if (expression->is_argument)
            return emit_literal(e, expression->node, position->lanes);
        return emit_constant(e, expression->dtype, position->lanes, expression->node->value);
    case EXPRESSION_INDEX:
        return emit_vector_index(position, vector_index, expression->dtype,
                                 expression->address.offset);
    case EXPRESSION_LOAD:
        return emit_from_memory(
            e, expression->dtype,
            emit_vector_load(position, vector_index, expression->dtype, expression->address));
    case EXPRESSION_GATHER_INDEX:
        return varies_across_lanes(position, expression->index_vars)
                   ? 0
                   : emit_lane_load(position, 0, 0, expression->dtype, expression->address);
    case EXPRESSION_GATHER:
        return emit_from_memory(e, expression->dtype,
                                emit_gather(expression, position, vector_index));
    case EXPRESSION_CONCAT:
        return expression_get_value(expression->operands[expression->input_index], position,
                                    vector_index);
    default:
        INVARIANT(expression->kind == EXPRESSION_ELEMENTWISE);
        return emit_elementwise_expression(expression, position, vector_index);
    }
}

void emit_expression(struct expression *expression, const struct loop_position *position) {
    int unroll_factor =
        varies_across_lanes(position, expression->index_vars) ? position->unroll_factor : 1;
    ir_value starts[MAX_UNROLL_FACTOR];
    for (int vector_index = 0; vector_index < unroll_factor; vector_index++) {
        starts[vector_index] = position->e->ir->code.count;
        expression->values[vector_index] =
            emit_expression_vector(expression, position, vector_index);
    }
    if (unroll_factor > 1 && expression_is_inline_approximation(expression))
        ir_interleave(position->e->ir, starts, expression->values, unroll_factor);
    expression->is_emitted = true;
}

void emit_expression_store(const struct store *store, const struct loop_position *position) {
    int unroll_factor = varies_across_lanes(position, dim_get_index_vars(store->address.offset))
                            ? position->unroll_factor
                            : 1;
    for (int vector_index = 0; vector_index < unroll_factor; vector_index++) {
        ir_value value = expression_get_value(store->expression, position, vector_index);
        emit_vector_store(position, vector_index,
                          emit_to_memory(position->e, store->expression->dtype, value),
                          store->address);
    }
}
