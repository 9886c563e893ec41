// Matrix products.
#include "ops/compose.h"

#include <inttypes.h>

static struct shape get_batch_shape(const struct node *x) {
    return shape_from_dims(x->shape.dims, x->shape.rank - 2);
}

/// Broadcasts the batch axes of `x` to `batch`, but keeps the sizes that are statically 1.
static struct node *broadcast_batch(struct graph *graph, struct node *x,
                                    const struct shape *batch) {
    struct shape shape = *batch;
    int rank_difference = batch->rank + 2 - x->shape.rank;
    for (int axis = 0; axis < batch->rank; axis++)
        if (axis < rank_difference || x->shape.dims[axis - rank_difference] == 1)
            shape.dims[axis] = 1;
    shape_append(&shape, x->shape.dims[x->shape.rank - 2]);
    shape_append(&shape, x->shape.dims[x->shape.rank - 1]);
    return graph_broadcast(graph, x, &shape);
}

static struct node *transpose_matrix(struct graph *graph, struct node *x) {
    return graph_move_axis(graph, x, x->shape.rank - 1, x->shape.rank - 2);
}

/// [..., M, K] times [..., K, N].
static struct node *build_matmul(struct graph *graph, struct node *a, struct node *b) {
    struct shape batch_a = get_batch_shape(a), batch_b = get_batch_shape(b);
    struct shape shape = broadcast_shapes(graph, &batch_a, &batch_b);
    a = broadcast_batch(graph, a, &shape);
    b = broadcast_batch(graph, b, &shape);
    int row_axis = shape.rank, column_axis = row_axis + 1;
    dim k = a->shape.dims[column_axis], b_k = b->shape.dims[row_axis];
    graph_add_check(graph, SIZES_EQUAL, k, b_k,
                    "the column count of a must equal the row count of b");
    shape_append(&shape, a->shape.dims[row_axis]);
    shape_append(&shape, b->shape.dims[column_axis]);

    // With one column there is nothing to tile, so it is faster to vectorise along the reduction.
    if (k == b_k && k == 1)
        return compose_binary(graph, ELEMENTWISE_MUL, a, b);
    if (k == b_k && shape.dims[column_axis] == 1)
        return graph_reduce_axes(
            graph, ELEMENTWISE_ADD,
            compose_binary(graph, ELEMENTWISE_MUL, a, transpose_matrix(graph, b)),
            INDEX_VAR_BIT(column_axis));

    struct access access = {.index = {shape_make_identity_index(graph->dim_pool, &a->shape),
                                      shape_make_identity_index(graph->dim_pool, &b->shape)}};
    if (dim_is_constant(b_k))
        k = b_k;
    access.index[0].dims[column_axis] = access.index[1].dims[row_axis] =
        access_add_reduction_var(graph, &access, k, k);
    return graph_contract(graph, a, b, &shape, &access);
}

static struct node *get_matrix_operand(const struct lowering *l, int operand,
                                       const char *transpose_attribute) {
    struct node *x = l->operands[operand];
    REQUIRE(x->shape.rank > 0, "operand %d has rank 0, but must have rank 1 or more: use multiply",
            operand);
    if (x->shape.rank > 1)
        return lowering_get_attribute(l, transpose_attribute)->as.boolean
                   ? transpose_matrix(l->graph, x)
                   : x;
    struct shape shape = {2, {1, 1}};
    shape.dims[!operand] = x->shape.dims[0];
    return graph_reshape(l->graph, x, &shape);
}

static struct node *lower_matmul(const struct lowering *l) {
    struct node *a = get_matrix_operand(l, 0, "transpose_a");
    struct node *product = build_matmul(l->graph, a, get_matrix_operand(l, 1, "transpose_b"));
    double alpha =
        require_representable(lowering_get_attribute(l, "alpha")->as.real, a->dtype, "alpha");
    return alpha == 1 ? product : compose_with_scalar(l->graph, ELEMENTWISE_MUL, product, alpha);
}

static struct node *lower_quantized_matmul(const struct lowering *l) {
    struct node *a = get_matrix_operand(l, 0, "transpose_a");
    struct node *product = build_matmul(l->graph, a, get_matrix_operand(l, 1, "transpose_b"));
    struct node marked = *product;
    marked.allows_int8 = true;
    return product->kind == NODE_CONTRACT ? graph_add_node(l->graph, &marked) : product;
}

/// Flattens `operand` to a matrix: the axes before attribute `name` become rows, the rest columns.
static struct node *flatten_operand(const struct lowering *l, int operand, const char *name) {
    struct node *x = l->operands[operand];
    int64_t split_axis = lowering_get_integer(l, name);
    REQUIRE(split_axis >= 1 && split_axis < x->shape.rank,
            "%s is %" PRId64 ", but must be at least 1 and less than the operand's rank, %d", name,
            split_axis, x->shape.rank);
    struct shape shape = {2,
                          {shape_get_product(&x->shape, 0, (int)split_axis),
                           shape_get_product(&x->shape, (int)split_axis, x->shape.rank)}};
    return graph_reshape(l->graph, x, &shape);
}

static struct node *lower_mul(const struct lowering *l) {
    struct node *a = flatten_operand(l, 0, "x_num_col_dims");
    return build_matmul(l->graph, a, flatten_operand(l, 1, "y_num_col_dims"));
}

static struct node *lower_mulbias(const struct lowering *l) {
    struct node *product = lower_mul(l);
    const struct shape *b = &l->operands[1]->shape;
    struct shape shape =
        shape_from_dims(l->operands[0]->shape.dims, (int)lowering_get_integer(l, "x_num_col_dims"));
    append_axes(&shape, b, (int)lowering_get_integer(l, "y_num_col_dims"), b->rank);
    product = graph_reshape(l->graph, product, &shape);
    return graph_add_binary(l->graph, ELEMENTWISE_ADD, product,
                            broadcast_to_shape(l->graph, l->operands[2], &shape, NULL));
}

#define FLATTEN_ATTRIBUTES                                                                         \
    ATTRIBUTES(OPTIONAL("x_num_col_dims", INT, .integer = 1),                                      \
               OPTIONAL("y_num_col_dims", INT, .integer = 1))

const struct op matmul_ops[] = {
    {"mul", 2, NUMERIC_TYPES, lower_mul, FLATTEN_ATTRIBUTES,
     .doc = "[M, K] times [K, N]. M is a's first `x_num_col_dims` axes, and K is b's first "
            "`y_num_col_dims`."},
    {"mulbias", 3, NUMERIC_TYPES, lower_mulbias, FLATTEN_ATTRIBUTES, .operand_names = "a b bias",
     .doc = "As mul, with the axes of M and N left unflattened, plus a bias that broadcasts to "
            "the result."},
    {"matmul", 2, NUMERIC_TYPES, lower_matmul,
     ATTRIBUTES(OPTIONAL("transpose_a", BOOL, .boolean = false),
                OPTIONAL("transpose_b", BOOL, .boolean = false),
                OPTIONAL("alpha", REAL, .real = 1)),
     .doc = "alpha * a * b over the last two axes, each optionally transposed; the others "
            "broadcast. A 1-D `a` is a row and a 1-D `b` is a column, and that axis of size 1 "
            "stays in the result."},
    {"quantized_matmul", 2, 1 << KILN_F32, lower_quantized_matmul,
     ATTRIBUTES(OPTIONAL("transpose_a", BOOL, .boolean = false),
                OPTIONAL("transpose_b", BOOL, .boolean = false)),
     .doc = "As matmul, but if `b` is dequantised from 4-bit constants in blocks, each such block "
            "of a row of `a` may be rounded to 8 bits. That is faster, and less accurate."},
    {0},
};
