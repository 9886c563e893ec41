// Inferring a graph's inputs and outputs, which a GraphDef does not list. They are its
// placeholders, and the nodes that have no consumer.
#include "frontend/importers/tensorflow/body.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

/// A node's priority as an output. Only the nodes with the highest priority in the graph are
/// outputs.
enum output_priority { NEVER_OUTPUT, FREEZING_ARTIFACT, CONTROL_CONSUMERS_ONLY, NO_CONSUMERS };

static bool is_outside_regions(const struct tf_node *node) {
    return !(node->role == ROLE_EXIT ? node->boundary_region->parent : node->location).region;
}

/// Each side of a branch has copies of its Switches' results, whether it uses them or not.
static bool is_copy_of_switch(const struct tf_node *node) {
    return node->role == ROLE_OP && tf_node_is_identity(node) && node->inputs.count &&
           tf_node_has_type(node->inputs.items[0].source, "Switch|_SwitchN");
}

static enum output_priority get_output_priority(const struct tf_node *node) {
    bool is_exit = node->role == ROLE_EXIT;
    if (node->has_data_consumer || !is_outside_regions(node) || is_copy_of_switch(node) ||
        tf_node_has_type(node, "NoOp|Assert|Placeholder|PlaceholderV2|Enter|Switch|_SwitchN|"
                               "TensorArrayV3|TensorArrayCloseV3|"
                               "TensorListReserve|EmptyTensorList"))
        return NEVER_OUTPUT;
    if (tf_node_has_type(node, "Const") || (is_exit && node->boundary_region->has_used_result))
        return FREEZING_ARTIFACT;
    return node->has_control_consumer ? CONTROL_CONSUMERS_ONLY : NO_CONSUMERS;
}

/// Freezing a loop leaves unused placeholders, which are not inputs.
static bool is_input(const struct tf_node *node) {
    static const char unused_prefix[] = "unused_control_flow_input";
    if (!tf_node_has_type(node, PLACEHOLDER_TYPES) || node->role == ROLE_DEAD)
        return false;
    return node->has_data_consumer ||
           ((node->results.items[0]->is_tensor ||
             node->results.items[0]->missing_rank == RANK_UNKNOWN_OR_ZERO) &&
            strncmp(node->def->name, unused_prefix, strlen(unused_prefix)) != 0);
}

static void add_outputs(const struct tf_node *node, struct model_graph *graph) {
    const char *name = node->def->name;
    for (int i = 0; i < node->results.count; i++)
        PUSH(get_scratch_arena(), graph->outputs,
             (struct model_port){i ? scratch_format("%s:%d", name, i) : name,
                                 node->results.items[i]});
}

/// Returns the result that the caller names as "node" or "node:1". Its source is NULL if there is
/// no such node outside branches and loops.
static struct edge find_chosen_output(const struct body *body, const char *name) {
    const struct tf_node *node = table_find_name(
        &body->nodes_by_name, scratch_format("%.*s", (int)strcspn(name, ":"), name));
    return node && is_outside_regions(node) ? body_find_edge(body, name) : (struct edge){0};
}

/// Returns the attribute that has the type of the node's only result, renamed to dtype.
static Tf__Attribute get_result_type(const struct tf_node *node) {
    static const char *const names[] = {"dtype", "DstT", "out_type", "output_type", "Tparams", "T"};
    const Tf__Value *type = NULL;
    for (int i = 0; i < COUNT_OF(names) && !(type && type->has_type); i++)
        type = tf_node_get_attribute(node->def, names[i]);
    REQUIRE(type->has_type && node->result_count == 1 && node->role == ROLE_OP,
            "the %s node %s cannot become an input: choose a node that has one result and declares "
            "its type, such as an Identity",
            quote_name(node->def->type), quote_name(node->def->name));
    return (Tf__Attribute){.name = "dtype", .value = (Tf__Value *)type};
}

void body_cut_at_inputs(struct body *body, const kiln_load_options *options) {
    struct arena *arena = get_scratch_arena();
    for (int i = 0; i < options->input_shape_count; i++) {
        const char *name = options->input_shapes[i].name;
        struct tf_node *node = name ? table_find_name(&body->nodes_by_name, name) : NULL;
        if (!node || tf_node_has_type(node, "Placeholder|PlaceholderV2"))
            continue;
        Tf__Attribute type = get_result_type(node), *copy = arena_copy(arena, &type, sizeof type);
        Tf__Node def = {.name = node->def->name,
                        .type = "Placeholder",
                        .n_attributes = 1,
                        .attributes = arena_copy(arena, &copy, sizeof(Tf__Attribute *))};
        node->def = arena_copy(arena, &def, sizeof def);
        node->inputs.count = 0;
        body->is_cut = true;
    }
}

void body_mark_outputs(const struct body *body, const kiln_load_options *options) {
    struct tf_node *end = body->nodes + body->count;
    for (const struct tf_node *node = body->nodes; node < end; node++)
        if (node->role == ROLE_EXIT)
            node->boundary_region->has_used_result |= node->has_data_consumer;
    enum output_priority highest = FREEZING_ARTIFACT;
    for (const struct tf_node *node = body->nodes; node < end; node++)
        if (node->result_count && get_output_priority(node) > highest)
            highest = get_output_priority(node);
    for (struct tf_node *node = body->nodes; node < end; node++) {
        node->is_output = get_output_priority(node) == highest;
        node->is_reachable = node->is_output && !options->output_count;
    }
    for (int i = 0; i < options->output_count; i++) {
        struct edge edge = find_chosen_output(body, options->outputs[i]);
        if (edge.source)
            edge.source->is_reachable = true;
    }
}

void body_find_named_value(const struct body *body, const char *prefix, const char *name,
                           struct table *named_values) {
    size_t prefix_length = strncmp(name, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    struct edge edge = find_chosen_output(body, name + prefix_length);
    if (!edge.source || edge.result_index < 0 || edge.result_index >= edge.source->results.count)
        return;
    struct model_value *value = edge.source->results.items[edge.result_index];
    void **entry = table_find_or_insert_name(named_values, get_scratch_arena(), name);
    REQUIRE(!*entry || *entry == value,
            "several calls have a node %s: give a full name, such as %s", quote_name(name),
            quote_name(scratch_format("%s%s", prefix, name + prefix_length)));
    *entry = value;
}

/// Skips a few nodes of `types`, through the first input, or the second of a Sub, as in 1 - x.
static const struct tf_node *skip_nodes(const struct tf_node *node, const char *types) {
    enum { MAX_STEPS = 8 };
    for (int i = 0; i < MAX_STEPS && node->inputs.count && tf_node_has_type(node, types); i++) {
        bool is_complement = tf_node_has_type(node, "Sub") && node->inputs.count > 1;
        node = node->inputs.items[is_complement].source;
    }
    return node;
}

/// Dropout adds its probability to uniform noise, or compares the two. tf.nn.dropout requires that
/// to be a scalar, but its placeholder is usually declared with no shape.
static void mark_dropout_probability(const struct tf_node *node) {
    if (!tf_node_has_type(node, "Add|AddV2|GreaterEqual") || tf_node_count_data_inputs(node) != 2)
        return;
    for (int i = 0; i < 2; i++) {
        const struct tf_node *noise = skip_nodes(node->inputs.items[i].source, "Add|AddV2|Mul");
        const struct tf_node *input =
            skip_nodes(node->inputs.items[1 - i].source, "Sub|Identity|Switch|Enter");
        if (tf_node_has_type(noise, "RandomUniform") && is_input(input) &&
            input->results.items[0]->missing_rank)
            input->results.items[0]->missing_rank = RANK_UNKNOWN_OR_ZERO;
    }
}

void body_find_ports(const struct body *body, const kiln_load_options *options,
                     struct model_graph *graph) {
    for (const struct tf_node *node = body->nodes; node < body->nodes + body->count; node++) {
        mark_dropout_probability(node);
        if (is_input(node) && (node->is_reachable || !body->is_cut))
            PUSH(get_scratch_arena(), graph->inputs,
                 (struct model_port){node->def->name, node->results.items[0]});
        if (node->is_output)
            add_outputs(node, graph);
    }
    for (int i = 0; i < options->output_count; i++)
        body_find_named_value(body, "", options->outputs[i], &graph->named_values);
    REQUIRE(graph->outputs.count || options->output_count,
            "it has no output, which would be a node with no consumer");
}
