#include "frontend/importers/tensorflow/body.h"

#include "base/integer.h"
#include "frontend/importers/tensorflow/result_names.h"
#include "frontend/importers/tensorflow/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RESULTS = 1 << 16 }; // RestoreV2 has a result for each tensor of a checkpoint.

/// Returns the index of the first tensor of the result `name` of `node`.
static int64_t find_result_index(const struct body *body, const Tf__Node *node, const char *name) {
    const Tf__Function *function = table_find_name(body->functions, node->type);
    for (size_t i = 0; function && i < function->signature->n_outputs; i++)
        if (strcmp(function->signature->outputs[i]->name, name) == 0)
            return (int64_t)i;
    int index = function ? -1 : find_op_result_index(node->type, name);
    REQUIRE(index >= 0, "the %s node %s has no result named %s", quote_name(node->type),
            quote_name(node->name), quote_name(name));
    return index;
}

/// Returns the result count that the node's type and attributes imply. An edge may raise it later.
static int count_declared_results(const struct body *body, const Tf__Node *node) {
    const Tf__Function *function = table_find_name(body->functions, node->type);
    const Tf__List *types = tf_node_get_attribute(node, "Tout")->list;
    types = types ? types : tf_node_get_attribute(node, "T")->list;
    int64_t count = max_i64(tf_node_get_attribute(node, "num_split")->integer,
                            tf_node_get_attribute(node, "num")->integer);
    if (function || types)
        count = (int64_t)(function ? function->signature->n_outputs : types->n_types);
    else if (strcmp(node->type, "DynamicPartition") == 0)
        count = tf_node_get_attribute(node, "num_partitions")->integer;
    else if (strcmp(node->type, "ShapeN") == 0)
        count = tf_node_get_attribute(node, "N")->integer;
    else if (count <= 0)
        count = find_named_results(node->type) ? find_named_results(node->type)->default_count : 1;
    return (int)clamp_i64(count, 0, MAX_RESULTS);
}

struct edge body_find_edge(const struct body *body, const char *text) {
    char *rest = scratch_format("%s", text + (*text == '^'));
    struct tf_node *source = table_find_name(&body->nodes_by_name, strsep(&rest, ":"));
    REQUIRE(source, "a node reads %s, which is not in the graph", quote_name(text));
    if (*text == '^') {
        source->has_control_consumer = true;
        return (struct edge){source, CONTROL_EDGE};
    }
    source->has_data_consumer = true;
    bool has_name = rest && strchr(rest, ':');
    int64_t first = has_name ? find_result_index(body, source->def, strsep(&rest, ":")) : 0;
    char *end = NULL;
    int64_t index = rest ? strtoll(rest, &end, 10) : 0;
    REQUIRE(index >= 0 && index < MAX_RESULTS && (!end || !*end),
            "a node reads %s, whose result index is not an integer in [0, %d)", quote_name(text),
            MAX_RESULTS);
    REQUIRE(index == 0 || !has_name || !find_named_results(source->def->type),
            "a node reads %s, but that result of the op %s is one tensor", quote_name(text),
            quote_name(source->def->type));
    source->result_count = (int)max_i64(source->result_count, first + index + 1);
    return (struct edge){source, (int)(first + index)};
}

bool tf_node_has_type(const struct tf_node *node, const char *types) {
    return find_choice_index(types, node->def->type) >= 0;
}

int tf_node_count_data_inputs(const struct tf_node *node) {
    int count = 0;
    while (count < node->inputs.count && node->inputs.items[count].result_index != CONTROL_EDGE)
        count++;
    return count;
}

int tf_node_count_sides(const struct tf_node *node) {
    if (!tf_node_has_type(node, "_SwitchN"))
        return 2;
    int64_t count = tf_node_get_attribute(node->def, "num_outs")->integer;
    REQUIRE(count >= 1 && count <= MAX_RESULTS,
            "the node %s has a num_outs of %" PRId64 ", which is out of range [1, %d]",
            quote_name(node->def->name), count, MAX_RESULTS);
    return (int)count;
}

bool tf_node_is_identity(const struct tf_node *node) {
    return node->role == ROLE_FORWARD ||
           tf_node_has_type(node,
                            "Identity|IdentityN|RefIdentity|ReadVariableOp|StopGradient|"
                            "PreventGradient|Snapshot|"
                            "PlaceholderWithDefault|EnsureShape|CheckNumerics|CheckNumericsV2");
}

bool tf_node_is_assertion(const struct tf_node *node) {
    return tf_node_has_type(node, "Assert|CheckNumerics|CheckNumericsV2|EnsureShape");
}

static enum role get_role(const Tf__Node *node) {
    static const char *const types[] = {[ROLE_ENTER] = "Enter", "Exit",    "Switch", "Merge",
                                        "NextIteration",        "LoopCond"};
    // RefSwitch and the like forward a TensorFlow 1 variable.
    const char *type = node->type + (strncmp(node->type, "Ref", 3) == 0 ? 3 : 0);
    for (int role = ROLE_ENTER; role < COUNT_OF(types); role++)
        if (strcmp(type, types[role]) == 0)
            return role;
    return strcmp(node->type, "_SwitchN") == 0 ? ROLE_SWITCH : ROLE_OP;
}

static void add_node(struct body *body, const Tf__Node *def, enum role role) {
    struct tf_node *node = &body->nodes[body->count++];
    *node = (struct tf_node){def, role, .result_count = count_declared_results(body, def)};
    void **entry = table_find_or_insert_name(&body->nodes_by_name, get_scratch_arena(), def->name);
    REQUIRE(!*entry, "two nodes are named %s", quote_name(def->name));
    *entry = node;
}

static void link_inputs(const struct body *body, struct tf_node *node) {
    for (size_t i = 0; i < node->def->n_inputs; i++) {
        struct edge edge = body_find_edge(body, node->def->inputs[i]);
        REQUIRE(i == 0 || edge.result_index == CONTROL_EDGE || node->def->inputs[i - 1][0] != '^',
                "the node %s has a data input after a control input", quote_name(node->def->name));
        if (node->role == ROLE_MERGE && edge.source->role == ROLE_NEXT_ITERATION &&
            edge.result_index != CONTROL_EDGE)
            node->back_edge_source = edge.source;
        else
            PUSH(get_scratch_arena(), node->inputs, edge);
    }
}

struct body body_create(Tf__Node **nodes, size_t count, const Tf__Signature *signature,
                        const struct table *functions) {
    size_t argument_count = signature ? signature->n_inputs : 0;
    struct body body = {NEW_ARRAY(get_scratch_arena(), struct tf_node, argument_count + count),
                        .functions = functions};
    for (size_t i = 0; i < argument_count; i++) {
        Tf__Node def = {.name = signature->inputs[i]->name, .type = ""};
        add_node(&body, arena_copy(get_scratch_arena(), &def, sizeof def), ROLE_ARGUMENT);
    }
    for (size_t i = 0; i < count; i++)
        add_node(&body, nodes[i], get_role(nodes[i]));
    for (int i = 0; i < body.count; i++)
        link_inputs(&body, &body.nodes[i]);
    return body;
}

void body_propagate_reachability(const struct body *body) {
    LIST(struct tf_node *) pending = {0};
    for (int i = 0; i < body->count; i++)
        if (body->nodes[i].is_reachable)
            PUSH(get_scratch_arena(), pending, &body->nodes[i]);
    while (pending.count) {
        const struct tf_node *node = pending.items[--pending.count];
        for (int i = 0; i <= node->inputs.count; i++) {
            struct tf_node *source =
                i < node->inputs.count ? node->inputs.items[i].source : node->back_edge_source;
            if (source && !source->is_reachable) {
                source->is_reachable = true;
                PUSH(get_scratch_arena(), pending, source);
            }
        }
    }
}
