#include "hlir/print.h"

#include "hlir/algorithm.h"
#include "hlir/call.h"
#include "hlir/liveness.h"

static const char *const kind_names[NODE_KIND_COUNT] = {
    [NODE_INPUT] = "input",         [NODE_PARAMETER] = "parameter",
    [NODE_CONSTANT] = "constant",   [NODE_INDEX] = "index",
    [NODE_VIEW] = "view",           [NODE_CONCAT] = "concat",
    [NODE_GATHER] = "gather",       [NODE_CONTRACT] = "contract",
    [NODE_ATTENTION] = "attention", [NODE_CHECK] = "check",
    [NODE_SIZE] = "size",           [NODE_IF] = "if",
    [NODE_WHILE] = "while",         [NODE_LOOP_CARRIED] = "loop_carried",
    [NODE_RESULT] = "result",
};

static const char *get_node_name(const struct node *node) {
    if (node->kind == NODE_ELEMENTWISE)
        return elementwise_ops[node->op].name;
    if (node->kind == NODE_REDUCE)
        return scratch_format("reduce_%s", elementwise_ops[node->op].name);
    return node->kind == NODE_CALL ? node->builtin_kernel->name : kind_names[node->kind];
}

static void print_operands(struct text *text, const struct node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        text_append(text, "%sn%d%s", i ? ", " : "(", node->operands[i]->id,
                    node_uses_access(node, i) ? shape_format(&node->access->index[i]) : "");
    }
    if (node->operand_count)
        text_append(text, ")");
    for (int i = 0; node->access && i < node->access->reduction_vars.rank; i++)
        text_append(text, "%s %s < %s", i ? "," : " for",
                    dim_format(node->access->reduction_vars.dims[i]),
                    dim_format(node->access->reduction_extents.dims[i]));
}

static const char *format_relation(enum relation relation, dim a, dim b) {
    static const char *const relations[] = {[SIZES_EQUAL] = "==",
                                            [SIZE_AT_MOST] = "<=",
                                            [SIZE_BROADCASTS] = "broadcasts to",
                                            [CONDITION_HOLDS] = "==",
                                            [INDEX_IN_RANGE] = "indexes"};
    return scratch_format("%s %s %s", dim_format(a), relations[relation], dim_format(b));
}

void node_print(struct text *text, const struct node *node) {
    text_append(text, "n%d: %s = %s", node->id, tensor_type_format(node->dtype, &node->shape),
                get_node_name(node));
    print_operands(text, node);
    if (node->kind == NODE_INPUT)
        text_append(text, " %d", node->input_index);
    else if (node->kind == NODE_PARAMETER)
        text_append(text, " %d", node->parameter_index);
    else if (node_is_block_value(node))
        text_append(text, " %d", node->value_index);
    else if (node->kind == NODE_CONCAT)
        text_append(text, " on axis %d", node->axis);
    else if (node->kind == NODE_CONTRACT && node->algorithm && *node->algorithm->name)
        text_append(text, " by %s", node->algorithm->name);
    else if (node->kind == NODE_CHECK)
        text_append(text, " %s",
                    format_relation(node->relation, node->sizes.dims[0], node->sizes.dims[1]));
    else if (node->kind == NODE_IF || node->kind == NODE_WHILE)
        text_append(text, " of block %d", node->block_id);
    else if (node->kind == NODE_INDEX || node->kind == NODE_SIZE)
        text_append(text, " %s", dim_format(node->index_expression));
    else if (node->kind == NODE_CONSTANT && node->shape.rank == 0)
        text_append(text, " %s", scalar_format(node->value, node->dtype));
    text_append(text, node->block == TOP_BLOCK ? "\n" : " in block %d\n", node->block);
}

void graph_print(struct text *text, const struct graph *graph) {
    const int *use_counts = graph_count_live_uses(graph, get_scratch_arena());
    FOR_EACH (node, graph->nodes)
        if (use_counts[(*node)->id])
            node_print(text, *node);
    FOR_EACH (check, graph->checks)
        text_append(text, "check %s\n", format_relation(check->relation, check->a, check->b));
    FOR_EACH (output, graph->outputs)
        text_append(text, "output n%d\n", (*output)->id);
}
