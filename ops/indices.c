#include "ops/indices.h"

#include "base/error.h"
#include "hlir/view.h"
#include "ops/compose.h"

#include <inttypes.h>

struct node *compose_iota(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                          int axis) {
    return graph_add_index(graph, dtype, shape,
                           dim_make_index_var(graph->dim_pool, axis, shape->dims[axis]));
}

kiln_dtype select_index_dtype(dim size) {
    return dim_get_upper_bound(size) <= INT32_MAX ? KILN_I32 : KILN_I64;
}

struct node *normalize_indices(struct graph *graph, struct node *indices, dim size, int axis) {
    if (indices->dtype != KILN_I64)
        indices = graph_cast(graph, indices, select_index_dtype(size));
    if (shape_count_elements(&indices->shape) == 0)
        return indices; // Folding would check the value of an empty splat.
    struct node *limit = graph_add_index(graph, indices->dtype, &indices->shape, size);
    if (indices->kind == NODE_ELEMENTWISE && indices->op == ELEMENTWISE_CHECK_INDEX &&
        indices->operands[1] == limit)
        return indices;
    return graph_wrap_indices(graph, indices, limit, axis);
}

struct node *compose_gather(struct graph *graph, struct node *x, struct node *indices, int axis) {
    int index_rank = indices->shape.rank, axes[MAX_RANK] = {0};
    struct shape shape = shape_from_dims(x->shape.dims, axis);
    append_axes(&shape, &indices->shape, 0, index_rank);
    append_axes(&shape, &x->shape, axis + 1, x->shape.rank);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &shape),
                 index = shape_from_dims(identity.dims, axis);
    shape_append(&index, 0);
    append_axes(&index, &identity, axis + index_rank, identity.rank);
    for (int i = 0; i < index_rank; i++)
        axes[i] = axis + i;
    return graph_gather(graph, x, graph_broadcast_axes(graph, indices, &shape, axes), &index, axis);
}

struct node *normalize_element_indices(struct graph *graph, const struct node *x,
                                       struct node *indices, int axis) {
    require_rank(indices, x->shape.rank, "indices");
    for (int other_axis = 0; other_axis < x->shape.rank; other_axis++)
        if (other_axis != axis)
            graph_add_check(graph, SIZE_AT_MOST, indices->shape.dims[other_axis],
                            x->shape.dims[other_axis],
                            "indices cannot be larger than x along any axis other than axis");
    return normalize_indices(graph, indices, x->shape.dims[axis], axis);
}

struct node *flatten_index_tuples(struct graph *graph, const struct node *x, struct node *indices,
                                  int batch_rank) {
    int last = indices->shape.rank - 1;
    REQUIRE(last >= 0, "indices has rank %d, but needs a last axis for the index tuples",
            indices->shape.rank);
    int64_t tuple_length =
        require_constant_dim(indices->shape.dims[last], "the last size of indices");
    REQUIRE(tuple_length <= x->shape.rank - batch_rank,
            "the last size of indices is %" PRId64 ", but x has only %d axes to index",
            tuple_length, x->shape.rank - batch_rank);
    for (int axis = 0; axis < batch_rank; axis++)
        graph_add_check(graph, SIZES_EQUAL, indices->shape.dims[axis], x->shape.dims[axis],
                        "indices and x must have equal sizes along the first batch_dims axes");
    struct shape shape = shape_from_dims(indices->shape.dims, last),
                 batch_shape = shape_from_dims(shape.dims, batch_rank);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &batch_shape);
    struct node *flat_index =
        graph_add_index(graph, KILN_I64, &shape, shape_flatten_index(&batch_shape, &identity));
    for (int i = 0; i < tuple_length; i++) {
        dim size = x->shape.dims[batch_rank + i];
        struct node *component =
            graph_reshape(graph, graph_slice(graph, indices, last, i, 1, 1), &shape);
        flat_index = graph_add_binary(graph, ELEMENTWISE_MUL, flat_index,
                                      graph_add_index(graph, KILN_I64, &shape, size));
        flat_index = graph_add_binary(
            graph, ELEMENTWISE_ADD, flat_index,
            normalize_indices(graph, graph_cast(graph, component, KILN_I64), size, batch_rank + i));
    }
    return flat_index;
}
