// Converters for the ops that group elements by integer ids: segments, bins and partitions.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

#include <float.h>
#include <math.h>

// ---- Segments. A converter's `variant` is a kiln_scatter_reduction, or one of these.

enum { SEGMENT_MEAN = -1, SEGMENT_SQRT_N = -2 };

static kiln_var is_nonnegative(const struct conversion *c, kiln_var x) {
    return apply_with_scalar(c, kiln_primitive_greater_equal, x, 0);
}

/// Returns max(ids) + 1, or 0 if there is no id.
static kiln_dim count_ids(const struct conversion *c, kiln_var ids) {
    kiln_var highest = kiln_reduce_max(c->p, cast_to_dtype(c, ids, KILN_I64), KILN_NO_DIMS, false);
    return kiln_dim_add(c->p, kiln_dim_max(c->p, read_scalar_as_dim(c, highest), -1), 1);
}

/// For a minimum or a maximum of floating-point numbers, TensorFlow's is finite.
static kiln_var build_identity(const struct conversion *c, kiln_dtype dtype,
                               kiln_scatter_reduction reduction) {
    if (reduction != KILN_SCATTER_MIN && reduction != KILN_SCATTER_MAX)
        return build_scalar(c, dtype, reduction == KILN_SCATTER_MULTIPLY);
    double highest = dtype == KILN_F32 ? FLT_MAX : DBL_MAX;
    if (dtype_is_floating(dtype))
        return build_scalar(c, dtype, reduction == KILN_SCATTER_MIN ? highest : -highest);
    kiln_var empty = kiln_fill_constant(c->p, dtype, KILN_SHAPE(0), 0, NULL);
    return (reduction == KILN_SCATTER_MIN ? kiln_reduce_min : kiln_reduce_max)(c->p, empty,
                                                                               KILN_NO_DIMS, false);
}

/// Reduces the slices of `data` that have equal `ids`, whose shape is a prefix of that of `data`.
/// A negative id is ignored, and one from `count` on fails the run.
static kiln_var reduce_segments(const struct conversion *c, kiln_var data, kiln_var ids,
                                kiln_dim count, kiln_scatter_reduction reduction) {
    kiln_dims shape = get_var_shape(c, data);
    shape = slice_dims(shape, get_var_rank(c, ids), shape.count);
    kiln_var initial = build_broadcast(c, build_identity(c, kiln_var_dtype(c->p, data), reduction),
                                       insert_dim(shape, 0, kiln_dim_add(c->p, count, 1)));
    kiln_var rows =
        kiln_relu(c->p, apply_with_scalar(c, kiln_add, cast_to_dtype(c, ids, KILN_I64), 1));
    return slice_axis(c, kiln_scatter(c->p, initial, rows, data, 0, reduction), 0, 1, INT64_MAX);
}

static kiln_var convert_unsorted_segments(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    kiln_dim count = get_int_operand(c, 2);
    assert_size_at_most(c, 0, count, "num_segments must not be negative");
    return reduce_segments(c, x[0], x[1], count, c->converter->variant);
}

/// The segment count is operand `count_operand`, if that is present. An empty segment's minimum,
/// maximum and mean are 0.
static kiln_var reduce_sorted_segments(const struct conversion *c, kiln_var data, kiln_var ids,
                                       int count_operand) {
    int variant = c->converter->variant;
    kiln_dims ids_shape = get_shape_of_rank(c, ids, 1);
    kiln_var previous = kiln_pad(c->p, ids, KILN_DIMS(1), KILN_DIMS(0), KILN_PAD_CONSTANT, 0);
    previous = slice_axis(c, previous, 0, 0, ids_shape.at[0]);
    kiln_assert_all(c->p, kiln_primitive_less_equal(c->p, previous, ids),
                    "segment_ids must be sorted, and must not be negative");
    kiln_dim count =
        has_operand(c, count_operand) ? get_int_operand(c, count_operand) : count_ids(c, ids);
    data = reduce_segments(c, check_axis_size(c, data, 0, ids_shape.at[0]), ids, count,
                           variant < 0 ? KILN_SCATTER_ADD : variant);
    if (variant == KILN_SCATTER_ADD || variant == KILN_SCATTER_MULTIPLY)
        return data;
    kiln_var ones = kiln_fill_constant(c->p, KILN_I32, ids_shape, 1, NULL);
    kiln_var sizes = reshape_for_broadcast(
        c, reduce_segments(c, ones, ids, count, KILN_SCATTER_ADD), 0, get_var_rank(c, data));
    kiln_var divisor =
        cast_to_dtype(c, kiln_clip(c->p, sizes, 1, INFINITY), kiln_var_dtype(c->p, data));
    if (variant < 0)
        return kiln_primitive_divide(
            c->p, data, variant == SEGMENT_SQRT_N ? kiln_primitive_sqrt(c->p, divisor) : divisor);
    return build_where(c, kiln_cast(c->p, sizes, KILN_BOOL), data, 0);
}

static kiln_var convert_segments(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return reduce_sorted_segments(c, x[0], x[1], 2);
}

static kiln_var convert_sparse_segments(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    kiln_var indices = check_index_range(c, x[1], get_axis_size(c, x[0], 0));
    return reduce_sorted_segments(c, kiln_gather(c->p, x[0], indices, 0), x[2], 3);
}

// ---- Bins

enum { WHOLE_INPUT, EACH_ROW }; // A converter's `variant`.

/// Returns `weights` in `shape`, or ones if `weights` is empty, which may be known only at run
/// time.
static kiln_var expand_weights(const struct conversion *c, kiln_var weights, kiln_dims shape) {
    kiln_program *p = c->p;
    kiln_dim weight_count = get_element_count(c, get_var_shape(c, weights));
    kiln_dim value_count = get_element_count(c, shape);
    if (weight_count == value_count)
        return reshape_exact(c, weights, shape);
    kiln_dim is_empty = kiln_dim_subtract(p, 1, kiln_dim_min(p, weight_count, 1));
    weights =
        kiln_pad(p, flatten_tensor(c, weights), KILN_DIMS(0),
                 KILN_DIMS(kiln_dim_multiply(p, value_count, is_empty)), KILN_PAD_CONSTANT, 1);
    return reshape_exact(c, weights, shape);
}

/// A value from `size` on is ignored.
static kiln_var convert_bincount(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = cast_to_dtype(c, get_operand(c, 0), KILN_I64), weights = get_operand(c, 2);
    kiln_dim size = get_int_operand(c, 1);
    assert_size_at_most(c, 0, size, "size must not be negative");
    kiln_assert_all(p, is_nonnegative(c, x), "the values to count must not be negative");
    x = c->converter->variant == EACH_ROW && get_var_rank(c, x) == 2 ? x : flatten_tensor(c, x);
    kiln_dims shape = get_var_shape(c, x);
    bool is_binary = get_bool_attribute(c, "binary_output", false);
    weights = is_binary || get_element_count(c, get_var_shape(c, weights)) == 0
                  ? build_broadcast(c, build_scalar_like(c, weights, 1), shape)
                  : expand_weights(c, weights, shape);
    shape.at[shape.count - 1] = kiln_dim_add(p, size, 1);
    kiln_var bins =
        kiln_scatter_elements(p, build_broadcast(c, build_scalar_like(c, weights, 0), shape),
                              kiln_primitive_min(p, x, build_dim_scalar(c, KILN_I64, size)),
                              weights, -1, is_binary ? KILN_SCATTER_REPLACE : KILN_SCATTER_ADD);
    return slice_axis(c, bins, shape.count - 1, 0, size);
}

// ---- Partitions

/// Returns the indices of the true elements of the vector `mask`. Their count is a constant if
/// `mask` is, which shape arithmetic relies on.
static kiln_var find_true_indices(const struct conversion *c, kiln_var mask) {
    kiln_tensor constant;
    if (!kiln_var_evaluate(c->p, mask, &constant))
        return flatten_tensor(c, kiln_nonzero(c->p, mask));
    LIST(int64_t) indices = {0};
    for (size_t i = 0; i < kiln_tensor_bytes(&constant); i++)
        if (((const uint8_t *)constant.data)[i])
            PUSH(get_scratch_arena(), indices, (int64_t)i);
    return kiln_constant(c->p, KILN_I64, KILN_SHAPE(indices.count), indices.items);
}

/// Merges the leading axes of `data`, whose sizes must be those of `ids`, into one.
static kiln_var flatten_by_ids(const struct conversion *c, kiln_var data, kiln_var ids) {
    kiln_dims sizes = get_var_shape(c, ids);
    for (int axis = 0; axis < sizes.count; axis++)
        data = check_axis_size(c, data, axis, sizes.at[axis]);
    return merge_axes(c, kiln_expand_dims(c->p, data, KILN_DIMS(0)), 0, sizes.count);
}

static kiln_var convert_partition(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    kiln_var data = flatten_by_ids(c, x[0], x[1]), ids = flatten_tensor(c, x[1]);
    int count = get_int_attribute(c, "num_partitions", 0);
    kiln_assert_all(c->p, kiln_primitive_equal(c->p, kiln_clip(c->p, ids, 0, count - 1.0), ids),
                    "partitions must be in the range [0, num_partitions)");
    for (int i = 0; i < c->op->outputs.count; i++) {
        kiln_var mask = apply_with_scalar(c, kiln_primitive_equal, ids, i);
        set_result(c, i, kiln_gather(c->p, data, find_true_indices(c, mask), 0));
    }
    return KILN_NO_VAR;
}

static kiln_var convert_stitch(const struct conversion *c) {
    int count = c->op->inputs.count / 2;
    kiln_var *indices = get_operands(c, 0, count), *parts = get_operands(c, count, count);
    for (int i = 0; i < count; i++) {
        parts[i] = flatten_by_ids(c, parts[i], indices[i]);
        indices[i] = flatten_tensor(c, indices[i]);
    }
    kiln_var rows = kiln_concat(c->p, indices, count, 0), data = kiln_concat(c->p, parts, count, 0);
    kiln_dims shape = get_var_shape(c, data);
    shape.at[0] = count_ids(c, rows);
    return kiln_scatter(c->p, build_broadcast(c, build_scalar_like(c, data, 0), shape),
                        check_index_range(c, rows, shape.at[0]), data, 0, KILN_SCATTER_REPLACE);
}

static kiln_var convert_list_difference(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    for (int i = 0; i < 2; i++)
        get_shape_of_rank(c, x[i], 1);
    kiln_var differs = kiln_primitive_not_equal(c->p, reshape_for_broadcast(c, x[0], 0, 2), x[1]);
    kiln_var indices = find_true_indices(c, kiln_reduce_all(c->p, differs, KILN_DIMS(1), false));
    set_result(c, 1,
               cast_to_dtype(c, indices, tensorflow_get_dtype_attribute(c, "out_idx", "i32")));
    return kiln_gather(c->p, x[0], indices, 0);
}

const struct converter tensorflow_segment_converters[] = {
    {"UnsortedSegmentSum", convert_unsorted_segments, .variant = KILN_SCATTER_ADD},
    {"UnsortedSegmentProd", convert_unsorted_segments, .variant = KILN_SCATTER_MULTIPLY},
    {"UnsortedSegmentMin", convert_unsorted_segments, .variant = KILN_SCATTER_MIN},
    {"UnsortedSegmentMax", convert_unsorted_segments, .variant = KILN_SCATTER_MAX},
    {"SegmentSum", convert_segments, .variant = KILN_SCATTER_ADD},
    {"SegmentProd", convert_segments, .variant = KILN_SCATTER_MULTIPLY},
    {"SegmentMin", convert_segments, .variant = KILN_SCATTER_MIN},
    {"SegmentMax", convert_segments, .variant = KILN_SCATTER_MAX},
    {"SegmentMean", convert_segments, .variant = SEGMENT_MEAN},
    {"SparseSegmentSum", convert_sparse_segments, .variant = KILN_SCATTER_ADD},
    {"SparseSegmentSumWithNumSegments", convert_sparse_segments, .variant = KILN_SCATTER_ADD},
    {"SparseSegmentMean", convert_sparse_segments, .variant = SEGMENT_MEAN},
    {"SparseSegmentMeanWithNumSegments", convert_sparse_segments, .variant = SEGMENT_MEAN},
    {"SparseSegmentSqrtN", convert_sparse_segments, .variant = SEGMENT_SQRT_N},
    {"SparseSegmentSqrtNWithNumSegments", convert_sparse_segments, .variant = SEGMENT_SQRT_N},
    {"Bincount", convert_bincount},
    {"DenseBincount", convert_bincount, .variant = EACH_ROW},
    {"DynamicPartition", convert_partition},
    {"DynamicStitch", convert_stitch},
    {"ParallelDynamicStitch", convert_stitch},
    {"ListDiff", convert_list_difference, .is_discontinuous = true},
    {0},
};
