#include "hlir/evaluate.h"

#include "base/blob.h"
#include "base/error.h"
#include "hlir/evaluate_node.h"
#include "hlir/liveness.h"

void node_evaluate(const struct graph *graph, const struct node *node, void *destination) {
    struct bindings empty_bindings = {0};
    evaluator_compute(&(struct evaluator){.graph = graph, .bindings = &empty_bindings}, node,
                      destination);
}

// ---- Graphs

static void release_values(void *state) {
    const struct evaluator *e = state;
    for (int id = 0; id < e->value_count; id++)
        kiln_free(e->values[id].owned_data);
}

/// Releases one use of `node`. A view keeps its source alive until its own last use.
static void release_use(const struct evaluator *e, const struct node *node) {
    for (; node; node = node->kind == NODE_VIEW ? node->operands[0] : NULL) {
        struct node_value *value = &e->values[node->id];
        if (--value->remaining_uses > 0)
            return;
        kiln_free(value->owned_data);
        value->owned_data = NULL;
    }
}

/// Computes `node` into its destination, or else into a new contiguous buffer.
static void materialize_node(const struct evaluator *e, const struct node *node) {
    struct node_value *value = &e->values[node->id];
    if (!value->destination)
        value->owned_data = heap_allocate(dim_evaluate(e->bindings, node_count_bytes(node)));
    void *data = value->destination ? value->destination : value->owned_data;
    value->data = data;
    evaluator_compute(e, node, data);
}

static void visit_node(const struct evaluator *e, const struct evaluation *evaluation,
                       const struct node *node) {
    struct node_value *value = &e->values[node->id];
    if (node->kind == NODE_INPUT) {
        value->data = evaluation->inputs[node->input_index];
    } else if (node_is_effect(node)) {
        fail(KILN_UNSUPPORTED,
             "node n%d is a control flow or check node, which the evaluator does not support",
             node->id);
    } else if (node->blob) {
        value->data = blob_get_resident_data(node->blob);
        if (!value->data) {
            value->data = value->owned_data = heap_allocate(node_count_bytes(node));
            blob_read(blob_get_range(node->blob), value->owned_data);
        }
    } else if (node->kind == NODE_PARAMETER || node->kind == NODE_CONSTANT) {
        value->data = node->data;
    } else if (node->kind == NODE_VIEW) {
        const struct node *source = node->operands[0];
        if (source->kind == NODE_VIEW && !e->values[source->id].data)
            materialize_node(e, source);
    } else {
        materialize_node(e, node);
        for (int i = 0; i < node->operand_count; i++)
            release_use(e, node->operands[i]);
    }
}

/// Visits `target` and those of its transitive operands that have not been visited, depth-first, so
/// that few values are live at once. `stack` has room for every node.
static void visit_with_operands(const struct evaluator *e, const struct evaluation *evaluation,
                                const struct node *target, const struct node **stack) {
    int depth = 0;
    stack[depth++] = target;
    while (depth > 0) {
        const struct node *node = stack[depth - 1];
        struct node_value *value = &e->values[node->id];
        if (value->visited_operand_count < node->operand_count) {
            stack[depth++] = node->operands[value->visited_operand_count++];
            continue;
        }
        if (!value->is_visited)
            visit_node(e, evaluation, node);
        value->is_visited = true;
        depth--;
    }
}

void graph_evaluate(const struct graph *graph, const struct evaluation *evaluation,
                    struct node *const *targets, void *const *destinations, int count) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    const int *use_counts = graph_count_uses(graph, targets, count, arena);
    struct bindings empty_bindings = {0};
    struct evaluator *e = arena_defer(arena, release_values, sizeof *e);
    e->values = NEW_ARRAY(arena, struct node_value, graph->nodes.count);
    e->value_count = graph->nodes.count;
    e->graph = graph;
    e->bindings = evaluation->bindings ? evaluation->bindings : &empty_bindings;
    e->executor = evaluation->executor;

    const struct node **stack = NEW_ARRAY(arena, const struct node *, e->value_count);
    for (int id = 0; id < e->value_count; id++)
        e->values[id].remaining_uses = use_counts[id];
    for (int i = 0; i < count; i++) {
        struct node_value *value = &e->values[targets[i]->id];
        value->destination = destinations[i];
        visit_with_operands(e, evaluation, targets[i], stack);
        if (value->data != destinations[i])
            evaluator_copy(e, targets[i], destinations[i]);
        release_use(e, targets[i]);
    }
    arena_clear(arena);
}
