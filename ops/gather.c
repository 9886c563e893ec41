// Ops that read at data-dependent indices.
#include "ops/compose.h"

#include "base/error.h"
#include "hlir/view.h"
#include "ops/indices.h"

#include <inttypes.h>

/// Selects the constant `index` along `axis`, which needs only a view.
static struct node *gather_constant_index(struct graph *graph, struct node *x, int axis,
                                          int64_t index) {
    dim size = x->shape.dims[axis];
    graph_check_index(graph, index, size, axis);
    struct node *slice =
        graph_slice(graph, x, axis, index < 0 ? dim_add(size, index) : index, 1, 1);
    return compose_squeeze(graph, slice, INDEX_VAR_BIT(axis));
}

static struct node *lower_gather(const struct lowering *l) {
    struct node *x = l->operands[0], *indices = l->operands[1];
    int axis = lowering_get_axis(l, "axis", x->shape.rank);
    scalar constant = {0};
    if (indices->shape.rank == 0 && node_is_splat(indices, &constant) &&
        dim_is_constant(constant.integer))
        return gather_constant_index(l->graph, x, axis, constant.integer);
    return compose_gather(l->graph, x,
                          normalize_indices(l->graph, indices, x->shape.dims[axis], axis), axis);
}

static struct node *lower_gather_elements(const struct lowering *l) {
    struct node *x = l->operands[0];
    int axis = lowering_get_axis(l, "axis", x->shape.rank);
    struct node *indices = normalize_element_indices(l->graph, x, l->operands[1], axis);
    struct shape index = shape_make_identity_index(l->graph->dim_pool, &indices->shape);
    return graph_gather(l->graph, x, indices, &index, axis);
}

static struct node *lower_gather_nd(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0], *indices = l->operands[1];
    int64_t batch_rank = lowering_get_integer(l, "batch_dims");
    REQUIRE(batch_rank >= 0 && batch_rank < indices->shape.rank,
            "batch_dims is %" PRId64 ", but must be in [0, %d), below the rank of indices",
            batch_rank, indices->shape.rank);
    struct node *flat_indices = flatten_index_tuples(graph, x, indices, (int)batch_rank);
    int end = (int)(batch_rank + indices->shape.dims[indices->shape.rank - 1]);
    struct shape merged = {1, {shape_get_product(&x->shape, 0, end)}};
    append_axes(&merged, &x->shape, end, x->shape.rank);
    return compose_gather(graph, graph_reshape(graph, x, &merged), flat_indices, 0);
}

static struct node *lower_one_hot(const struct lowering *l) {
    struct graph *graph = l->graph;
    dim depth = require_non_negative_size(graph, lowering_get_attribute(l, "depth")->as.integer,
                                          "depth cannot be negative");
    struct node *indices = normalize_indices(graph, l->operands[0], depth, NO_AXIS);
    struct node *iota = compose_iota(graph, indices->dtype, &(struct shape){1, {depth}}, 0);
    struct node *is_match =
        compose_binary(graph, ELEMENTWISE_EQUAL,
                       compose_unsqueeze(graph, indices, INDEX_VAR_BIT(indices->shape.rank)), iota);
    return graph_cast(graph, is_match, lowering_get_attribute(l, "dtype")->as.dtype);
}

#define AXIS ATTRIBUTES(OPTIONAL("axis", INT, .integer = 0))

const struct op gather_ops[] = {
    {"gather", 2, ANY_TYPE, lower_gather, AXIS, .operand_constraints = "xi",
     .operand_names = "x indices",
     .doc = "As NumPy's take: the axis is replaced by those of the indices."},
    {"gather_elements", 2, ANY_TYPE, lower_gather_elements, AXIS, .operand_constraints = "xi",
     .operand_names = "x indices",
     .doc =
         "As NumPy's take_along_axis: the indices have x's rank, and the result has their shape."},
    {"gather_nd", 2, ANY_TYPE, lower_gather_nd,
     ATTRIBUTES(OPTIONAL("batch_dims", INT, .integer = 0)), .operand_constraints = "xi",
     .operand_names = "x indices",
     .doc = "The indices' last axis holds tuples, each of which indexes x's leading axes. The "
            "first `batch_dims` axes are common to both, and the tuples start after them."},
    {"one_hot", 1, INTEGER_TYPES, lower_one_hot,
     ATTRIBUTES(REQUIRED("depth", INT), OPTIONAL("dtype", DTYPE, .dtype = KILN_F32)),
     .operand_names = "indices",
     .doc = "Adds a last axis of size `depth`, which is 1 at the index and 0 elsewhere."},
    {0},
};
