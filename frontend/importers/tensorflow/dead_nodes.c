// Removing the sides of branches that a constant predicate never selects.
//
// This follows TensorFlow's executor: a node with a dead input is dead, but a Merge only if all of
// its data inputs are. What remains need not be a well-formed branch, and after constant folding
// often is not.
#include "frontend/importers/tensorflow/body.h"
#include "frontend/importers/tensorflow/values.h"

static bool is_dead_edge(struct edge edge) {
    const struct tf_node *source = edge.source;
    return source->role == ROLE_DEAD ||
           (source->role == ROLE_FORWARD && edge.result_index != CONTROL_EDGE &&
            edge.result_index != source->live_result);
}

static void kill_node(struct tf_node *node) {
    node->role = ROLE_DEAD;
    node->inputs.count = node->result_count = 0;
    node->back_edge_source = NULL;
}

static void fold_merge(struct tf_node *node) {
    int kept_count = 0;
    FOR_EACH (edge, node->inputs)
        if (!is_dead_edge(*edge))
            node->inputs.items[kept_count++] = *edge;
    node->inputs.count = kept_count;
    if (tf_node_count_data_inputs(node) == 0)
        kill_node(node);
    else if (tf_node_count_data_inputs(node) == 1 && !node->back_edge_source)
        node->role = ROLE_FORWARD;
}

static void fold_switch(struct tf_node *node) {
    if (tf_node_count_data_inputs(node) != 2)
        return;
    struct edge *predicate = &node->inputs.items[1];
    int side_count = tf_node_count_sides(node);
    int64_t side = 0;
    if (side_count > 1 && !tf_read_integer_scalar(predicate->source->constant, &side))
        return;
    node->role = ROLE_FORWARD;
    node->live_result = side >= 0 && side < side_count ? (int)side : side_count - 1;
    predicate->result_index = CONTROL_EDGE;
}

static bool forwards_first_input(const struct tf_node *node) {
    return node->role == ROLE_SWITCH || node->role == ROLE_ENTER ||
           (tf_node_is_identity(node) && tf_node_count_data_inputs(node) == 1);
}

void tf_node_fold_control_flow(struct tf_node *node) {
    if (node->role == ROLE_MERGE)
        fold_merge(node);
    for (int i = 0; i < node->inputs.count; i++)
        if (is_dead_edge(node->inputs.items[i]))
            kill_node(node);
    if (node->role == ROLE_SWITCH)
        fold_switch(node);
    if (tf_node_has_type(node, "Const"))
        node->constant = node->def;
    else if (forwards_first_input(node) && tf_node_count_data_inputs(node) > 0)
        node->constant = node->inputs.items[0].source->constant;
}
