#include "hlir/call.h"

#include "base/error.h"
#include "hlir/view.h"

/// Returns `x` in memory, without any reshape: a builtin kernel sees only flat data.
static struct node *prepare_call_operand(struct graph *graph, struct node *x) {
    return graph_materialize(graph, node_is_reshape(graph, x) ? x->operands[0] : x);
}

struct node *graph_add_call(struct graph *graph, const struct node *call) {
    INVARIANT(call->operand_count <= MAX_CALL_OPERANDS);
    struct node node = *call, *operands[MAX_CALL_OPERANDS];
    for (int i = 0; i < call->operand_count; i++)
        operands[i] = prepare_call_operand(graph, call->operands[i]);
    node.kind = NODE_CALL;
    node.operands = operands;
    return graph_add_node(graph, &node);
}
