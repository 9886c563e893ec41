#include "hlir/append.h"

#include "base/error.h"
#include "hlir/rewrite.h"

bool node_extends_input(const struct node *node) {
    return node->kind == NODE_CONCAT && node->operands[0]->kind == NODE_INPUT &&
           !dim_is_constant(node->operands[0]->shape.dims[node->axis]) &&
           !shape_get_block(&node->shape);
}

/// Returns, by node id, whether each node is an append, or NULL if none is.
static bool *find_appends(const struct graph *graph) {
    // Builtin kernels and control flow read dense buffers, and an input has only one capacity.
    bool *is_excluded = NEW_ARRAY(get_scratch_arena(), bool, graph->nodes.count), *is_append = NULL;
    FOR_EACH (node, graph->nodes)
        for (int i = 0; node_is_opaque(*node) && i < (*node)->operand_count; i++)
            is_excluded[(*node)->operands[i]->id] = true;
    FOR_EACH (entry, graph->outputs) {
        const struct node *output = *entry;
        if (!node_extends_input(output) || is_excluded[output->id] ||
            is_excluded[output->operands[0]->id])
            continue;
        if (!is_append)
            is_append = NEW_ARRAY(get_scratch_arena(), bool, graph->nodes.count);
        is_append[output->id] = is_excluded[output->operands[0]->id] = true;
    }
    return is_append;
}

bool graph_has_appends(const struct graph *graph) {
    return find_appends(graph) != NULL;
}

static struct node *insert_copies(struct rewriter *rewriter, const struct node *old,
                                  struct node **operands) {
    const bool *is_append = rewriter->state;
    for (int i = 0; is_append && is_append[old->id] && i < old->operand_count; i++) {
        struct node *operand = operands[i];
        if (operand->binding_time == RUN_TIME)
            operands[i] = graph_add_node(rewriter->graph,
                                         &(struct node){NODE_ELEMENTWISE, operand->dtype,
                                                        operand->shape, ELEMENTWISE_COPY,
                                                        .copy_id = -rewriter->graph->nodes.count,
                                                        .operand_count = 1, .operands = &operand});
    }
    return NULL;
}

void mark_appends(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, insert_copies, find_appends(graph));
}

static void add_capacity(struct schedule *schedule, const struct node *node, int axis) {
    struct node_schedule *node_schedule = &schedule->node_schedules[node->id];
    if (node_schedule->capacity)
        return;
    node_schedule->capacity = dim_make_fresh_symbol(schedule->graph->dim_pool, "capacity");
    node_schedule->capacity_axis = axis;
}

void schedule_add_capacities(struct schedule *schedule) {
    FOR_EACH (entry, schedule->graph->outputs) {
        const struct node *output = *entry;
        if (!node_is_append(output))
            continue;
        add_capacity(schedule, output, output->axis);
        add_capacity(schedule, output->operands[0]->operands[0], output->axis);
    }
}
