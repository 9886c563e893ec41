#include "plan/weights.h"

#include "base/blob.h"
#include "base/cancellation.h"
#include "base/integer.h"
#include "hlir/liveness.h"

#include <string.h>

struct parameter {
    const struct node *node; ///< Its data is a copy that the instance owns.
    bool is_modified;
};

struct weight_list {
    node_list nodes;
    LIST(void *) destinations;
};

static void add_weight(struct weight_list *list, const struct weights *weights, int buffer) {
    PUSH(get_scratch_arena(), list->nodes, weights->plan->buffers.items[buffer].node);
    PUSH(get_scratch_arena(), list->destinations, weights->data[buffer]);
}

/// Returns the weights whose node ids are set in `is_selected`.
static struct weight_list select_weights(const struct weights *weights, const bool *is_selected) {
    struct weight_list selection = {0};
    FOR_EACH (buffer, weights->plan->buffers)
        if (buffer->kind == BUFFER_WEIGHT && is_selected[buffer->node->id])
            add_weight(&selection, weights, (int)(buffer - weights->plan->buffers.items));
    return selection;
}

static void evaluate_weights(const struct weights *weights, struct weight_list selection,
                             struct row_executor executor) {
    graph_evaluate(weights->plan->graph, &(struct evaluation){.executor = executor},
                   selection.nodes.items, selection.destinations.items, selection.nodes.count);
}

/// Returns, by node id, whether the node depends on a parameter, or with `modified_only` on a
/// modified parameter.
static const bool *find_dependents(const struct weights *weights, bool modified_only) {
    bool *is_dependent = NEW_ARRAY(get_scratch_arena(), bool, weights->plan->graph->nodes.count);
    for (int id = 0; id < weights->plan->graph->nodes.count; id++) {
        const struct node *node = weights->plan->graph->nodes.items[id];
        is_dependent[id] =
            node->kind == NODE_PARAMETER &&
            (!modified_only || weights->parameters[node->parameter_index].is_modified);
        for (int i = 0; i < node->operand_count; i++)
            is_dependent[id] |= is_dependent[node->operands[i]->id];
    }
    return is_dependent;
}

/// Makes `arena` hold the parameters, and the constants that are combined with them.
static void copy_parameters(struct weights *weights, const char *const *names,
                            struct arena *arena) {
    node_list dependent_weights = select_weights(weights, find_dependents(weights, false)).nodes;
    const int *use_counts = graph_count_uses(weights->plan->graph, dependent_weights.items,
                                             dependent_weights.count, get_scratch_arena());
    for (int id = 0; id < weights->plan->graph->nodes.count; id++) {
        struct node *node = weights->plan->graph->nodes.items[id];
        if (node->data && (use_counts[id] || node->kind == NODE_PARAMETER))
            node->data = arena_copy(arena, node->data, node_count_bytes(node));
        else if (node->blob && use_counts[id])
            blob_load(blob_retain(arena, node->blob));
    }
    weights->parameters =
        NEW_ARRAY(arena, struct parameter, weights->plan->graph->parameters.count);
    for (int i = 0; i < weights->plan->graph->parameters.count; i++) {
        weights->parameters[i].node = weights->plan->graph->parameters.items[i];
        *table_find_or_insert_name(&weights->parameters_by_name, arena, names[i]) =
            &weights->parameters[i];
    }
}

/// Returns, by buffer index, the blob that already has the contents of a weight buffer, or NULL.
static struct blob **find_sources(const struct plan *plan, struct blob *const *packed) {
    struct blob **sources = NEW_ARRAY(get_scratch_arena(), struct blob *, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i].kind == BUFFER_WEIGHT)
            sources[i] = packed && packed[i] ? packed[i] : plan->buffers.items[i].node->blob;
    return sources;
}

/// Whether kernels can read `source`, which may be NULL, in place.
static bool is_shareable(struct blob *source) {
    const void *data = source ? blob_get_resident_data(source) : NULL;
    return data && (uintptr_t)data % DATA_ALIGNMENT == 0 &&
           blob_get_range(source).size % DATA_ALIGNMENT == 0;
}

/// Gives each weight buffer its address, and returns by buffer index whether it must be filled.
/// Buffers are in execution order, so a prefetch past one kernel's weights fetches the next one's.
static const bool *allocate_buffers(struct weights *weights, struct blob *const *sources,
                                    struct arena *arena) {
    const struct plan *plan = weights->plan;
    bool *is_allocated = NEW_ARRAY(get_scratch_arena(), bool, plan->buffers.count);
    weights->data = NEW_ARRAY(arena, void *, plan->buffers.count);
    size_t allocated_size = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        if (plan->buffers.items[i].kind != BUFFER_WEIGHT)
            continue;
        dim size = round_up(plan->buffers.items[i].bytes, DATA_ALIGNMENT);
        weights->size = dim_add((dim)weights->size, size);
        is_allocated[i] = !is_shareable(sources[i]);
        if (is_allocated[i])
            allocated_size += size;
        else
            weights->data[i] = (void *)blob_get_resident_data(blob_retain(arena, sources[i]));
    }
    char *next = arena_allocate_data(arena, allocated_size);
    for (int i = 0; i < plan->buffers.count; i++) {
        if (is_allocated[i]) {
            weights->data[i] = next;
            next += round_up(plan->buffers.items[i].bytes, DATA_ALIGNMENT);
        }
    }
    return is_allocated;
}

/// The largest buffers are computed first, while the other buffers' pages are not yet resident, so
/// that their intermediate values do not raise the peak. Reads need no intermediate and come last.
static void fill_buffers(const struct weights *weights, struct blob *const *sources,
                         const bool *is_allocated, struct row_executor executor) {
    enum { LARGE_FRACTION = 16 };
    const struct plan *plan = weights->plan;
    struct weight_list large = {0}, small = {0};
    for (int i = 0; i < plan->buffers.count; i++) {
        bool is_large = (size_t)plan->buffers.items[i].bytes > weights->size / LARGE_FRACTION;
        if (is_allocated[i] && !sources[i])
            add_weight(is_large ? &large : &small, weights, i);
    }
    evaluate_weights(weights, large, executor);
    evaluate_weights(weights, small, executor);
    for (int i = 0; i < plan->buffers.count; i++) {
        fail_if_interrupted();
        if (is_allocated[i] && sources[i])
            blob_read(blob_get_range(sources[i]), weights->data[i]);
    }
}

struct weights *weights_create(const struct plan *plan, const char *const *parameter_names,
                               struct blob *const *packed, struct row_executor executor,
                               struct arena *arena) {
    struct weights *weights = NEW(arena, struct weights);
    weights->plan = plan;
    struct blob **sources = find_sources(plan, packed);
    fill_buffers(weights, sources, allocate_buffers(weights, sources, arena), executor);
    copy_parameters(weights, parameter_names, arena);
    return weights;
}

void weights_update(struct weights *weights, struct row_executor executor) {
    evaluate_weights(weights, select_weights(weights, find_dependents(weights, true)), executor);
    for (int i = 0; i < weights->plan->graph->parameters.count; i++)
        weights->parameters[i].is_modified = false;
}

void weights_set_parameter(struct weights *weights, const char *name, const kiln_tensor *value) {
    struct parameter *parameter = name ? table_find_name(&weights->parameters_by_name, name) : NULL;
    REQUIRE(parameter, "there is no parameter %s", quote_name(name ? name : ""));
    size_t bytes = tensor_validate(value);
    const struct node *node = parameter->node;
    struct shape shape = shape_from_dims(value->shape.at, value->shape.count);
    REQUIRE(value->dtype == node->dtype && shape_equal(&shape, &node->shape),
            "the parameter %s is %s, but its new value is %s", quote_name(name),
            tensor_type_format(node->dtype, &node->shape),
            tensor_type_format(value->dtype, &shape));
    REQUIRE(value->data || bytes == 0, "the new value of the parameter %s has no data",
            quote_name(name));
    if (bytes)
        memcpy((void *)node->data, value->data, bytes);
    parameter->is_modified = true;
}
