// Validating the uses of a graph's TensorArrayV3 nodes.
//
// TensorFlow stores such an array's contents behind its handle, and uses the flow only to order its
// ops. Kiln stores the contents in the flow, which is equivalent if each write consumes the flow of
// the previous one.
#include "frontend/importers/tensorflow/body.h"

static const char write_types[] = "TensorArrayWriteV3|TensorArrayScatterV3";
static const char read_types[] =
    "TensorArrayReadV3|TensorArrayGatherV3|TensorArrayConcatV3|TensorArraySizeV3";

static struct tf_node *get_flow_array(struct edge edge) {
    if (edge.result_index == CONTROL_EDGE || tf_node_has_type(edge.source, "TensorArrayV3"))
        return edge.result_index == 1 ? edge.source : NULL;
    return edge.source->array;
}

static void reject_array(struct tf_node *node) {
    if (node)
        node->unsupported_reason =
            "its array's reads and writes are not one chain, in which each takes the "
            "flow of the last write";
}

/// Follows `edge` back through identity nodes.
static struct edge skip_identities(struct edge edge) {
    while (tf_node_is_identity(edge.source) && edge.source->inputs.count)
        edge = edge.source->inputs.items[0];
    return edge;
}

/// The flow is an array op's last input.
static void check_array_op(struct tf_node *node, struct edge flow) {
    if (!get_flow_array(flow))
        reject_array(node);
    if (!tf_node_has_type(node, write_types) || !get_flow_array(flow))
        return;
    node->array = get_flow_array(flow);
    struct edge origin = skip_identities(flow);
    bool *is_overwritten = &origin.source->is_overwritten[origin.result_index == 1];
    if (*is_overwritten || (node->has_control_consumer && !node->has_data_consumer))
        reject_array(node->array);
    *is_overwritten = true;
}

static void check_node(struct tf_node *node) {
    int count = tf_node_count_data_inputs(node);
    if (count == 0)
        return;
    if (tf_node_has_type(node, write_types) || tf_node_has_type(node, read_types)) {
        check_array_op(node, node->inputs.items[count - 1]);
    } else if (node->role >= ROLE_ENTER || tf_node_is_identity(node)) {
        node->array = get_flow_array(node->inputs.items[0]);
        if (node->has_control_consumer && !node->has_data_consumer &&
            tf_node_has_type(skip_identities(node->inputs.items[0]).source, write_types))
            reject_array(node->array);
    } else {
        FOR_EACH (edge, node->inputs)
            reject_array(get_flow_array(*edge));
    }
}

void body_check_arrays(const struct body *body, dependency_list order) {
    FOR_EACH (item, order)
        if (*item < body->count)
            check_node(&body->nodes[*item]);
}
