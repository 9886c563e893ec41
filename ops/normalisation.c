// Softmax and the normalising layers.
#include "ops/window.h"

#include "base/error.h"
#include "hlir/view.h"
#include "kiln/ops.h"
#include "ops/compose.h"

static struct node *lower_softmax(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    index_var_set axis = INDEX_VAR_BIT(lowering_get_axis(l, "axis", x->shape.rank));
    // A NaN propagates to its whole row through the sum.
    struct node *shifted = compose_binary(
        graph, ELEMENTWISE_SUB, x, graph_reduce_axes(graph, ELEMENTWISE_MAX_NUMBER, x, axis));
    struct node *exponentials = graph_add_unary(graph, ELEMENTWISE_EXP, shifted);
    return compose_binary(
        graph, ELEMENTWISE_MUL, exponentials,
        compose_reciprocal(graph, graph_reduce_axes(graph, ELEMENTWISE_ADD, exponentials, axis)));
}

#define CHANNEL_COUNT_RULE "a per-channel operand's length must equal the input's channel count"

/// Broadcasts the per-channel `vector` to the input's shape. Channels may be blocked, as in [N, C /
/// c, H, W, c].
static struct node *broadcast_channels(const struct lowering *l, struct node *vector) {
    const struct node *x = l->operands[0];
    const dim *sizes = x->shape.dims;
    if (lowering_get_choice(l, "data_format") == KILN_NHWC)
        return broadcast_along_axis(l->graph, vector, x, x->shape.rank - 1);
    if (x->shape.rank != 5 || vector->shape.dims[0] == sizes[1])
        return broadcast_along_axis(l->graph, vector, x, 1);
    // With dynamic sizes, only a run determines whether the layout is blocked. If not, `block_size`
    // is 1.
    dim block_size = dim_max(dim_div(vector->shape.dims[0], sizes[1]), 1);
    graph_add_check(l->graph, SIZES_EQUAL, vector->shape.dims[0], dim_mul(sizes[1], block_size),
                    CHANNEL_COUNT_RULE);
    graph_add_check(l->graph, SIZE_BROADCASTS, block_size, sizes[4], CHANNEL_COUNT_RULE);
    struct node *blocks =
        graph_reshape(l->graph, vector, &(struct shape){2, {sizes[1], block_size}});
    return graph_broadcast_axes(l->graph, blocks, &x->shape, (int[]){1, 4});
}

/// x * factor + shift, which the affine pass can fold into a convolution.
static struct node *lower_batchnorm(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0], *scale = l->operands[1];
    REQUIRE(x->shape.rank >= 2, "x has rank %d, but needs a batch axis and a channel axis",
            x->shape.rank);
    require_rank(scale, 1, "scale");
    struct node *bias = conform_to_shape(graph, l->operands[2], &scale->shape, CHANNEL_COUNT_RULE);
    struct node *mean = conform_to_shape(graph, l->operands[3], &scale->shape, CHANNEL_COUNT_RULE);
    struct node *variance =
        conform_to_shape(graph, l->operands[4], &scale->shape, CHANNEL_COUNT_RULE);
    struct node *regularized_variance = compose_with_scalar(
        graph, ELEMENTWISE_ADD, variance, lowering_get_attribute(l, "epsilon")->as.real);
    struct node *factor =
        compose_binary(graph, ELEMENTWISE_DIV, scale,
                       graph_add_unary(graph, ELEMENTWISE_SQRT, regularized_variance));
    struct node *shift = compose_binary(graph, ELEMENTWISE_SUB, bias,
                                        compose_binary(graph, ELEMENTWISE_MUL, mean, factor));
    struct node *scaled =
        graph_add_binary(graph, ELEMENTWISE_MUL, x, broadcast_channels(l, factor));
    return graph_add_binary(graph, ELEMENTWISE_ADD, scaled, broadcast_channels(l, shift));
}

/// The variance is computed from x - mean, which avoids cancellation when the mean is large.
static struct node *lower_layer_norm(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    index_var_set axes = INDEX_VAR_BIT(x->shape.rank) -
                         INDEX_VAR_BIT(lowering_get_axis(l, "begin_axis", x->shape.rank));
    struct node *centred = compose_binary(graph, ELEMENTWISE_SUB, x, compose_mean(graph, x, axes));
    struct node *variance =
        compose_mean(graph, graph_add_binary(graph, ELEMENTWISE_MUL, centred, centred), axes);
    struct node *regularized_variance = compose_with_scalar(
        graph, ELEMENTWISE_ADD, variance, lowering_get_attribute(l, "epsilon")->as.real);
    struct node *y = compose_binary(
        graph, ELEMENTWISE_MUL, centred,
        compose_reciprocal(graph, graph_add_unary(graph, ELEMENTWISE_SQRT, regularized_variance)));
    for (int i = 1; i < l->operand_count; i++)
        y = graph_add_binary(graph, i == 1 ? ELEMENTWISE_MUL : ELEMENTWISE_ADD, y,
                             broadcast_to_shape(graph, l->operands[i], &x->shape, NULL));
    return y;
}

#define EPSILON OPTIONAL("epsilon", REAL, .real = 1e-5)

const struct op normalisation_ops[] = {
    {"softmax", 1, FLOAT_TYPES, lower_softmax, ATTRIBUTES(OPTIONAL("axis", INT, .integer = -1)),
     .doc = "exp(x), divided by its sum along the axis."},
    {"batchnorm", 5, FLOAT_TYPES, lower_batchnorm, ATTRIBUTES(EPSILON, DATA_FORMAT)},
    {"fused_batchnorm_inference", 5, FLOAT_TYPES, lower_batchnorm,
     ATTRIBUTES(EPSILON, DATA_FORMAT)},
    {"fused_meta_batchnorm_inference", 5, FLOAT_TYPES, lower_batchnorm,
     ATTRIBUTES(EPSILON, DATA_FORMAT)},
    {"layer_norm", 1, FLOAT_TYPES, lower_layer_norm,
     ATTRIBUTES(OPTIONAL("begin_axis", INT, .integer = -1), EPSILON), .optional_operand_count = 2},
    {0},
};
