// Recognises the distribution functions in GELU, as exporters write it with erf or tanh.
#include "hlir/passes/passes.h"

#include <float.h>
#include <math.h>

/// A node as `value` * `factor`. `value` is NULL if the node is a splat.
struct scaled_value {
    struct node *value;
    double factor;
};

static struct scaled_value split_factor(struct node *node) {
    scalar constant = {0};
    if (node_is_splat(node, &constant))
        return (struct scaled_value){NULL, constant.floating};
    if (node_is_op(node, ELEMENTWISE_DIV) && node_is_splat(node->operands[1], &constant))
        return (struct scaled_value){node->operands[0], 1 / constant.floating};
    for (int i = 0; node_is_op(node, ELEMENTWISE_MUL) && i < 2; i++)
        if (node_is_splat(node->operands[i], &constant))
            return (struct scaled_value){node->operands[1 - i], constant.floating};
    return (struct scaled_value){node, 1};
}

/// Returns `x` * `factor`. A factor that is 1 within the rounding of f32 constants is omitted.
static struct node *apply_factor(struct graph *graph, struct node *x, double factor) {
    if (fabs(factor - 1) <= FLT_EPSILON / 2)
        return x;
    return graph_add_binary(
        graph, ELEMENTWISE_MUL, x,
        graph_add_splat(graph, x->dtype, &x->shape, scalar_from_double(factor, x->dtype)));
}

/// Rewrites `function` + `addend`, or returns NULL:
///
///     erf(u) + 1  -> 2 * normal_cdf(sqrt(2) * u)
///     tanh(u) + 1 -> 2 * sigmoid(2 * u)
static struct node *rewrite_sum(struct graph *graph, const struct node *function,
                                const struct node *addend) {
    bool is_erf = node_is_op(function, ELEMENTWISE_ERF);
    scalar constant = {0};
    if ((!is_erf && !node_is_op(function, ELEMENTWISE_TANH)) || !node_is_splat(addend, &constant) ||
        constant.floating != 1)
        return NULL;
    struct scaled_value u = split_factor(function->operands[0]);
    double factor = u.factor * (is_erf ? M_SQRT2 : 2);
    if (!u.value || !isnormal((float)factor))
        return NULL;
    struct node *distribution =
        graph_add_unary(graph, is_erf ? ELEMENTWISE_NORMAL_CDF : ELEMENTWISE_SIGMOID,
                        apply_factor(graph, u.value, factor));
    return apply_factor(graph, distribution, 2);
}

static bool is_distribution(const struct node *node) {
    return node_is_op(node, ELEMENTWISE_NORMAL_CDF) || node_is_op(node, ELEMENTWISE_SIGMOID);
}

/// Cancels the factor 2 of rewrite_sum in `doubled` * `other`, or returns NULL:
///
///     (2 * f) * 0.5       -> f
///     (2 * f) * (0.5 * x) -> f * x
///     (2 * f) * x         -> 2 * (f * x)
///     (2 * (f * x)) * 0.5 -> f * x
static struct node *rewrite_product(struct graph *graph, struct node *doubled, struct node *other) {
    struct scaled_value a = split_factor(doubled), b = split_factor(other);
    if (!a.value || a.factor != 2)
        return NULL;
    bool is_gate = node_is_op(a.value, ELEMENTWISE_MUL) && is_distribution(a.value->operands[0]);
    if (!b.value)
        return b.factor == 0.5 && (is_gate || is_distribution(a.value)) ? a.value : NULL;
    if (!is_distribution(a.value))
        return NULL;
    if (b.factor == 0.5)
        return graph_add_binary(graph, ELEMENTWISE_MUL, a.value, b.value);
    return apply_factor(graph, graph_add_binary(graph, ELEMENTWISE_MUL, a.value, other), 2);
}

struct node *simplify_activation(struct graph *graph, const struct node *node) {
    struct node *simplified = NULL;
    for (int i = 0; node->dtype == KILN_F32 && !simplified && i < 2; i++) {
        if (node->op == ELEMENTWISE_ADD)
            simplified = rewrite_sum(graph, node->operands[i], node->operands[1 - i]);
        else if (node->op == ELEMENTWISE_MUL)
            simplified = rewrite_product(graph, node->operands[i], node->operands[1 - i]);
    }
    return simplified;
}
