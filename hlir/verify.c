#include "hlir/verify.h"

#include "hlir/print.h"

/// Returns the dtype of operand `i` of the elementwise `node`, whose last operand has `dtype`.
static kiln_dtype get_expected_dtype(const struct node *node, int i, kiln_dtype dtype) {
    if (is_quantization_op(node->op))
        return i == 2 || (i == 0 && node->op == ELEMENTWISE_DEQUANTIZE) ? dtype : KILN_F32;
    return node->op == ELEMENTWISE_SELECT && i == 0 ? KILN_BOOL : dtype;
}

static const char *find_elementwise_violation(const struct node *node) {
    const struct elementwise_op_info *info = &elementwise_ops[node->op];
    if (node->operand_count != info->arity)
        return "the operand count must equal the op's arity";
    kiln_dtype dtype = node->operands[info->arity - 1]->dtype;
    for (int i = 0; i < info->arity; i++) {
        if (!shape_equal(&node->operands[i]->shape, &node->shape))
            return "elementwise operands must have the node's shape";
        if (node->operands[i]->dtype != get_expected_dtype(node, i, dtype))
            return "elementwise operands must have the dtypes that the op takes";
    }
    if (!dtype_is_in(dtype, info->operand_types))
        return "the op must support the operands' dtype";
    dtype = info->is_comparison ? KILN_BOOL : node->op == ELEMENTWISE_DEQUANTIZE ? KILN_F32 : dtype;
    if (node->op != ELEMENTWISE_CAST && node->dtype != dtype)
        return "the node must have the op's result dtype";
    return NULL;
}

static const char *find_concat_violation(const struct node *node) {
    dim length = 0;
    for (int i = 0; i < node->operand_count; i++) {
        struct shape input_shape = node->operands[i]->shape;
        length = dim_add(length, input_shape.dims[node->axis]);
        input_shape.dims[node->axis] = node->shape.dims[node->axis];
        if (!shape_equal(&input_shape, &node->shape) || node->operands[i]->dtype != node->dtype)
            return "concat inputs must differ only in size along the concat axis";
    }
    return length == node->shape.dims[node->axis]
               ? NULL
               : "the concat axis size must be the sum of the input sizes";
}

static const char *find_access_violation(const struct node *node) {
    index_var_set allowed_vars =
        (INDEX_VAR_BIT(node->shape.rank) - 1) | shape_get_index_vars(&node->access->reduction_vars);
    if (node->kind == NODE_GATHER)
        allowed_vars |= INDEX_VAR_BIT(GATHER_VAR);
    for (int i = 0; i < (node->kind == NODE_CONTRACT ? 2 : 1); i++) {
        const struct shape *index = &node->access->index[i];
        if (index->rank != node->operands[i]->shape.rank)
            return "an operand index must have the operand's rank";
        if (shape_get_index_vars(index) & ~allowed_vars)
            return "an operand index must use only the node's index variables";
        if (node->operands[i]->dtype != node->dtype && !node_is_integer_contraction(node))
            return "an indexed operand must have the node's dtype";
        for (int axis = 0; node->kind == NODE_CONTRACT && axis < index->rank; axis++)
            if (!dim_is_affine(index->dims[axis]))
                return "contraction indices must be affine";
    }
    return NULL;
}

static const char *find_violation(const struct graph *graph, const struct node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const struct node *operand = node->operands[i];
        if (operand->id >= node->id || graph->nodes.items[operand->id] != operand)
            return "operands must precede the node in the same graph";
    }
    if (shape_get_index_vars(&node->shape))
        return "a shape must not contain index variables";
    if (node->kind == NODE_ELEMENTWISE)
        return find_elementwise_violation(node);
    if (node->kind == NODE_CONCAT)
        return find_concat_violation(node);
    return node->access ? find_access_violation(node) : NULL;
}

void graph_verify(const struct graph *graph, const char *pass_name) {
    FOR_EACH (node, graph->nodes) {
        const char *violation = find_violation(graph, *node);
        if (violation) {
            struct text line = text_create(get_scratch_arena());
            node_print(&line, *node);
            fail(KILN_COMPILER, "internal error after %s: %s; violated by %s", pass_name, violation,
                 line.chars);
        }
    }
}
