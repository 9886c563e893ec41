// Splits a long reduction or contraction with few outputs into partial ones that can run in
// parallel.
#include "hlir/passes/passes.h"
#include "hlir/view.h"

enum {
    MAX_CHUNKS = 32,
    CHUNK_ALIGNMENT = 4096, // In reduction iterations.
    MAX_OUTPUT_COUNT = 16,
    MIN_INPUT_ELEMENTS = 1 << 18, // Enough input to benefit from threads.

    MAX_POOLED_CHANNELS = 64, // More channels occupy several threads, a vector each.
    POOL_CHUNK_ALIGNMENT = 512,

    MIN_K_CHUNK_SIZE = 1024,
    MIN_K_CHUNKS = 8,
    // A product with few rows, or with few columns, fills only a few register tiles.
    MAX_SHORT_PRODUCT_SIZE = 64,
    MAX_NARROW_PRODUCT_SIZE = 1024,
    MAX_NARROW_COLUMN_COUNT = 32,
};

// ---- Reductions

/// Returns the axis that the outermost reduction variable reduces completely, or -1.
static int find_reduced_axis(const struct node *reduce) {
    const struct access *access = reduce->access;
    for (int axis = 0; axis < reduce->shape.rank; axis++)
        if (access->index[0].dims[axis] == access->reduction_vars.dims[0] &&
            reduce->shape.dims[axis] == 1)
            return axis;
    return -1;
}

/// Returns whether `reduce` pools a large or dynamic image with few channels, which are last.
static bool is_narrow_pool(const struct node *reduce) {
    const struct shape *shape = &reduce->shape, *extents = &reduce->access->reduction_extents;
    if (shape->rank != 4 || extents->rank != 2 || shape->dims[1] != 1 || shape->dims[2] != 1 ||
        reduce->block != TOP_BLOCK)
        return false;
    int64_t channel_count = dim_get_upper_bound(shape->dims[3]);
    return channel_count > 1 && channel_count <= MAX_POOLED_CHANNELS &&
           dim_get_upper_bound(shape_count_elements(extents)) >= MIN_INPUT_ELEMENTS / channel_count;
}

/// A dynamic extent may be short, so it is split only if there is one output, and hence no other
/// parallelism.
static bool should_split(const struct node *reduce) {
    const struct shape *extents = &reduce->access->reduction_extents;
    dim output_count = shape_count_elements(&reduce->shape),
        iteration_count = shape_count_elements(extents);
    if (shape_get_index_vars(extents) || dim_get_upper_bound(extents->dims[0]) < MAX_CHUNKS)
        return false;
    if (is_narrow_pool(reduce))
        return true;
    if (dim_get_upper_bound(output_count) > MAX_OUTPUT_COUNT)
        return false;
    return dim_is_constant(iteration_count)
               ? iteration_count >= MIN_INPUT_ELEMENTS / MAX_OUTPUT_COUNT &&
                     iteration_count * dim_get_upper_bound(output_count) >= MIN_INPUT_ELEMENTS
               : output_count == 1 && reduce->block == TOP_BLOCK;
}

static struct node *split_reduction(struct graph *graph, const struct node *old,
                                    struct node **operands) {
    if (!should_split(old) || find_reduced_axis(old) < 0)
        return NULL;
    int axis = find_reduced_axis(old);
    struct shape shape = old->shape;
    struct access access = *old->access;
    dim extent = access.reduction_extents.dims[0],
        inner_size = shape_get_product(&access.reduction_extents, 1, access.reduction_extents.rank);
    dim alignment = dim_ceil_div(is_narrow_pool(old) ? POOL_CHUNK_ALIGNMENT : CHUNK_ALIGNMENT,
                                 dim_max(inner_size, 1));
    dim chunk_size =
        dim_mul(dim_max(dim_ceil_div(extent, dim_mul(alignment, MAX_CHUNKS)), 1), alignment);
    shape.dims[axis] = dim_ceil_div(extent, chunk_size);
    dim start = dim_mul(dim_make_index_var(graph->dim_pool, axis, shape.dims[axis]), chunk_size);
    access.reduction_vars.dims[0] =
        dim_make_index_var(graph->dim_pool, FIRST_REDUCTION_VAR, dim_max(chunk_size, 2));
    access.reduction_extents.dims[0] = dim_clamp(dim_sub(extent, start), 0, chunk_size);
    access.index[0].dims[axis] = dim_add(start, access.reduction_vars.dims[0]);
    return graph_reduce_axes(graph, old->op,
                             graph_reduce(graph, old->op, operands[0], &shape, &access),
                             INDEX_VAR_BIT(axis));
}

// ---- Contractions

/// Returns the axis of `operand` that the only reduction variable of `contraction` covers, or -1.
static int find_k_axis(const struct node *contraction, int operand) {
    const struct access *access = contraction->access;
    int k_axis = -1;
    for (int axis = 0; axis < access->index[operand].rank; axis++) {
        dim index = access->index[operand].dims[axis];
        if (!(dim_get_index_vars(index) & INDEX_VAR_BIT(FIRST_REDUCTION_VAR)))
            continue;
        if (k_axis >= 0 || index != access->reduction_vars.dims[0] ||
            contraction->operands[operand]->shape.dims[axis] != access->reduction_extents.dims[0])
            return -1;
        k_axis = axis;
    }
    return k_axis;
}

/// Narrow weights are not split, since their decoding follows blocks of k.
static bool can_split_k(const struct node *contraction) {
    const struct shape *extents = &contraction->access->reduction_extents;
    for (int i = 0; i < 2; i++)
        if (contraction->operands[i]->shape.rank == MAX_RANK)
            return false;
    return contraction->dtype == KILN_F32 && contraction->shape.rank < MAX_RANK &&
           extents->rank == 1 && dim_is_constant(extents->dims[0]) &&
           !contraction_is_depthwise(contraction) &&
           !node_widens_weights(node_get_source(contraction->operands[1])) &&
           find_k_axis(contraction, 0) >= 0 && find_k_axis(contraction, 1) >= 0;
}

/// A dynamic row count may be large. The partial sums then cost little beside the first operand,
/// as long as the columns are few.
static bool has_few_register_tiles(const struct shape *shape) {
    dim size = shape_count_elements(shape);
    int64_t min_size = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        min_size = dim_mul(min_size, dim_get_lower_bound(dim_max(shape->dims[axis], 1)));
    return dim_get_upper_bound(size) <= MAX_SHORT_PRODUCT_SIZE ||
           (dim_get_upper_bound(shape->dims[shape->rank - 1]) <= MAX_NARROW_COLUMN_COUNT &&
            min_size <= MAX_NARROW_PRODUCT_SIZE);
}

/// Returns the largest suitable divisor of `k_size`, or 0.
static int64_t count_k_chunks(int64_t k_size) {
    for (int64_t count = MAX_CHUNKS; count >= MIN_K_CHUNKS; count--)
        if (k_size % count == 0 && k_size / count >= MIN_K_CHUNK_SIZE)
            return count;
    return 0;
}

/// Returns `shape` with `value` inserted before `axis`.
static struct shape insert_axis(const struct shape *shape, int axis, dim value) {
    struct shape result = shape_from_dims(shape->dims, axis);
    shape_append(&result, value);
    for (; axis < shape->rank; axis++)
        shape_append(&result, shape->dims[axis]);
    return result;
}

/// Makes the chunks of k a batch of products, on a new first axis, and sums that.
static struct node *split_contraction(struct graph *graph, const struct node *old,
                                      struct node **operands) {
    int64_t chunk_count =
        can_split_k(old) ? count_k_chunks(old->access->reduction_extents.dims[0]) : 0;
    if (chunk_count == 0 || !has_few_register_tiles(&old->shape))
        return NULL;
    int64_t chunk_size = old->access->reduction_extents.dims[0] / chunk_count;
    struct shape shape = insert_axis(&old->shape, 0, chunk_count);
    struct shape identity = shape_make_identity_index(graph->dim_pool, &shape);
    struct shape old_index = shape_from_dims(identity.dims + 1, old->shape.rank);
    struct access access = {
        .reduction_vars = {1,
                           {dim_make_index_var(graph->dim_pool, FIRST_REDUCTION_VAR, chunk_size)}},
        .reduction_extents = {1, {chunk_size}}};
    struct node *chunks[2];
    for (int i = 0; i < 2; i++) {
        int k_axis = find_k_axis(old, i);
        struct shape index = old->access->index[i];
        for (int axis = 0; axis < index.rank; axis++)
            index.dims[axis] =
                access_substitute(index.dims[axis], &old_index, &access.reduction_vars);
        access.index[i] = insert_axis(&index, k_axis, identity.dims[0]);
        struct shape chunked_shape = insert_axis(&operands[i]->shape, k_axis, chunk_count);
        chunked_shape.dims[k_axis + 1] = chunk_size;
        chunks[i] = graph_reshape(graph, operands[i], &chunked_shape);
    }
    struct node *partial_sums = graph_contract(graph, chunks[0], chunks[1], &shape, &access);
    return graph_reshape(graph,
                         graph_reduce_axes(graph, ELEMENTWISE_ADD, partial_sums, INDEX_VAR_BIT(0)),
                         &old->shape);
}

static struct node *split_node(struct rewriter *rewriter, const struct node *old,
                               struct node **operands) {
    if (old->binding_time != RUN_TIME || (old->kind != NODE_REDUCE && old->kind != NODE_CONTRACT))
        return NULL;
    return (old->kind == NODE_REDUCE ? split_reduction : split_contraction)(rewriter->graph, old,
                                                                            operands);
}

void split_reductions(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, split_node, NULL);
}
