#include "hlir/view.h"

enum { MAX_COMPOSED_COMPLEXITY = 4096 };

int index_get_complexity(const struct shape *index) {
    int complexity = 1;
    for (int axis = 0; axis < index->rank; axis++)
        complexity += dim_get_complexity(index->dims[axis]);
    return complexity;
}

static struct shape slice_shape(const struct shape *shape, int from, int to) {
    return shape_from_dims(shape->dims + from, to - from);
}

/// Finds the shortest axis ranges of `a` and `b`, starting at `*a_end` and `*b_end`, that have
/// equal element counts, and advances both to the ends of the ranges. If there are none, advances
/// both to the rank.
static void match_axes(const struct shape *a, int *a_end, const struct shape *b, int *b_end) {
    for (int i = *a_end + 1; i < a->rank; i++) {
        for (int j = *b_end + 1; j < b->rank; j++) {
            dim element_count = shape_get_product(a, *a_end, i);
            if (element_count != 1 && element_count == shape_get_product(b, *b_end, j)) {
                *a_end = i;
                *b_end = j;
                return;
            }
        }
    }
    *a_end = a->rank;
    *b_end = b->rank;
}

/// Returns the index in shape `to` of element (i0, i1, ...) of shape `from`. Matching axis ranges
/// separately avoids divisions on the axes that the reshape does not change.
static struct shape make_reshape_index(struct graph *graph, const struct shape *from,
                                       const struct shape *to) {
    struct shape identity = shape_make_identity_index(graph->dim_pool, from), index = {0};
    for (int i = 0, j = 0; j < to->rank;) {
        int first_i = i, first_j = j;
        match_axes(from, &i, to, &j);
        struct shape from_range = slice_shape(from, first_i, i);
        struct shape identity_range = slice_shape(&identity, first_i, i);
        struct shape to_range = slice_shape(to, first_j, j);
        struct shape range_index =
            shape_unflatten_offset(&to_range, shape_flatten_index(&from_range, &identity_range));
        for (int axis = 0; axis < range_index.rank; axis++)
            shape_append(&index, range_index.dims[axis]);
    }
    return index;
}

static struct access make_reshape_access(struct graph *graph, const struct shape *source,
                                         const struct shape *shape) {
    return (struct access){.index = {make_reshape_index(graph, shape, source)},
                           .is_invertible = true,
                           .inverse = make_reshape_index(graph, source, shape)};
}

static bool preserves_element_order(struct graph *graph, const struct node *x,
                                    const struct shape *shape, const struct access *access) {
    struct shape identity = shape_make_identity_index(graph->dim_pool, shape);
    return (access->is_invertible ||
            shape_count_elements(shape) == shape_count_elements(&x->shape)) &&
           shape_flatten_index(&x->shape, &access->index[0]) ==
               shape_flatten_index(shape, &identity);
}

static struct access compose_accesses(const struct access *inner, const struct access *outer) {
    struct access composed = {.index = {shape_substitute_index(&inner->index[0], &outer->index[0])},
                              .is_invertible = inner->is_invertible && outer->is_invertible};
    if (composed.is_invertible)
        composed.inverse = shape_substitute_index(&outer->inverse, &inner->inverse);
    return composed;
}

static bool can_compose(const struct access *inner, const struct access *outer) {
    return (int64_t)index_get_complexity(&inner->index[0]) *
                   index_get_complexity(&outer->index[0]) <=
               MAX_COMPOSED_COMPLEXITY &&
           (int64_t)index_get_complexity(&inner->inverse) * index_get_complexity(&outer->inverse) <=
               MAX_COMPOSED_COMPLEXITY;
}

struct node *graph_add_view_with_access(struct graph *graph, struct node *x,
                                        const struct shape *shape, const struct access *requested) {
    if (shape_count_elements(shape) == 0 && x->shape.rank > 0)
        return graph_add_splat(graph, x->dtype, shape, (scalar){0});
    struct access access = *requested;
    if (x->kind == NODE_VIEW && can_compose(x->access, requested)) {
        access = compose_accesses(x->access, requested);
        x = x->operands[0];
    }
    if (preserves_element_order(graph, x, shape, &access)) {
        if (shape_equal(shape, &x->shape))
            return x;
        access = make_reshape_access(graph, &x->shape, shape);
    }
    return graph_add_node(graph, &(struct node){NODE_VIEW, x->dtype, *shape, .access = &access,
                                                .operand_count = 1, .operands = &x});
}

struct node *graph_add_view(struct graph *graph, struct node *x, const struct shape *shape,
                            const struct shape *index) {
    return graph_add_view_with_access(graph, x, shape, &(struct access){.index = {*index}});
}

struct node *graph_apply_view(struct graph *graph, const struct node *view, struct node *source) {
    return view->kind == NODE_VIEW
               ? graph_add_view_with_access(graph, source, &view->shape, view->access)
               : source;
}

struct node *graph_reshape(struct graph *graph, struct node *x, const struct shape *shape) {
    struct access access = make_reshape_access(graph, &x->shape, shape);
    return graph_add_view_with_access(graph, x, shape, &access);
}

struct node *graph_transpose(struct graph *graph, struct node *x, const int *order) {
    struct shape shape = x->shape;
    struct access access = {.index = {shape}, .is_invertible = true, .inverse = shape};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = x->shape.dims[order[axis]];
        access.index[0].dims[order[axis]] =
            dim_make_index_var(graph->dim_pool, axis, shape.dims[axis]);
        access.inverse.dims[axis] =
            dim_make_index_var(graph->dim_pool, order[axis], shape.dims[axis]);
    }
    return graph_add_view_with_access(graph, x, &shape, &access);
}

struct node *graph_inverse_transpose(struct graph *graph, struct node *x, const int *order) {
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        inverse[order[axis]] = axis;
    return graph_transpose(graph, x, inverse);
}

struct node *graph_move_axis(struct graph *graph, struct node *x, int from, int to) {
    int order[MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return graph_transpose(graph, x, order);
}

struct node *graph_broadcast_axes(struct graph *graph, struct node *x, const struct shape *shape,
                                  const int *axes) {
    struct shape index = {.rank = x->shape.rank};
    for (int axis = 0; axis < index.rank; axis++) {
        dim size = x->shape.dims[axis], target = shape->dims[axes[axis]];
        // A symbolic size gets a stride that evaluates to 0 if the size is 1.
        dim stride = size == target ? 1 : dim_clamp(dim_sub(size, 1), 0, 1);
        index.dims[axis] = dim_mul(dim_make_index_var(graph->dim_pool, axes[axis], target), stride);
    }
    return graph_add_view(graph, x, shape, &index);
}

struct node *graph_broadcast(struct graph *graph, struct node *x, const struct shape *shape) {
    if (shape_equal(&x->shape, shape))
        return x;
    int axes[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        axes[axis] = shape->rank - x->shape.rank + axis;
    return graph_broadcast_axes(graph, x, shape, axes);
}

struct node *graph_slice(struct graph *graph, struct node *x, int axis, dim start, dim step,
                         dim count) {
    struct shape shape = x->shape;
    shape.dims[axis] = count;
    struct shape index = shape_make_identity_index(graph->dim_pool, &shape);
    index.dims[axis] = dim_add(start, dim_mul(index.dims[axis], step));
    return graph_add_view(graph, x, &shape, &index);
}

dim view_get_offset(const struct graph *graph, const struct node *node) {
    if (node->kind == NODE_VIEW)
        return shape_flatten_index(&node->operands[0]->shape, &node->access->index[0]);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &node->shape);
    return shape_flatten_index(&node->shape, &identity);
}

bool node_is_reshape(const struct graph *graph, const struct node *node) {
    struct shape identity = shape_make_identity_index(graph->dim_pool, &node->shape);
    return node->kind == NODE_VIEW && node->access->is_invertible &&
           view_get_offset(graph, node) == shape_flatten_index(&node->shape, &identity);
}
