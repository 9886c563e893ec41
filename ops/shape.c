// Ops that rearrange, repeat or join whole tensors.
#include "ops/compose.h"

static struct node *lower_reshape(const struct lowering *l) {
    struct node *x = l->operands[0];
    kiln_ints requested = lowering_get_attribute(l, "shape")->as.ints;
    struct shape shape = shape_from_dims(requested.at, requested.count), uncopied_shape = x->shape;
    int inferred_axis = -1;
    dim known_product = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == -1) {
            REQUIRE(inferred_axis < 0, "shape is %s, but only one entry can be -1",
                    dims_format(requested.at, requested.count));
            inferred_axis = axis;
        } else if (shape.dims[axis] == 0) {
            REQUIRE(axis < x->shape.rank,
                    "shape[%d] is 0, which copies an input size, but x has rank %d", axis,
                    x->shape.rank);
            shape.dims[axis] = x->shape.dims[axis];
            uncopied_shape.dims[axis] =
                1; // Excluded from both products, so that an empty batch can be reshaped.
        } else {
            shape.dims[axis] = require_non_negative_size(
                l->graph, shape.dims[axis], "an entry of shape cannot be negative, except for -1");
            known_product = dim_mul(known_product, shape.dims[axis]);
        }
    }
    if (inferred_axis >= 0)
        shape.dims[inferred_axis] = dim_div(shape_count_elements(&uncopied_shape), known_product);
    graph_add_check(l->graph, SIZES_EQUAL, shape_count_elements(&x->shape),
                    shape_count_elements(&shape),
                    "x and shape must have the same number of elements");
    return graph_reshape(l->graph, x, &shape);
}

static struct node *lower_transpose(const struct lowering *l) {
    struct node *x = l->operands[0];
    kiln_ints list = lowering_get_attribute(l, "order")->as.ints;
    REQUIRE(lowering_get_axes(l, "order", x->shape.rank) == INDEX_VAR_BIT(x->shape.rank) - 1,
            "order is %s, but must list all %d axes", dims_format(list.at, list.count),
            x->shape.rank);
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < list.count; axis++)
        order[axis] = normalize_op_axis(list.at[axis], list.count, "order");
    return graph_transpose(l->graph, x, order);
}

static struct node *lower_concat(const struct lowering *l) {
    struct shape shape = l->operands[0]->shape;
    int axis = lowering_get_axis(l, "axis", shape.rank);
    struct node **inputs = NEW_ARRAY(get_scratch_arena(), struct node *, l->operand_count);
    for (int i = 0; i < l->operand_count; i++) {
        require_rank(l->operands[i], shape.rank, "each operand");
        shape.dims[axis] = l->operands[i]->shape.dims[axis];
        inputs[i] = conform_to_shape(l->graph, l->operands[i], &shape,
                                     "operand sizes may differ only along the concatenation axis");
    }
    return graph_concat(l->graph, inputs, l->operand_count, axis);
}

static struct node *lower_stack(const struct lowering *l) {
    int axis = lowering_get_axis(l, "axis", l->operands[0]->shape.rank + 1);
    return compose_stack(l->graph, l->operands, l->operand_count, axis);
}

static struct node *lower_expand_dims(const struct lowering *l) {
    struct node *x = l->operands[0];
    int added_count = lowering_get_attribute(l, "axes")->as.ints.count;
    if (added_count > MAX_RANK - x->shape.rank)
        fail(
            KILN_UNSUPPORTED,
            "x has rank %d and axes has length %d, so the result would exceed the limit of %d axes",
            x->shape.rank, added_count, MAX_RANK);
    return compose_unsqueeze(l->graph, x,
                             lowering_get_axes(l, "axes", x->shape.rank + added_count));
}

static struct node *lower_squeeze(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct shape shape = x->shape;
    index_var_set requested_axes = lowering_get_axes(l, "axes", shape.rank), axes = requested_axes;
    for (int axis = 0; axis < shape.rank; axis++) {
        axes |= !requested_axes && shape.dims[axis] == 1 ? INDEX_VAR_BIT(axis) : 0;
        shape.dims[axis] = axes & INDEX_VAR_BIT(axis) ? 1 : shape.dims[axis];
    }
    return compose_squeeze(
        l->graph, conform_to_shape(l->graph, x, &shape, "each axis in axes must have size 1"),
        axes);
}

static struct node *lower_broadcast(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct shape shape =
        lowering_get_shape(l, "out_shape", "an entry of out_shape cannot be negative");
    kiln_ints list = lowering_get_attribute(l, "broadcast_axes")->as.ints;
    REQUIRE(list.count == 0 || list.count == x->shape.rank,
            "broadcast_axes has length %d, but must be empty or equal the input rank, %d",
            list.count, x->shape.rank);
    lowering_get_axes(l, "broadcast_axes", shape.rank); // Checks that they are distinct.
    int axes[MAX_RANK] = {0};
    for (int i = 0; i < list.count; i++)
        axes[i] = normalize_op_axis(list.at[i], shape.rank, "broadcast_axes");
    return broadcast_to_shape(l->graph, x, &shape, list.count ? axes : NULL);
}

static struct node *lower_tile(const struct lowering *l) {
    struct shape repeats =
        lowering_get_shape(l, "repeats", "an entry of repeats cannot be negative");
    struct node *x = l->operands[0];
    if (repeats.rank > x->shape.rank)
        x = compose_unsqueeze(l->graph, x, INDEX_VAR_BIT(repeats.rank - x->shape.rank) - 1);
    struct shape shape = x->shape;
    for (int offset = 1; offset <= repeats.rank; offset++)
        shape.dims[shape.rank - offset] =
            dim_mul(shape.dims[shape.rank - offset], repeats.dims[repeats.rank - offset]);
    struct shape index = shape_make_identity_index(l->graph->dim_pool, &shape);
    for (int axis = 0; axis < shape.rank; axis++)
        index.dims[axis] = dim_mod(index.dims[axis], x->shape.dims[axis]);
    return graph_add_view(l->graph, x, &shape, &index);
}

const struct op shape_ops[] = {
    {"reshape", 1, ANY_TYPE, lower_reshape, ATTRIBUTES(REQUIRED("shape", INTS)),
     .doc = "The same elements in another shape. A 0 copies the size at that index, and a "
            "single -1 is inferred."},
    {"transpose", 1, ANY_TYPE, lower_transpose, ATTRIBUTES(REQUIRED("order", INTS)),
     .doc = "The result's axis i is x's axis order[i]."},
    {"concat", VARIADIC, ANY_TYPE, lower_concat, ATTRIBUTES(OPTIONAL("axis", INT, .integer = 0)),
     .operand_names = "pieces", .doc = "Concatenates tensors along an axis."},
    {"stack", VARIADIC, ANY_TYPE, lower_stack, ATTRIBUTES(OPTIONAL("axis", INT, .integer = 0)),
     .operand_names = "pieces", .doc = "Concatenates tensors of equal shape along a new axis."},
    {"expand_dims", 1, ANY_TYPE, lower_expand_dims, ATTRIBUTES(REQUIRED("axes", INTS)),
     .doc = "Inserts axes of size 1 at the given indices of the result."},
    {"squeeze", 1, ANY_TYPE, lower_squeeze, ATTRIBUTES(OPTIONAL_INTS("axes")),
     .doc = "Removes axes of size 1. No axes means all whose size is statically 1."},
    {"primitive_broadcast_to", 1, ANY_TYPE, lower_broadcast,
     ATTRIBUTES(REQUIRED("out_shape", INTS), OPTIONAL_INTS("broadcast_axes")),
     .doc =
         "x's axis i becomes axis broadcast_axes[i]. With none given, the last axes are aligned."},
    {"tile", 1, ANY_TYPE, lower_tile, ATTRIBUTES(REQUIRED("repeats", INTS)),
     .doc = "Repeats each axis. The shorter of the shape and `repeats` gains leading ones."},
    {0},
};
