// Ops that slice, split or reverse axes.
#include "ops/slicing.h"

#include "base/error.h"
#include "hlir/view.h"
#include "ops/compose.h"

#define OPEN_BOUND ((int64_t)1 << 60) // Larger than any size.
#define MAX_STEP ((int64_t)1 << 46) // Equivalent to any larger step, and cannot overflow.

/// Counts a negative `bound` from the end. A bound beyond any size becomes `size` or -1.
static dim normalize_bound(dim bound, dim size) {
    if (dim_get_lower_bound(bound) >= OPEN_BOUND || dim_get_upper_bound(bound) <= -OPEN_BOUND)
        return dim_get_lower_bound(bound) > 0 ? size : -1;
    return dim_add(bound, dim_mul(dim_clamp(dim_sub(0, bound), 0, 1), size));
}

/// The length of [low, high) within [0, size). With constant bounds, `size` occurs only once in
/// this form, so the expression stays small when a tensor is sliced repeatedly.
static dim get_overlap_length(dim low, dim high, dim size) {
    return dim_max(dim_min(dim_min(dim_sub(high, low), dim_sub(size, low)), dim_min(high, size)),
                   0);
}

struct slice_range get_slice_range(const struct lowering *l, const struct shape *shape, int entry) {
    kiln_ints axes = lowering_get_attribute(l, "axes")->as.ints,
              strides = lowering_get_attribute(l, "strides")->as.ints;
    struct slice_range range = {
        normalize_op_axis(axes.count ? axes.at[entry] : entry, shape->rank, "axes")};
    range.step = strides.count ? require_constant_dim(strides.at[entry], "strides") : 1;
    REQUIRE(range.step != 0, "strides[%d] is 0, but must be non-zero", entry);
    range.step = dim_clamp(range.step, -MAX_STEP, MAX_STEP);
    dim size = shape->dims[range.axis];
    dim start = normalize_bound(lowering_get_attribute(l, "starts")->as.ints.at[entry], size);
    dim end = normalize_bound(lowering_get_attribute(l, "ends")->as.ints.at[entry], size);
    bool is_forward = range.step > 0;
    dim length = is_forward ? get_overlap_length(start, end, size)
                            : get_overlap_length(dim_add(end, 1), dim_add(start, 1), size);
    range.start = is_forward ? dim_max(start, 0) : dim_min(start, dim_sub(size, 1));
    range.count = dim_ceil_div(length, is_forward ? range.step : -range.step);
    return range;
}

int count_sliced_axes(const struct lowering *l, int rank) {
    int count = lowering_get_attribute(l, "starts")->as.ints.count,
        axis_count = lowering_get_attribute(l, "axes")->as.ints.count;
    int stride_count = lowering_get_attribute(l, "strides")->as.ints.count;
    int end_count = lowering_get_attribute(l, "ends")->as.ints.count;
    REQUIRE(end_count == count && (!axis_count || axis_count == count) &&
                (!stride_count || stride_count == count),
            "starts, ends, axes and strides have lengths %d, %d, %d and %d, which must be equal; "
            "axes and strides may be empty",
            count, end_count, axis_count, stride_count);
    lowering_get_axes(l, "axes", rank); // Checks that they are distinct.
    return count;
}

static struct node *lower_slice(const struct lowering *l) {
    struct node *x = l->operands[0];
    for (int i = 0, count = count_sliced_axes(l, x->shape.rank); i < count; i++) {
        struct slice_range range = get_slice_range(l, &x->shape, i);
        x = graph_slice(l->graph, x, range.axis, range.start, range.step, range.count);
    }
    return x;
}

static struct node *lower_split(const struct lowering *l) {
    static const char rule[] = "the entries of sizes must add up to the size of the split axis";
    struct node *x = l->operands[0];
    int axis = lowering_get_axis(l, "axis", x->shape.rank), inferred_count = 0;
    kiln_ints sizes = lowering_get_attribute(l, "sizes")->as.ints;
    dim remaining_size = x->shape.dims[axis], start = 0;
    for (int i = 0; i < sizes.count; i++) {
        inferred_count += sizes.at[i] == -1;
        remaining_size = dim_sub(remaining_size, sizes.at[i] == -1 ? 0 : sizes.at[i]);
    }
    REQUIRE(sizes.count > 0 && inferred_count <= 1,
            "sizes is %s, but must be non-empty, and only one entry can be -1",
            dims_format(sizes.at, sizes.count));
    graph_add_check(l->graph, inferred_count ? SIZE_AT_MOST : SIZES_EQUAL,
                    dim_sub(x->shape.dims[axis], remaining_size), x->shape.dims[axis], rule);
    for (int i = 0; i < sizes.count; i++) {
        dim size =
            require_non_negative_size(l->graph, sizes.at[i] == -1 ? remaining_size : sizes.at[i],
                                      "an entry of sizes cannot be negative, except for -1");
        lowering_add_result(l, graph_slice(l->graph, x, axis, start, 1, size));
        start = dim_add(start, size);
    }
    return NULL;
}

static struct node *lower_flip(const struct lowering *l) {
    struct node *x = l->operands[0];
    index_var_set axes = lowering_get_axes(l, "axes", x->shape.rank);
    FOR_EACH_INDEX_VAR (axis, axes)
        x = compose_flip(l->graph, x, axis);
    return x;
}

const struct op slicing_ops[] = {
    {"slice", 1, ANY_TYPE, lower_slice, SLICE_ATTRIBUTES,
     .doc =
         "Python's x[start:end:stride] along each of `axes`, which if empty are 0, 1 and so on. "
         "Negative bounds count from the end, and bounds are clamped: INT64_MAX, and INT64_MIN for "
         "a negative stride, leave an end open. Empty strides are all 1. The result may be empty."},
    {"split", 1, ANY_TYPE, lower_split,
     ATTRIBUTES(OPTIONAL("axis", INT, .integer = 0), REQUIRED("sizes", INTS))},
    {"flip", 1, ANY_TYPE, lower_flip, ATTRIBUTES(REQUIRED("axes", INTS)),
     .doc = "Reverses the axes."},
    {0},
};
