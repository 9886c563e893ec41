#include "ops/compose.h"

#include "base/text.h"

static bool is_never_one(dim size) {
    return dim_is_constant(size) || dim_get_lower_bound(size) > 1 || dim_mod(size, 2) == 0;
}

/// The broadcast of sizes `a` and `b`: the one that is not 1, even if it is 0.
static dim get_broadcast_size(dim a, dim b) {
    return dim_mul(dim_max(a, b), dim_min(dim_min(a, b), 1));
}

/// Whether `size` is already a broadcast with `other`, so that another one would not change it.
static bool is_broadcast_with(dim size, dim other) {
    if (size == other || !dim_has_kind(size, DIM_PRODUCT))
        return size == other;
    dim maximum = dim_has_kind(dim_get_node(size)->a, DIM_MAX) ? dim_get_node(size)->a
                                                               : dim_get_node(size)->b;
    if (!dim_has_kind(maximum, DIM_MAX))
        return false;
    dim a = dim_get_node(maximum)->a, b = dim_get_node(maximum)->b;
    return get_broadcast_size(a, b) == size &&
           (is_broadcast_with(a, other) || is_broadcast_with(b, other));
}

static dim broadcast_sizes(struct graph *graph, dim a, dim b) {
    static const char rule[] = "sizes must be equal, or 1, to broadcast";
    if (a == b || a == 1 || b == 1)
        return a == 1 ? b : a;
    dim size = dim_is_constant(b) || (!dim_is_constant(a) && !is_never_one(a)) ? b : a;
    if (!is_never_one(size))
        size = is_broadcast_with(a, b) ? a : is_broadcast_with(b, a) ? b : get_broadcast_size(a, b);
    graph_add_check(graph, SIZE_BROADCASTS, a, size, rule);
    graph_add_check(graph, SIZE_BROADCASTS, b, size, rule);
    return size;
}

struct shape broadcast_shapes(struct graph *graph, const struct shape *a, const struct shape *b) {
    struct shape shape = a->rank > b->rank ? *a : *b;
    for (int offset = 1; offset <= a->rank && offset <= b->rank; offset++)
        shape.dims[shape.rank - offset] =
            broadcast_sizes(graph, a->dims[a->rank - offset], b->dims[b->rank - offset]);
    return shape;
}

struct node *compose_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                            struct node *b) {
    struct shape shape = broadcast_shapes(graph, &a->shape, &b->shape);
    a = graph_broadcast(graph, a, &shape);
    return graph_add_binary(graph, op, a, graph_broadcast(graph, b, &shape));
}

struct node *compose_full_like(struct graph *graph, const struct node *prototype, double value) {
    return graph_add_splat(graph, prototype->dtype, &prototype->shape,
                           scalar_from_double(value, prototype->dtype));
}

struct node *compose_with_scalar(struct graph *graph, enum elementwise_op op, struct node *x,
                                 double value) {
    return graph_add_binary(graph, op, x, compose_full_like(graph, x, value));
}

double require_representable(double value, kiln_dtype dtype, const char *name) {
    // 2^63 saturates to a number that rounds back to it.
    bool is_exact = value < 0x1p63 && (double)scalar_from_double(value, dtype).integer == value;
    REQUIRE(dtype_is_floating(dtype) || is_exact, "%s is %s, which %s cannot represent: use cast",
            name, format_double(value), kiln_dtype_name(dtype));
    return value;
}

struct node *compose_clamp(struct graph *graph, struct node *x, double low, double high) {
    return compose_with_scalar(graph, ELEMENTWISE_MIN,
                               compose_with_scalar(graph, ELEMENTWISE_MAX, x, low), high);
}

struct node *compose_reciprocal(struct graph *graph, struct node *x) {
    return graph_add_binary(graph, ELEMENTWISE_DIV, compose_full_like(graph, x, 1), x);
}

struct node *compose_mean(struct graph *graph, struct node *x, index_var_set axes) {
    dim count = 1;
    FOR_EACH_INDEX_VAR (axis, axes)
        count = dim_mul(count, x->shape.dims[axis]);
    struct node *sum = graph_reduce_axes(graph, ELEMENTWISE_ADD, x, axes);
    return graph_add_binary(graph, ELEMENTWISE_DIV, sum,
                            graph_add_index(graph, x->dtype, &sum->shape, count));
}

struct node *compose_squeeze(struct graph *graph, struct node *x, index_var_set axes) {
    struct shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes & INDEX_VAR_BIT(axis)))
            shape_append(&shape, x->shape.dims[axis]);
    return graph_reshape(graph, x, &shape);
}

struct node *broadcast_along_axis(struct graph *graph, struct node *vector, const struct node *x,
                                  int axis) {
    require_rank(vector, 1, "each per-channel operand");
    graph_add_check(graph, SIZES_EQUAL, vector->shape.dims[0], x->shape.dims[axis],
                    "a per-channel operand's length must equal the input's channel count");
    struct shape index = {1, {dim_make_index_var(graph->dim_pool, axis, x->shape.dims[axis])}};
    return graph_add_view(graph, vector, &x->shape, &index);
}

struct node *compose_unsqueeze(struct graph *graph, struct node *x, index_var_set axes) {
    struct shape shape = {0};
    for (int input_axis = 0; input_axis < x->shape.rank || axes >> shape.rank;)
        shape_append(&shape, axes & INDEX_VAR_BIT(shape.rank) ? 1 : x->shape.dims[input_axis++]);
    return graph_reshape(graph, x, &shape);
}

struct node *conform_to_shape(struct graph *graph, struct node *x, const struct shape *shape,
                              const char *rule) {
    REQUIRE(x->shape.rank == shape->rank, "%s (%s against %s)", rule, shape_format(&x->shape),
            shape_format(shape));
    for (int axis = 0; axis < shape->rank; axis++)
        graph_add_check(graph, SIZES_EQUAL, x->shape.dims[axis], shape->dims[axis], rule);
    struct shape index = shape_make_identity_index(graph->dim_pool, shape);
    return graph_add_view(graph, x, shape, &index);
}

struct node *compose_flip(struct graph *graph, struct node *x, int axis) {
    dim size = x->shape.dims[axis];
    return graph_slice(graph, x, axis, dim_sub(size, 1), -1, size);
}

struct node *compose_stack(struct graph *graph, struct node *const *inputs, int count, int axis) {
    struct node **unsqueezed = NEW_ARRAY(get_scratch_arena(), struct node *, count);
    for (int i = 0; i < count; i++)
        unsqueezed[i] = compose_unsqueeze(graph,
                                          conform_to_shape(graph, inputs[i], &inputs[0]->shape,
                                                           "all operands must have the same shape"),
                                          INDEX_VAR_BIT(axis));
    return graph_concat(graph, unsqueezed, count, axis);
}

void append_axes(struct shape *shape, const struct shape *source, int begin, int end) {
    for (int axis = begin; axis < end; axis++)
        shape_append(shape, source->dims[axis]);
}

struct node *broadcast_to_shape(struct graph *graph, struct node *x, const struct shape *shape,
                                const int *axes) {
    int rank_difference = shape->rank - x->shape.rank;
    REQUIRE(rank_difference >= 0, "cannot broadcast shape %s to %s, which has a lower rank",
            shape_format(&x->shape), shape_format(shape));
    for (int i = 0; i < x->shape.rank; i++)
        graph_add_check(graph, SIZE_BROADCASTS, x->shape.dims[i],
                        shape->dims[axes ? axes[i] : rank_difference + i],
                        "an operand's size must equal the target size, or be 1, to broadcast");
    return axes ? graph_broadcast_axes(graph, x, shape, axes) : graph_broadcast(graph, x, shape);
}
