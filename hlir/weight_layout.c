#include "hlir/weight_layout.h"

#include "hlir/view.h"

struct shape contraction_get_batch_shape(const struct node *contraction) {
    struct shape shape = contraction->shape;
    index_var_set weight_vars = shape_get_index_vars(&contraction->access->index[1]);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(weight_vars & INDEX_VAR_BIT(axis)) || axis == shape.rank - 1)
            shape.dims[axis] = 1;
    return shape;
}

struct node *graph_arrange_by_k(struct graph *graph, const struct node *contraction,
                                struct node *x) {
    const struct access *access = contraction->access;
    int column_axis = contraction->shape.rank - 1;
    struct shape batch = contraction_get_batch_shape(contraction),
                 shape = {1, {shape_count_elements(&batch)}};
    for (int i = 0; i < access->reduction_extents.rank; i++)
        shape_append(&shape, access->reduction_extents.dims[i]);
    shape_append(&shape, contraction->shape.dims[column_axis]);

    struct shape identity = shape_make_identity_index(graph->dim_pool, &shape),
                 index = access->index[1];
    struct shape result_index = shape_unflatten_offset(&batch, identity.dims[0]);
    struct shape reduction_index =
        shape_from_dims(identity.dims + 1, access->reduction_extents.rank);
    result_index.dims[column_axis] = identity.dims[identity.rank - 1];
    for (int axis = 0; axis < index.rank; axis++)
        index.dims[axis] = access_substitute(index.dims[axis], &result_index, &reduction_index);
    return graph_add_view(graph, x, &shape, &index);
}
