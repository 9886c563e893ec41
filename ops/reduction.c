// Reductions.
#include "ops/compose.h"
#include "ops/indices.h"

#include <math.h>

static index_var_set get_reduced_axes(const struct lowering *l) {
    int rank = l->operands[0]->shape.rank;
    index_var_set axes = lowering_get_axes(l, "axes", rank);
    return axes ? axes : INDEX_VAR_BIT(rank) - 1;
}

static struct node *apply_keep_dim(const struct lowering *l, struct node *result,
                                   index_var_set axes) {
    return lowering_get_attribute(l, "keep_dim")->as.boolean
               ? result
               : compose_squeeze(l->graph, result, axes);
}

static struct node *lower_reduce(const struct lowering *l) {
    index_var_set axes = get_reduced_axes(l);
    return apply_keep_dim(l, graph_reduce_axes(l->graph, l->op->variant, l->operands[0], axes),
                          axes);
}

static struct node *lower_mean(const struct lowering *l) {
    index_var_set axes = get_reduced_axes(l);
    return apply_keep_dim(l, compose_mean(l->graph, l->operands[0], axes), axes);
}

static struct node *lower_logical(const struct lowering *l) {
    index_var_set axes = get_reduced_axes(l);
    struct node *booleans = graph_cast(l->graph, l->operands[0], KILN_BOOL);
    return apply_keep_dim(l, graph_reduce_axes(l->graph, l->op->variant, booleans, axes), axes);
}

/// The first index that holds the extreme value. If any element is NaN, the extreme is NaN and
/// equals no element, so NaN elements are matched separately.
static struct node *lower_arg_reduce(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    int axis = lowering_get_axis(l, "axis", x->shape.rank);
    graph_add_check(graph, SIZE_AT_MOST, 1, x->shape.dims[axis],
                    "the reduced axis cannot be empty");
    struct node *is_extreme =
        compose_binary(graph, ELEMENTWISE_EQUAL, x,
                       graph_reduce_axes(graph, l->op->variant, x, INDEX_VAR_BIT(axis)));
    if (dtype_is_floating(x->dtype))
        is_extreme = graph_add_binary(graph, ELEMENTWISE_OR, is_extreme,
                                      graph_add_binary(graph, ELEMENTWISE_NOT_EQUAL, x, x));
    struct node *indices =
        compose_iota(graph, select_index_dtype(x->shape.dims[axis]), &x->shape, axis);
    struct node *candidates =
        graph_select(graph, is_extreme, indices, compose_full_like(graph, indices, INFINITY));
    struct node *first = graph_reduce_axes(graph, ELEMENTWISE_MIN, candidates, INDEX_VAR_BIT(axis));
    return apply_keep_dim(l, graph_cast(graph, first, KILN_I64), INDEX_VAR_BIT(axis));
}

#define KEEP_DIM OPTIONAL("keep_dim", BOOL, .boolean = false)
#define REDUCTION ATTRIBUTES(OPTIONAL_INTS("axes"), KEEP_DIM)
#define ARG_REDUCTION ATTRIBUTES(OPTIONAL("axis", INT, .integer = -1), KEEP_DIM)

const struct op reduction_ops[] = {
    {"reduce_sum", 1, NUMERIC_TYPES, lower_reduce, ELEMENTWISE_ADD, REDUCTION,
     .doc = "The sum over the axes. In every reduction, no axes means all of them."},
    {"reduce_prod", 1, NUMERIC_TYPES, lower_reduce, ELEMENTWISE_MUL, REDUCTION,
     .doc = "The product."},
    {"reduce_min", 1, ORDERED_TYPES, lower_reduce, ELEMENTWISE_MIN, REDUCTION,
     .doc = "The minimum; for no elements, the type's highest value."},
    {"reduce_max", 1, ORDERED_TYPES, lower_reduce, ELEMENTWISE_MAX, REDUCTION,
     .doc = "The maximum; for no elements, the type's lowest value."},
    {"reduce_mean", 1, FLOAT_TYPES, lower_mean, REDUCTION, .doc = "The mean."},
    {"reduce_any", 1, ORDERED_TYPES, lower_logical, ELEMENTWISE_MAX, REDUCTION,
     .doc = "Whether any is not 0."},
    {"reduce_all", 1, ORDERED_TYPES, lower_logical, ELEMENTWISE_MIN, REDUCTION,
     .doc = "Whether none is 0."},
    {"argmax", 1, ORDERED_TYPES, lower_arg_reduce, ELEMENTWISE_MAX, ARG_REDUCTION,
     .doc = "The i64 index of the first maximum, or of the first NaN. The axis cannot be empty."},
    {"argmin", 1, ORDERED_TYPES, lower_arg_reduce, ELEMENTWISE_MIN, ARG_REDUCTION,
     .doc = "As argmax, for the minimum."},
    {0},
};
