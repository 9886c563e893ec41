// Activation functions.
#include "base/text.h"
#include "kiln/ops.h"
#include "ops/compose.h"

#include <math.h>

static struct node *lower_relu(const struct lowering *l) {
    return compose_with_scalar(l->graph, ELEMENTWISE_MAX, l->operands[0], 0);
}

static struct node *lower_relu6(const struct lowering *l) {
    return compose_clamp(l->graph, l->operands[0], 0, 6);
}

static struct node *lower_leaky_relu(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct node *scaled = compose_with_scalar(l->graph, ELEMENTWISE_MUL, x,
                                              lowering_get_attribute(l, "slope")->as.real);
    return graph_select(l->graph, compose_with_scalar(l->graph, ELEMENTWISE_LESS, x, 0), scaled, x);
}

static struct node *lower_sigmoid(const struct lowering *l) {
    return graph_add_unary(l->graph, ELEMENTWISE_SIGMOID, l->operands[0]);
}

static struct node *lower_silu(const struct lowering *l) {
    return graph_add_binary(l->graph, ELEMENTWISE_MUL, l->operands[0], lower_sigmoid(l));
}

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
static struct node *approximate_normal_cdf(struct graph *graph, struct node *x) {
    const double factor = 2 * M_2_SQRTPI * M_SQRT1_2;
    struct node *quadratic_term = compose_with_scalar(
        graph, ELEMENTWISE_MUL, graph_add_binary(graph, ELEMENTWISE_MUL, x, x), 0.044715 * factor);
    return graph_add_unary(
        graph, ELEMENTWISE_SIGMOID,
        graph_add_binary(graph, ELEMENTWISE_MUL, x,
                         compose_with_scalar(graph, ELEMENTWISE_ADD, quadratic_term, factor)));
}

static struct node *lower_gelu(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct node *gate = lowering_get_attribute(l, "approximate")->as.boolean
                            ? approximate_normal_cdf(l->graph, x)
                            : graph_add_unary(l->graph, ELEMENTWISE_NORMAL_CDF, x);
    return graph_add_binary(l->graph, ELEMENTWISE_MUL, x, gate);
}

static struct node *lower_dropout(const struct lowering *l) {
    double probability = lowering_get_attribute(l, "dropout_prob")->as.real;
    REQUIRE(probability >= 0 && probability <= 1, "dropout_prob is %s, but must be from 0 to 1",
            format_double(probability));
    if (lowering_get_choice(l, "dropout_implementation") == KILN_UPSCALE_IN_TRAIN)
        return l->operands[0];
    return compose_with_scalar(l->graph, ELEMENTWISE_MUL, l->operands[0], 1 - probability);
}

static struct node *lower_hard_sigmoid(const struct lowering *l) {
    struct node *scaled = compose_with_scalar(l->graph, ELEMENTWISE_MUL, l->operands[0],
                                              lowering_get_attribute(l, "slope")->as.real);
    return compose_clamp(l->graph,
                         compose_with_scalar(l->graph, ELEMENTWISE_ADD, scaled,
                                             lowering_get_attribute(l, "offset")->as.real),
                         0, 1);
}

static struct node *lower_hard_swish(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct node *gate =
        compose_clamp(l->graph, compose_with_scalar(l->graph, ELEMENTWISE_ADD, x, 3), 0, 6);
    return graph_add_binary(l->graph, ELEMENTWISE_MUL, x,
                            compose_with_scalar(l->graph, ELEMENTWISE_MUL, gate, 1.0 / 6));
}

const struct op activation_ops[] = {
    {"relu", 1, NUMERIC_TYPES, lower_relu, .doc = "max(x, 0)"},
    {"relu6", 1, NUMERIC_TYPES, lower_relu6, .doc = "x clamped to [0, 6]."},
    {"leaky_relu", 1, FLOAT_TYPES, lower_leaky_relu,
     ATTRIBUTES(OPTIONAL("slope", REAL, .real = 0.01)),
     .doc = "x, or slope * x where x is negative."},
    {"sigmoid", 1, FLOAT_TYPES, lower_sigmoid, .doc = "1 / (1 + exp(-x))"},
    {"silu", 1, FLOAT_TYPES, lower_silu, .doc = "x * sigmoid(x)"},
    {"hard_sigmoid", 1, FLOAT_TYPES, lower_hard_sigmoid,
     ATTRIBUTES(OPTIONAL("slope", REAL, .real = 0.2), OPTIONAL("offset", REAL, .real = 0.5)),
     .doc = "slope * x + offset, clamped to [0, 1]."},
    {"hard_swish", 1, FLOAT_TYPES, lower_hard_swish, .doc = "x * relu6(x + 3) / 6"},
    {"gelu", 1, FLOAT_TYPES, lower_gelu,
     ATTRIBUTES(OPTIONAL("approximate", BOOL, .boolean = false)),
     .doc = "x * (1 + erf(x / sqrt(2))) / 2, or its usual approximation by tanh."},
    {"dropout_infer", 1, FLOAT_TYPES, lower_dropout,
     ATTRIBUTES(OPTIONAL("dropout_prob", REAL, .real = 0),
                CHOICE("dropout_implementation", "downgrade_in_infer", "upscale_in_train"))},
    {0},
};
