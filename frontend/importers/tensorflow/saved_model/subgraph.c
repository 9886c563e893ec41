#include "frontend/importers/tensorflow/saved_model/subgraph.h"

#include "frontend/importers/tensorflow/body.h"

#include <string.h>

struct subgraph subgraph_create(const Tf__Graph *graph) {
    struct subgraph subgraph = {0};
    for (size_t i = 0; i < graph->n_nodes; i++) {
        void **entry = table_find_or_insert_name(&subgraph.graph_nodes, get_scratch_arena(),
                                                 graph->nodes[i]->name);
        REQUIRE(!*entry, "two nodes are named %s", quote_name(graph->nodes[i]->name));
        *entry = graph->nodes[i];
    }
    return subgraph;
}

const Tf__Node *subgraph_find_node(const struct subgraph *subgraph, const char *tensor) {
    tensor += *tensor == '^';
    return table_find_name(&subgraph->graph_nodes,
                           scratch_format("%.*s", (int)strcspn(tensor, ":"), tensor));
}

static const Tf__Node *get_node(const struct subgraph *subgraph, const char *tensor) {
    const Tf__Node *node = subgraph_find_node(subgraph, tensor);
    REQUIRE(node, "the model refers to %s, which is not in its graph", quote_name(tensor));
    return node;
}

/// Adds a copy of `node`, whose inputs can then be redirected, unless it has been added.
static void add_node(struct subgraph *subgraph, const Tf__Node *node) {
    struct arena *arena = get_scratch_arena();
    void **entry = table_find_or_insert_name(&subgraph->included, arena, node->name);
    if (*entry)
        return;
    Tf__Node *copy = *entry = arena_copy(arena, node, sizeof *node);
    copy->inputs = NEW_ARRAY(arena, char *, node->n_inputs);
    for (size_t i = 0; i < node->n_inputs; i++)
        copy->inputs[i] = node->inputs[i];
    PUSH(arena, subgraph->nodes, copy);
}

// ---- Inputs

static const char *add_result_index(const char *tensor) {
    return strchr(tensor, ':') ? tensor : scratch_format("%s:0", tensor);
}

static Tf__Attribute *create_attribute(const char *name, Tf__Value value) {
    Tf__Attribute attribute = {.name = (char *)name,
                               .value = arena_copy(get_scratch_arena(), &value, sizeof value)};
    return arena_copy(get_scratch_arena(), &attribute, sizeof attribute);
}

/// Its name has a space, which the name of a valid node cannot.
static const Tf__Node *create_placeholder(const struct subgraph *subgraph,
                                          const Tf__DensePort *port) {
    struct arena *arena = get_scratch_arena();
    Tf__Attribute *attributes[] = {create_attribute("dtype", (Tf__Value){.type = port->type}),
                                   create_attribute("shape", (Tf__Value){.shape = port->shape})};
    Tf__Node node = {.name = scratch_format("input %zu", subgraph->feeds.count),
                     .type = "Placeholder",
                     .n_attributes = COUNT_OF(attributes),
                     .attributes = arena_copy(arena, attributes, sizeof attributes)};
    REQUIRE(!subgraph_find_node(subgraph, node.name), "the node name %s is not valid",
            quote_name(node.name));
    return arena_copy(arena, &node, sizeof node);
}

void subgraph_add_feed(struct subgraph *subgraph, const Tf__DensePort *port) {
    const Tf__Node *node = get_node(subgraph, port->tensor);
    void **entry = table_find_or_insert_name(&subgraph->feeds, get_scratch_arena(),
                                             add_result_index(port->tensor));
    REQUIRE(!*entry && !table_find_name(&subgraph->included, node->name),
            "two inputs of the signature are the tensor %s", quote_name(port->tensor));
    if (find_choice_index(PLACEHOLDER_TYPES, node->type) < 0)
        node = create_placeholder(subgraph, port);
    *entry = (void *)node;
    add_node(subgraph, node);
}

// ---- Dependencies

/// Adds the node that produces `tensor`, and returns the tensor's name in the subgraph.
static const char *add_producer(struct subgraph *subgraph, const char *tensor) {
    const Tf__Node *feed = table_find_name(&subgraph->feeds, add_result_index(tensor));
    if (feed)
        return feed->name;
    add_node(subgraph, get_node(subgraph, tensor));
    return tensor;
}

const char *subgraph_include(struct subgraph *subgraph, const char *tensor) {
    int first_index = subgraph->nodes.count;
    const char *name = add_producer(subgraph, tensor);
    for (int i = first_index; i < subgraph->nodes.count; i++) {
        Tf__Node *node = subgraph->nodes.items[i];
        for (size_t input = 0; input < node->n_inputs; input++)
            node->inputs[input] = (char *)add_producer(subgraph, node->inputs[input]);
    }
    return name;
}
