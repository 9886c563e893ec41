#include "hlir/sparsity.h"

enum { MAX_VISITED_NODES = 64 };

static bool is_positive_splat(const struct node *node) {
    scalar value = {0};
    return node_is_splat(node, &value) && value.floating > 0;
}

static bool is_rectified(const struct node *node, int *remaining_visits) {
    node = node_get_source(node);
    if (--*remaining_visits < 0)
        return false;
    if (node->kind == NODE_CONCAT) { // Padding alone adds too few zeros.
        int data_count = 0;
        for (int i = 0; i < node->operand_count; i++) {
            bool is_padding = node_is_zeros(node->operands[i]);
            if (!is_padding && !is_rectified(node->operands[i], remaining_visits))
                return false;
            data_count += !is_padding;
        }
        return data_count > 0;
    }
    for (int i = 0; node->kind == NODE_ELEMENTWISE && node->operand_count == 2 && i < 2; i++) {
        const struct node *operand = node->operands[i], *other = node->operands[1 - i];
        if (node->op == ELEMENTWISE_MAX && node_is_zeros(other))
            return true;
        bool keeps_zeros = node->op == ELEMENTWISE_MUL ||
                           (node->op == ELEMENTWISE_MIN && is_positive_splat(other));
        if (keeps_zeros && is_rectified(operand, remaining_visits))
            return true;
    }
    return false;
}

bool node_is_rectified(const struct node *node) {
    return is_rectified(node, &(int){MAX_VISITED_NODES});
}
