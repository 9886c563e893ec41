#include "hlir/dot_products.h"

#include "hlir/view.h"

enum {
    MIN_DOT_LENGTH = 32,   // A shorter one does not amortise its horizontal sum.
    MIN_GEMM_LENGTH = 512, // From this length on, the GEMM is faster, as it reads several at once,
    MIN_GEMM_COLUMNS = 64, // if there are this many.
};

static bool suits_gemm(const struct node *contraction) {
    return contraction->dtype == KILN_F32 &&
           dim_get_lower_bound(contraction->access->reduction_extents.dims[0]) >= MIN_GEMM_LENGTH &&
           dim_get_upper_bound(contraction->shape.dims[contraction->shape.rank - 1]) >=
               MIN_GEMM_COLUMNS;
}

/// Returns whether each element of operand 1 is used once, and is adjacent in memory to the next
/// one of its sum.
static bool is_row_times_transpose(const struct graph *graph, const struct node *contraction) {
    const struct access *access = contraction->access;
    const struct node *b = contraction->operands[1];
    struct shape identity = shape_make_identity_index(graph->dim_pool, &contraction->shape);
    if (b->binding_time != RUN_TIME || access->reduction_extents.rank != 1 ||
        dim_get_lower_bound(access->reduction_extents.dims[0]) < MIN_DOT_LENGTH ||
        shape_get_index_vars(&identity) & ~shape_get_index_vars(&access->index[1]))
        return false;
    dim offset = dim_substitute_index(view_get_offset(graph, b), &access->index[1]), stride = 0;
    return dim_get_stride(offset, FIRST_REDUCTION_VAR, &stride) && stride == 1;
}

struct node *lower_to_dot_products(struct graph *graph, const struct node *contraction) {
    int row_axis = contraction->shape.rank - 2;
    if (row_axis < 0 || contraction->shape.dims[row_axis] != 1 ||
        !is_row_times_transpose(graph, contraction) || suits_gemm(contraction))
        return NULL;
    struct shape shape = contraction->shape;
    shape.dims[row_axis] = contraction->access->reduction_extents.dims[0];
    struct shape identity = shape_make_identity_index(graph->dim_pool, &shape);
    struct shape reduction_index = {1, {identity.dims[row_axis]}};
    struct node *factors[2];
    for (int i = 0; i < 2; i++) {
        struct shape index = contraction->access->index[i];
        for (int axis = 0; axis < index.rank; axis++)
            index.dims[axis] = access_substitute(index.dims[axis], &identity, &reduction_index);
        factors[i] = graph_add_view(graph, contraction->operands[i], &shape, &index);
    }
    return graph_reduce_axes(graph, ELEMENTWISE_ADD,
                             graph_add_binary(graph, ELEMENTWISE_MUL, factors[0], factors[1]),
                             INDEX_VAR_BIT(row_axis));
}
