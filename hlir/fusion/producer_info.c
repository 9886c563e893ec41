// The forward analysis that finds each node's anchor and component before fusion.
#include "base/integer.h"
#include "hlir/fusion/fusion.h"

/// Union-find lookup with path halving.
static int find_component(struct producer_info *infos, int id) {
    while (infos[id].component != id)
        id = infos[id].component = infos[infos[id].component].component;
    return id;
}

/// A contraction's kernel fuses elementwise nodes of its shape. A reduction's also fuses views.
/// Neither ends with a dequantisation, as its operand is smaller to store.
static bool can_fuse_with_anchor(const struct node *node, const struct node *anchor) {
    return (node->kind == NODE_ELEMENTWISE && !node_dequantizes_activations(node)) ||
           (node->kind == NODE_VIEW && anchor->kind == NODE_REDUCE);
}

static void merge_operand_info(struct producer_info *infos, const struct node *node,
                               const struct node *operand) {
    struct producer_info *info = &infos[node->id];
    const struct producer_info *operand_info = &infos[operand->id];
    if (operand->block != node->block)
        return;
    if (operand_info->anchor && (!info->anchor || operand_info->anchor->id > info->anchor->id))
        *info =
            (struct producer_info){.anchor = operand_info->anchor, .component = info->component};
    if (operand_info->anchor && operand_info->anchor == info->anchor)
        info->fuses_with_anchor |=
            operand_info->fuses_with_anchor && can_fuse_with_anchor(node, info->anchor);
    if (node->kind == NODE_ELEMENTWISE && !node_is_splat(operand, NULL))
        infos[find_component(infos, node->id)].component = find_component(infos, operand->id);
}

static int compute_chain_cost(const struct producer_info *infos, const struct node *node) {
    bool is_invertible_view = node->kind == NODE_VIEW && node->access->is_invertible;
    if (infos[node->id].fuses_with_anchor ||
        (node->kind != NODE_ELEMENTWISE && !is_invertible_view))
        return 0;
    int max_operand_cost = 0;
    for (int i = 0; i < node->operand_count; i++)
        max_operand_cost = (int)max_i64(max_operand_cost, infos[node->operands[i]->id].chain_cost);
    return (int)min_i64(max_operand_cost + (is_invertible_view ? 0 : estimate_node_cost(node)),
                        INT16_MAX);
}

struct producer_info *analyze_producers(const struct graph *graph, struct arena *arena) {
    struct producer_info *infos = NEW_ARRAY(arena, struct producer_info, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        struct node *node = graph->nodes.items[id];
        infos[id].component = id;
        if (node->binding_time != RUN_TIME || node_is_effect(node))
            continue;
        if (node_has_algorithm(node) || node->kind == NODE_REDUCE)
            infos[id] =
                (struct producer_info){.anchor = node, .fuses_with_anchor = true, .component = id};
        else
            for (int i = 0; i < node->operand_count; i++)
                merge_operand_info(infos, node, node->operands[i]);
        infos[id].chain_cost = compute_chain_cost(infos, node);
    }
    for (int id = 0; id < graph->nodes.count; id++)
        infos[id].component = find_component(infos, id);
    return infos;
}
