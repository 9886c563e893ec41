// Converters for selecting, gathering and scattering by data.
#include "base/dim.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

#include <inttypes.h>

/// A condition of rank 1 selects whole rows.
static kiln_var convert_select(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    return kiln_select(c->p,
                       get_var_rank(c, x[0]) == 1
                           ? reshape_for_broadcast(c, x[0], 0, get_var_rank(c, x[1]))
                           : x[0],
                       x[1], x[2]);
}

static kiln_var convert_gather(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    int rank = get_var_rank(c, x[1]), batch_dims = get_int_attribute(c, "batch_dims", 0);
    batch_dims = batch_dims < 0 ? batch_dims + rank : batch_dims;
    kiln_dim axis = has_operand(c, 2) ? get_int_operand(c, 2) : batch_dims;
    kiln_var indices = check_index_range(c, x[1], get_axis_size(c, x[0], axis));
    if (batch_dims == 0)
        return kiln_gather(c->p, x[0], indices, axis);
    int gather_axis = normalize_axis(axis, get_var_rank(c, x[0]));
    kiln_var y = kiln_gather_nd(c->p, move_axis(c, x[0], gather_axis, batch_dims),
                                kiln_expand_dims(c->p, indices, KILN_DIMS(-1)), batch_dims);
    for (int i = 0; i < gather_axis - batch_dims;
         i++) // Moves the intervening axes before the index axes.
        y = move_axis(c, y, rank + i, batch_dims + i);
    return y;
}

/// The leading entries of `shape`, which the tuples along the last axis of `indices` index.
static kiln_dims get_indexed_sizes(const struct conversion *c, kiln_dims shape, kiln_var indices) {
    kiln_dim length = get_axis_size(c, indices, -1);
    if (!kiln_dim_is_constant(length))
        UNSUPPORTED_SHAPE(
            c,
            "the last axis of its indices has the dynamic size %s, so its result's rank is unknown",
            dim_format(length));
    REQUIRE(length <= shape.count, "its index tuples have %" PRId64 " entries, for a rank of %d",
            length, shape.count);
    return slice_dims(shape, 0, (int)length);
}

/// The row-major offsets in a tensor of `sizes` of the tuples along the last axis of `indices`.
/// A run fails on an entry that is negative or too large.
static kiln_var build_offsets(const struct conversion *c, kiln_var indices, kiln_dims sizes) {
    kiln_dims shape = get_var_shape(c, indices);
    kiln_var offsets =
        kiln_fill_constant(c->p, KILN_I64, slice_dims(shape, 0, shape.count - 1), 0, NULL);
    for (int i = 0; i < sizes.count; i++) {
        kiln_var size = build_dim_scalar(c, KILN_I64, sizes.at[i]);
        kiln_var entry = cast_to_dtype(c, select_index(c, indices, -1, i), KILN_I64);
        entry = kiln_check_indices(c->p, entry, size);
        offsets = i ? kiln_add(c->p, kiln_multiply(c->p, offsets, size), entry) : entry;
    }
    return offsets;
}

static kiln_var gather_tuples(const struct conversion *c, kiln_var params, kiln_var indices,
                              kiln_dims sizes) {
    kiln_dims shape = get_var_shape(c, params);
    shape = insert_dim(slice_dims(shape, sizes.count, shape.count), 0, get_element_count(c, sizes));
    kiln_var offsets = build_offsets(c, indices, sizes);
    return kiln_gather(c->p, reshape_exact(c, params, shape),
                       check_index_range(c, offsets, shape.at[0]), 0);
}

/// Gathers a slice that is in range for each tuple that is not, and replaces it with zeros.
static kiln_var gather_tuples_or_zeros(const struct conversion *c, kiln_var params,
                                       kiln_var indices, kiln_dims sizes) {
    indices = cast_to_dtype(c, indices, KILN_I64);
    kiln_var limits = kiln_dims_tensor(c->p, KILN_I64, sizes);
    kiln_var in_range = kiln_primitive_logical_and(
        c->p, apply_with_scalar(c, kiln_primitive_greater_equal, indices, 0),
        kiln_primitive_less(c->p, indices, limits));
    kiln_var slices = gather_tuples(c, params, build_where(c, in_range, indices, 0), sizes);
    kiln_var is_valid = kiln_reduce_all(c->p, in_range, KILN_DIMS(-1), false);
    kiln_dims slice_axes =
        make_arithmetic_dims(get_var_rank(c, params) - sizes.count, get_var_rank(c, is_valid), 1);
    return build_where(c, kiln_expand_dims(c->p, is_valid, slice_axes), slices, 0);
}

static kiln_var convert_gather_nd(const struct conversion *c) {
    enum { IGNORE = 3 };
    const kiln_var *x = get_operands(c, 0, 2);
    kiln_dims sizes = get_indexed_sizes(c, get_var_shape(c, x[0]), x[1]);
    int policy = GET_ENUM_ATTRIBUTE(c, "bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE");
    return (policy == IGNORE ? gather_tuples_or_zeros : gather_tuples)(c, x[0], x[1], sizes);
}

enum { SCATTER_SUBTRACT = -1 }; // Otherwise a converter's `variant` is a kiln_scatter_reduction.

static kiln_var scatter_tuples(const struct conversion *c, kiln_var x, kiln_var indices,
                               kiln_var updates) {
    GET_ENUM_ATTRIBUTE(c, "bad_indices_policy", "", "DEFAULT", "ERROR");
    kiln_dims shape = get_var_shape(c, x), sizes = get_indexed_sizes(c, shape, indices);
    kiln_dims flat_shape =
        insert_dim(slice_dims(shape, sizes.count, shape.count), 0, get_element_count(c, sizes));
    bool subtracts = c->converter->variant == SCATTER_SUBTRACT;
    x = kiln_scatter(c->p, reshape_exact(c, x, flat_shape), build_offsets(c, indices, sizes),
                     subtracts ? kiln_primitive_negative(c->p, updates) : updates, 0,
                     subtracts ? KILN_SCATTER_ADD : c->converter->variant);
    return reshape_exact(c, x, shape);
}

static kiln_var convert_tensor_scatter(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    return scatter_tuples(c, x[0], x[1], x[2]);
}

/// For bools, the sum of duplicates is their disjunction.
static kiln_var convert_scatter_nd(const struct conversion *c) {
    kiln_var updates = get_operand(c, 1);
    kiln_dtype dtype = kiln_var_dtype(c->p, updates);
    updates = dtype == KILN_BOOL ? kiln_cast(c->p, updates, KILN_I32) : widen_half(c, updates);
    kiln_var zeros = build_broadcast(c, build_scalar_like(c, updates, 0), get_dims_operand(c, 2));
    return cast_to_dtype(c, scatter_tuples(c, zeros, get_operand(c, 0), updates), dtype);
}

static kiln_var convert_invert_permutation(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim size = get_shape_of_rank(c, x, 1).at[0];
    kiln_var positions = kiln_arange(c->p, kiln_var_dtype(c->p, x), size, 0, 1);
    kiln_var inverse = kiln_scatter(c->p, positions, check_index_range(c, x, size), positions, 0,
                                    KILN_SCATTER_REPLACE);
    kiln_assert_all(c->p, kiln_primitive_equal(c->p, kiln_gather(c->p, inverse, x, 0), positions),
                    "x must not have duplicate entries");
    return inverse;
}

static kiln_var convert_sparse_to_dense(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 4);
    kiln_dims shape = get_dims_operand(c, 1);
    kiln_var indices = get_var_rank(c, x[0]) == 2 ? x[0] : reshape_for_broadcast(c, x[0], 0, 2);
    kiln_var offsets = build_offsets(c, check_axis_size(c, indices, 1, shape.count), shape);
    if (get_bool_attribute(c, "validate_indices", true)) {
        kiln_var earlier = slice_axis(c, offsets, 0, 0, -1);
        kiln_var later = slice_axis(c, offsets, 0, 1, INT64_MAX);
        kiln_assert_all(
            c->p, kiln_primitive_less(c->p, earlier, later),
            "sparse_indices must be sorted and distinct, since validate_indices is set");
    }
    kiln_var dense = build_broadcast(c, x[3], shape);
    kiln_var flat =
        kiln_scatter(c->p, flatten_tensor(c, dense), offsets, x[2], 0, KILN_SCATTER_REPLACE);
    return reshape_exact(c, flat, get_var_shape(c, dense));
}

static kiln_var convert_reverse_sequence(const struct conversion *c) {
    int batch_axis = get_int_attribute(c, "batch_dim", 0),
        time_axis = get_int_attribute(c, "seq_dim", 1);
    kiln_var x = get_operand(c, 0), lengths = cast_to_dtype(c, get_operand(c, 1), KILN_I64);
    assert_sizes_equal(c, get_axis_size(c, lengths, 0), get_axis_size(c, x, batch_axis),
                       "seq_lengths must have an entry for each index along batch_dim");
    kiln_var limit = build_dim_scalar(c, KILN_I64, get_axis_size(c, x, time_axis));
    kiln_var in_range = kiln_primitive_logical_and(
        c->p, apply_with_scalar(c, kiln_primitive_greater_equal, lengths, 0),
        kiln_primitive_less_equal(c->p, lengths, limit));
    kiln_assert_all(c->p, in_range, "seq_lengths must be from 0 to the size along seq_dim");
    return reverse_sequences(c, batch_axis, time_axis);
}

const struct converter tensorflow_index_converters[] = {
    {"Select", convert_select},
    {"SelectV2", convert_builder_op, "select"},
    {"Where", convert_builder_op, "nonzero"},
    {"Gather", convert_gather},
    {"GatherV2", convert_gather},
    {"ResourceGather", convert_gather},
    {"GatherNd", convert_gather_nd},
    {"ScatterNd", convert_scatter_nd, .variant = KILN_SCATTER_ADD},
    {"TensorScatterUpdate", convert_tensor_scatter, .variant = KILN_SCATTER_REPLACE},
    {"TensorScatterAdd", convert_tensor_scatter, .variant = KILN_SCATTER_ADD},
    {"TensorScatterSub", convert_tensor_scatter, .variant = SCATTER_SUBTRACT},
    {"TensorScatterMin", convert_tensor_scatter, .variant = KILN_SCATTER_MIN},
    {"TensorScatterMax", convert_tensor_scatter, .variant = KILN_SCATTER_MAX},
    {"InvertPermutation", convert_invert_permutation},
    {"SparseToDense", convert_sparse_to_dense},
    {"ReverseSequence", convert_reverse_sequence},
    {0},
};
