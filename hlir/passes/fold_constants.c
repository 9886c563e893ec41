// Constant folding and algebraic simplification.
#include "hlir/evaluate.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

// Larger constants are computed during weight preparation, which keeps only their final form.
enum { MAX_FOLDED_ELEMENTS = 8192 };
// Folding keeps its operands in memory for as long as the program.
enum { MAX_FOLDED_OPERAND_ELEMENTS = 1 << 20 };

static bool is_splat_of(const struct node *node, double number) {
    scalar value = {0};
    return node_is_splat(node, &value) &&
           value.integer == scalar_from_double(number, node->dtype).integer;
}

static bool is_in_range(const struct node *indices, const struct node *limit) {
    const struct node *source = node_get_source(indices);
    scalar size = {0};
    bool is_valid = source->kind == NODE_CONSTANT && node_is_splat(limit, &size);
    for (int64_t i = 0; is_valid && i < shape_count_elements(&source->shape); i++) {
        scalar index = constant_get_element(source, i);
        is_valid = index.integer >= 0 && index.integer < size.integer;
    }
    return is_valid;
}

/// Returns the operand for which the elementwise `node` is the identity, or NULL.
static struct node *find_identity_operand(const struct node *node, struct node **operands) {
    scalar condition = {0};
    switch (node->op) {
    case ELEMENTWISE_COPY: return operands[0];
    case ELEMENTWISE_CHECK_INDEX: return is_in_range(operands[0], operands[1]) ? operands[0] : NULL;
    case ELEMENTWISE_SELECT:
        return node_is_splat(operands[0], &condition) ? operands[condition.integer ? 1 : 2] : NULL;
    case ELEMENTWISE_MUL:
        if (is_splat_of(operands[0], 1))
            return operands[1];
        return is_splat_of(operands[1], 1) ? operands[0] : NULL;
    case ELEMENTWISE_POW:
    case ELEMENTWISE_DIV: return is_splat_of(operands[1], 1) ? operands[0] : NULL;
    case ELEMENTWISE_SUB: return is_splat_of(operands[1], 0) ? operands[0] : NULL;
    case ELEMENTWISE_ADD:
        return is_splat_of(operands[1], -0.0) ? operands[0] : NULL; // -0 + 0 is +0.
    default: return NULL;
    }
}

static struct node *evaluate_to_constant(struct graph *graph, const struct node *node) {
    void *data = arena_allocate(graph->dim_pool->arena, node_count_bytes(node), 1);
    node_evaluate(graph, node, data);
    return graph_add_constant(graph, node->dtype, &node->shape, data);
}

/// Folds an elementwise `node` whose operands are all splats to a splat, or returns NULL.
static struct node *fold_splats(struct graph *graph, const struct node *node,
                                struct node **operands) {
    struct node *elements[3], element = *node;
    for (int i = 0; i < node->operand_count; i++) {
        if (!node_is_splat(operands[i], NULL))
            return NULL;
        elements[i] = node_get_source(operands[i]);
    }
    element.shape = (struct shape){0};
    element.operands = elements;
    return graph_broadcast(graph, evaluate_to_constant(graph, &element), &node->shape);
}

static struct node *expand_small_power(struct graph *graph, struct node *x,
                                       const struct node *exponent) {
    if (!is_splat_of(exponent, 2) && !is_splat_of(exponent, 3))
        return NULL;
    struct node *square = graph_add_binary(graph, ELEMENTWISE_MUL, x, x);
    return is_splat_of(exponent, 2) ? square : graph_add_binary(graph, ELEMENTWISE_MUL, square, x);
}

/// Returns whether `root` is sqrt(x + epsilon), a divisor for which no quotient is expected to be
/// exact.
static bool is_standard_deviation(const struct node *root) {
    if (root->kind != NODE_ELEMENTWISE || root->op != ELEMENTWISE_SQRT)
        return false;
    const struct node *sum = root->operands[0];
    scalar epsilon = {0};
    return sum->kind == NODE_ELEMENTWISE && sum->op == ELEMENTWISE_ADD &&
           node_is_splat(sum->operands[1], &epsilon) && epsilon.floating > 0 &&
           epsilon.floating < 1;
}

/// Rewrites x / broadcast(stddev) to x * broadcast(1 / stddev), or returns NULL. The reciprocal
/// cannot overflow.
static struct node *multiply_by_reciprocal(struct graph *graph, struct node *x,
                                           const struct node *divisor) {
    struct node *root = node_get_source(divisor);
    if (root == divisor || !is_standard_deviation(root) ||
        dim_estimate_value(shape_count_elements(&root->shape)) >=
            dim_estimate_value(shape_count_elements(&x->shape)))
        return NULL;
    struct node *one = graph_add_splat(graph, root->dtype, &root->shape, (scalar){.floating = 1});
    struct node *reciprocal = graph_add_binary(graph, ELEMENTWISE_DIV, one, root);
    return graph_add_binary(
        graph, ELEMENTWISE_MUL, x,
        graph_add_view_with_access(graph, reciprocal, &x->shape, divisor->access));
}

/// Returns the simplified form of `node`, or NULL if no rule applies.
static struct node *simplify_elementwise(struct graph *graph, const struct node *node,
                                         struct node **operands) {
    struct node *simplified = find_identity_operand(node, operands);
    // An unused index may be out of range, as when the shape is empty at run time.
    if (!simplified && node->op != ELEMENTWISE_CHECK_INDEX)
        simplified = fold_splats(graph, node, operands);
    if (!simplified && node->op == ELEMENTWISE_POW)
        simplified = expand_small_power(graph, operands[0], operands[1]);
    if (!simplified && node->op == ELEMENTWISE_DIV)
        simplified = multiply_by_reciprocal(graph, operands[0], operands[1]);
    return simplified ? simplified : simplify_activation(graph, node);
}

/// Returns whether `node` may be the weights of an integer contraction, which must stay visible.
static bool widens_bytes(const struct node *node) {
    return (node_is_op(node, ELEMENTWISE_DEQUANTIZE) ||
            (node_is_op(node, ELEMENTWISE_CAST) && node->dtype == KILN_I32)) &&
           dtype_is_in(node->operands[0]->dtype, BYTE_TYPES);
}

static bool is_foldable(const struct node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const struct node *source = node_get_source(node->operands[i]);
        if (source->kind != NODE_CONSTANT ||
            shape_count_elements(&source->shape) > MAX_FOLDED_OPERAND_ELEMENTS)
            return false;
    }
    return node->binding_time == COMPILE_TIME && node->kind != NODE_CONSTANT &&
           node->kind != NODE_VIEW && !widens_bytes(node) &&
           shape_count_elements(&node->shape) <= MAX_FOLDED_ELEMENTS;
}

struct node *graph_fold(struct graph *graph, struct node *node) {
    struct node *simplified =
        node->kind == NODE_ELEMENTWISE ? simplify_elementwise(graph, node, node->operands) : NULL;
    if (simplified)
        return simplified;
    return is_foldable(node) ? evaluate_to_constant(graph, node) : node;
}

static struct node *fold_node(struct rewriter *rewriter, const struct node *old,
                              struct node **operands) {
    return graph_fold(rewriter->graph, graph_copy_node(rewriter->graph, old, operands));
}

void fold_constants(const struct graph *graph, struct graph *result) {
    result->is_folding_enabled = true;
    graph_rewrite(graph, result, fold_node, NULL);
}
