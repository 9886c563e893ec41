#include "frontend/importers/common/movement.h"

#include "base/dim.h"
#include "base/integer.h"
#include "frontend/importers/common/ranges.h"

#include <inttypes.h>

// ---- Slices and padding

bool has_constant_steps(const struct slice *slice) {
    bool constant = true;
    for (int i = 0; i < slice->steps.count; i++)
        constant &= kiln_dim_is_constant(slice->steps.at[i]);
    return constant;
}

/// Returns the indices that range `entry` of `slice` selects from an axis of `size`, for a step
/// that is known only at run time.
static kiln_var build_slice_indices(const struct conversion *c, const struct slice *slice,
                                    int entry, kiln_dim size) {
    kiln_dim lowest = kiln_dim_subtract(c->p, 0, is_dim_negative(c, slice->steps.at[entry]));
    kiln_var low = build_dim_scalar(c, KILN_I64, lowest),
             length = build_dim_scalar(c, KILN_I64, size);
    kiln_var high = kiln_add(c->p, low, length), bounds[2];
    for (int i = 0; i < 2; i++) {
        kiln_var bound = build_dim_scalar(c, KILN_I64, (i ? slice->ends : slice->starts).at[entry]);
        kiln_var offset =
            build_where(c, apply_with_scalar(c, kiln_primitive_less, bound, 0), length, 0);
        bounds[i] = build_clamp(c, kiln_add(c->p, bound, offset), low, high);
    }
    return build_range(c, bounds[0], bounds[1],
                       build_dim_scalar(c, KILN_I64, slice->steps.at[entry]));
}

kiln_var build_slice(const struct conversion *c, kiln_var x, const struct slice *slice) {
    bool constant_axes = true;
    for (int i = 0; i < slice->axes.count; i++)
        constant_axes &= kiln_dim_is_constant(slice->axes.at[i]);
    REQUIRE(slice->starts.count == slice->axes.count && slice->ends.count == slice->axes.count &&
                slice->steps.count == slice->axes.count,
            "starts, ends and steps have lengths %d, %d and %d, but each must equal the length of "
            "axes, %d",
            slice->starts.count, slice->ends.count, slice->steps.count, slice->axes.count);
    if (has_constant_steps(slice) || !constant_axes)
        return kiln_slice(c->p, x, slice->axes, slice->starts, slice->ends, slice->steps);
    for (int i = 0; i < slice->axes.count; i++) {
        int axis = normalize_axis(slice->axes.at[i], get_var_rank(c, x));
        x = kiln_gather(c->p, x, build_slice_indices(c, slice, i, get_var_shape(c, x).at[axis]),
                        axis);
    }
    return x;
}

kiln_var select_dynamic_index(const struct conversion *c, kiln_var x, int axis, kiln_var index) {
    kiln_tensor constant_index;
    if (kiln_var_evaluate(c->p, index, &constant_index))
        index =
            kiln_constant(c->p, constant_index.dtype, constant_index.shape, constant_index.data);
    return kiln_gather(c->p, x, index, axis);
}

kiln_var squeeze_axis_mask(const struct conversion *c, kiln_var x, unsigned axis_mask) {
    kiln_dims axes = {0};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (axis_mask >> axis & 1)
            axes.at[axes.count++] = axis;
    return axis_mask ? kiln_squeeze(c->p, x, axes) : x;
}

kiln_var pad_with_operand(const struct conversion *c, kiln_var x, kiln_dims before, kiln_dims after,
                          int fill_operand, double value) {
    if (!has_operand(c, fill_operand) ||
        (try_get_constant_operand(c, fill_operand, &value) && value < 0x1p53 && value > -0x1p53))
        return kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, value);
    kiln_var is_inside = kiln_fill_constant(c->p, KILN_BOOL, get_var_shape(c, x), 1, NULL);
    is_inside = kiln_pad(c->p, is_inside, before, after, KILN_PAD_CONSTANT, 0);
    kiln_var padded = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, 0);
    return kiln_select(c->p, is_inside, padded,
                       get_scalar_operand(c, fill_operand, kiln_var_dtype(c->p, x)));
}

// ---- Along an axis

kiln_var convert_cumsum_by_operand(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim axis = get_int_operand(c, 1);
    bool exclusive = get_bool_attribute(c, "exclusive", false);
    return kiln_cumsum(c->p, x, axis, exclusive, get_bool_attribute(c, "reverse", false));
}

kiln_var convert_tile_by_operand(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return kiln_tile(c->p, x, get_dims_operand(c, 1));
}

kiln_ints resolve_split_sizes(const struct conversion *c, kiln_ints sizes, kiln_dim axis_size) {
    kiln_dim remainder = axis_size;
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.at[i] == -1)
            return sizes;
        remainder = kiln_dim_subtract(c->p, remainder, kiln_dim_max(c->p, sizes.at[i], 0));
    }
    kiln_dim *resolved = NEW_ARRAY(get_scratch_arena(), kiln_dim, sizes.count);
    for (int i = 0; i < sizes.count; i++)
        resolved[i] = replace_minus_one(c, sizes.at[i], remainder);
    return (kiln_ints){resolved, sizes.count};
}

kiln_var *split_by_sizes(const struct conversion *c, kiln_var x, kiln_dim axis, kiln_ints sizes) {
    // kiln_split would limit `sizes` to KILN_MAX_DIMS entries.
    kiln_attribute attributes[] = {{"axis", KILN_ATTRIBUTE_INT, {.integer = axis}},
                                   {"sizes", KILN_ATTRIBUTE_INTS, {.ints = sizes}}};
    kiln_var first = kiln_append(c->p, &(kiln_instruction){"split", &x, 1, attributes, 2});
    kiln_var *outputs = NEW_ARRAY(get_scratch_arena(), kiln_var, sizes.count);
    for (int i = 0; i < sizes.count; i++)
        outputs[i] = kiln_result(c->p, first, i);
    return outputs;
}

kiln_ints make_uniform_split_sizes(const struct conversion *c, kiln_dim size, kiln_dim count,
                                   bool has_remainder) {
    enum { MAX_OUTPUTS = 1 << 16 };
    import_check_builder(c->import);
    if (!kiln_dim_is_constant(count) || count < 1 || count > MAX_OUTPUTS)
        UNSUPPORTED("the split's output count is %s, but must be a constant in [1, %d]",
                    dim_format(count), MAX_OUTPUTS);
    kiln_dim *sizes = NEW_ARRAY(get_scratch_arena(), kiln_dim, count);
    for (int i = 0; i < count; i++)
        sizes[i] = has_remainder && i == count - 1 ? -1 : size;
    return (kiln_ints){sizes, (int)count};
}

kiln_var *split_evenly(const struct conversion *c, kiln_var x, kiln_dim axis, kiln_dim count) {
    kiln_dim size =
        kiln_dim_floor_divide(c->p, get_axis_size(c, x, axis), kiln_dim_max(c->p, count, 1));
    return split_by_sizes(c, x, axis, make_uniform_split_sizes(c, size, count, false));
}

kiln_var *build_unstack(const struct conversion *c, kiln_var x, int axis, kiln_dim count) {
    kiln_var *outputs = split_evenly(c, x, axis, count);
    for (int i = 0; i < count; i++)
        outputs[i] = kiln_squeeze(c->p, outputs[i], KILN_DIMS(axis));
    return outputs;
}

kiln_var swap_axes(const struct conversion *c, kiln_var x, kiln_dim axis, int other_axis) {
    kiln_dims permutation = {get_var_rank(c, x)};
    axis = normalize_dynamic_axis(c, axis, permutation.count);
    other_axis = normalize_axis(other_axis, permutation.count);
    for (int i = 0; i < permutation.count; i++)
        permutation.at[i] =
            i == other_axis
                ? axis
                : kiln_dim_add(c->p, i,
                               kiln_dim_multiply(c->p, other_axis - i, are_dims_equal(c, axis, i)));
    return kiln_transpose(c->p, x, permutation);
}

kiln_var roll_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim shift) {
    kiln_dim size = get_var_shape(c, x).at[axis];
    kiln_var start = kiln_primitive_negative(c->p, build_dim_scalar(c, KILN_I64, shift));
    kiln_var indices = build_range_of_length(c, start, build_scalar_like(c, start, 1), size);
    return kiln_gather(c->p, x,
                       kiln_primitive_floor_mod(c->p, indices, build_dim_scalar(c, KILN_I64, size)),
                       axis);
}

kiln_var extract_diagonal(const struct conversion *c, kiln_var x, kiln_dim offset) {
    kiln_program *p = c->p;
    int rank = get_var_rank(c, x);
    x = slice_axis(c, x, -2, kiln_dim_max(p, kiln_dim_subtract(p, 0, offset), 0), INT64_MAX);
    x = slice_axis(c, x, -1, kiln_dim_max(p, offset, 0), INT64_MAX);
    kiln_dim row_length = get_axis_size(c, x, -1);
    kiln_var indices = build_iota(c, kiln_dim_min(p, get_axis_size(c, x, -2), row_length), 0, 1);
    indices =
        kiln_multiply(p, indices, build_dim_scalar(c, KILN_I64, kiln_dim_add(p, row_length, 1)));
    return kiln_gather(p, merge_axes(c, x, rank - 2, rank - 1), indices, -1);
}

static int clamp_axis(int64_t axis, int rank) {
    return (int)clamp_i64(axis < 0 ? axis + rank : axis, 0, rank);
}

kiln_var build_shape_tensor(const struct conversion *c, kiln_dtype dtype, int64_t start,
                            int64_t end) {
    kiln_dims shape = get_var_shape(c, get_operand(c, 0));
    int from = clamp_axis(start, shape.count), to = clamp_axis(end, shape.count);
    return kiln_dims_tensor(c->p, dtype, slice_dims(shape, from, (int)max_i64(from, to)));
}

kiln_var build_element_count(const struct conversion *c, kiln_dtype dtype) {
    kiln_dims shape = get_var_shape(c, get_operand(c, 0));
    return build_dim_scalar(c, dtype, get_element_count(c, shape));
}

// ---- Reshaping

kiln_var build_depth_to_space(const struct conversion *c, kiln_var x, kiln_dim block_size,
                              bool is_block_major) {
    REQUIRE(block_size > 0, "block size is %" PRId64 ", but must be positive", block_size);
    const kiln_dims input_shape = get_shape_of_rank(c, x, 4);
    kiln_dim channels = kiln_dim_floor_divide(c->p, input_shape.at[1], block_size * block_size);
    kiln_dims split =
        KILN_SHAPE(input_shape.at[0], block_size, block_size, input_shape.at[2], input_shape.at[3]);
    x = reshape_exact(c, x, insert_dim(split, is_block_major ? 3 : 1, channels));
    x = kiln_transpose(c->p, x,
                       is_block_major ? KILN_DIMS(0, 3, 4, 1, 5, 2) : KILN_DIMS(0, 1, 4, 2, 5, 3));
    return merge_axes(c, merge_axes(c, x, 4, 5), 2, 3);
}

kiln_var build_space_to_depth(const struct conversion *c, kiln_var x, kiln_dim block_size,
                              bool is_block_major) {
    REQUIRE(block_size > 0, "block size is %" PRId64 ", but must be positive", block_size);
    const kiln_dims input_shape = get_shape_of_rank(c, x, 4);
    kiln_dim height = kiln_dim_floor_divide(c->p, input_shape.at[2], block_size);
    kiln_dim width = kiln_dim_floor_divide(c->p, input_shape.at[3], block_size);
    x = reshape_exact(
        c, x,
        KILN_SHAPE(input_shape.at[0], input_shape.at[1], height, block_size, width, block_size));
    x = kiln_transpose(c->p, x,
                       is_block_major ? KILN_DIMS(0, 3, 5, 1, 2, 4) : KILN_DIMS(0, 1, 3, 5, 2, 4));
    return merge_axes(c, x, 1, 3);
}

kiln_var repeat_interleave(const struct conversion *c, kiln_var x, int axis,
                           kiln_dim repeat_count) {
    axis = normalize_axis(axis, get_var_rank(c, x));
    if (repeat_count == 1)
        return x;
    kiln_dims shape = insert_dim(get_var_shape(c, x), axis + 1, repeat_count);
    x = build_broadcast(c, kiln_expand_dims(c->p, x, KILN_DIMS(axis + 1)), shape);
    return merge_axes(c, x, axis, axis + 1);
}

kiln_var reverse_sequences(const struct conversion *c, int batch_axis, int time_axis) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    kiln_var lengths = reshape_for_broadcast(c, cast_to_dtype(c, get_operand(c, 1), KILN_I64),
                                             batch_axis, shape.count);
    kiln_var time_indices = build_iota(c, get_axis_size(c, x, time_axis), time_axis, shape.count);
    kiln_var mirrored =
        kiln_primitive_subtract(c->p, apply_with_scalar(c, kiln_add, lengths, -1), time_indices);
    time_indices =
        kiln_select(c->p, kiln_primitive_less(c->p, time_indices, lengths), mirrored, time_indices);
    return kiln_gather_elements(c->p, x, build_broadcast(c, time_indices, shape), time_axis);
}

kiln_var build_one_hot(const struct conversion *c, kiln_var indices, kiln_dim depth, int axis,
                       kiln_var on_value, kiln_var off_value) {
    indices = kiln_expand_dims(c->p, cast_to_dtype(c, indices, KILN_I64), KILN_DIMS(axis));
    kiln_var classes = build_iota(c, depth, axis, get_var_rank(c, indices));
    return kiln_select(c->p, kiln_primitive_equal(c->p, indices, classes), on_value, off_value);
}
