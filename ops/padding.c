// Padding, with a constant or with the input's own elements.
#include "kiln/ops.h"
#include "ops/compose.h"

/// Returns the source index for the padding element at `distance` before the start of an axis.
static dim get_source_index(kiln_pad_mode mode, dim distance, dim size) {
    if (mode == KILN_PAD_EDGE)
        return 0;
    if (mode == KILN_PAD_WRAP)
        return dim_mod(dim_sub(size, distance), size);
    if (dim_is_provably_le(distance, dim_sub(size, 1)))
        return distance;
    dim period = dim_max(dim_mul(dim_sub(size, 1), 2), 1), phase = dim_mod(distance, period);
    return dim_min(phase, dim_sub(period, phase));
}

/// Builds `width` elements of padding. Trailing padding is the leading padding of the reversed
/// axis.
static struct node *build_border(struct graph *graph, struct node *x, int axis, kiln_pad_mode mode,
                                 dim width, bool is_trailing) {
    struct shape shape = x->shape;
    dim size = shape.dims[axis];
    graph_add_check(graph, SIZE_AT_MOST, dim_min(width, 1), size,
                    "the axis size must be at least 1 unless mode is constant");
    shape.dims[axis] = width;
    struct shape index = shape_make_identity_index(graph->dim_pool, &shape);
    dim source_index = get_source_index(
        mode, is_trailing ? dim_add(index.dims[axis], 1) : dim_sub(width, index.dims[axis]), size);
    index.dims[axis] = is_trailing ? dim_sub(dim_sub(size, 1), source_index) : source_index;
    return graph_add_view(graph, x, &shape, &index);
}

static struct node *pad_axis(const struct lowering *l, struct node *x, int axis, dim before,
                             dim after) {
    struct graph *graph = l->graph;
    dim crop_start = dim_max(dim_sub(0, before), 0);
    dim cropped_size = dim_sub(dim_add(x->shape.dims[axis], dim_min(after, 0)), crop_start);
    x = graph_slice(
        graph, x, axis, crop_start, 1,
        require_non_negative_size(graph, cropped_size,
                                  "the axis size after negative entries of before and after are "
                                  "cropped cannot be negative"));
    before = dim_max(before, 0);
    after = dim_max(after, 0);
    kiln_pad_mode mode = lowering_get_choice(l, "mode");
    if (mode == KILN_PAD_CONSTANT) {
        double value =
            require_representable(lowering_get_attribute(l, "value")->as.real, x->dtype, "value");
        return graph_pad(graph, x, axis, before, after, scalar_from_double(value, x->dtype));
    }
    struct node *concat_inputs[] = {build_border(graph, x, axis, mode, before, false), x, NULL};
    concat_inputs[2] = build_border(graph, x, axis, mode, after, true);
    return graph_concat(graph, concat_inputs, COUNT_OF(concat_inputs), axis);
}

static struct node *lower_pad(const struct lowering *l) {
    struct node *x = l->operands[0];
    kiln_ints before = lowering_get_attribute(l, "before")->as.ints,
              after = lowering_get_attribute(l, "after")->as.ints;
    REQUIRE(before.count == x->shape.rank && after.count == x->shape.rank,
            "before has length %d and after has length %d, but both must equal the input rank, %d",
            before.count, after.count, x->shape.rank);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (before.at[axis] != 0 || after.at[axis] != 0)
            x = pad_axis(l, x, axis, before.at[axis], after.at[axis]);
    return x;
}

const struct op padding_ops[] = {
    {"pad", 1, ANY_TYPE, lower_pad,
     ATTRIBUTES(REQUIRED("before", INTS), REQUIRED("after", INTS),
                CHOICE("mode", "constant", "reflect|edge|wrap"),
                OPTIONAL("value", REAL, .real = 0))},
    {0},
};
