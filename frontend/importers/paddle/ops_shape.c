// Converters for tuples, and for the ops that rearrange, concatenate or repeat whole tensors.
#include "frontend/importers/common/fourier.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/ranges.h"
#include "frontend/importers/common/rank_variants.h"
#include "frontend/importers/paddle/convert.h"

// ---- Tuples

static kiln_var convert_combine(const struct conversion *c) {
    REQUIRE(c->op->outputs.count == 1 && c->op->inputs.count > 0,
            "it has %d operands and %d results, but must have at least 1 and exactly 1",
            c->op->inputs.count, c->op->outputs.count);
    for (int i = 0; i < c->op->inputs.count; i++)
        REQUIRE(has_operand(c, i), "operand %d is missing", i);
    c->op->outputs.items[0]->members = c->op->inputs.items;
    c->op->outputs.items[0]->member_count = c->op->inputs.count;
    return KILN_NO_VAR;
}

static kiln_var convert_unpack(const struct conversion *c) {
    int count = 0;
    const kiln_var *members = get_tuple_operand(c, 0, &count);
    set_results(c, members, count);
    return KILN_NO_VAR;
}

static kiln_var convert_tuple_element(const struct conversion *c) {
    int count = 0, index = get_int_attribute(c, "index", 0);
    const kiln_var *members = get_tuple_operand(c, 0, &count);
    REQUIRE(index >= 0 && index < count, "its index is %d, but its tuple has %d members", index,
            count);
    return members[index];
}

// ---- Axes

static kiln_var convert_reshape(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_dims_operand(c, 1);
    return follows_paddle_2(c) ? build_reshape(c, x, shape, true)
                               : reshape_copying_unless_empty(c, x, shape);
}

static kiln_var convert_flatten(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    if (rank == 0)
        return flatten_tensor(c, x);
    return merge_axes(c, x, normalize_axis(get_int_attribute(c, "start_axis", 1), rank),
                      normalize_axis(get_int_attribute(c, "stop_axis", 1), rank));
}

/// Returns the shape of the first operand, with each dynamic size that the file declares replaced
/// by that constant. The rank of a squeeze's result was decided by those.
static kiln_dims get_declared_operand_shape(const struct conversion *c) {
    kiln_dims shape = get_var_shape(c, get_operand(c, 0));
    const struct model_value *value = get_operand_value(c, 0);
    for (int axis = 0; axis < shape.count && value->shape.count == shape.count; axis++)
        if (!kiln_dim_is_constant(shape.at[axis]) && value->shape.at[axis] > 0)
            shape.at[axis] = value->shape.at[axis];
    return shape;
}

/// Fails a run in which Paddle's result has another rank: `size` must be 1 exactly if `is_dropped`.
static void assert_squeezed_rank(const struct conversion *c, kiln_dim size, int axis,
                                 bool is_dropped) {
    if (kiln_dim_is_constant(size))
        return;
    kiln_var condition =
        apply_with_scalar(c, is_dropped ? kiln_primitive_equal : kiln_primitive_not_equal,
                          build_dim_scalar(c, KILN_I64, size), 1);
    kiln_assert_all(c->p, condition,
                    scratch_format("squeeze %s its dynamic axis %d, whose size is %s in this run: "
                                   "fix that size with the load option input_shapes",
                                   is_dropped ? "removes" : "keeps", axis,
                                   is_dropped ? "not 1" : "1"));
}

/// Rank variants reorder ops, which would change what an in-place op overwrites.
static bool allows_rank_variants(const struct conversion *c) {
    while (c->outer)
        c = c->outer;
    return !c->graph->has_in_place_ops;
}

/// An axis whose size is not 1 is kept. A dynamic size is taken to be 1 if its axis is listed. If
/// none is listed and the rank cannot vary, it is taken not to be. Each run checks that.
static kiln_var convert_squeeze(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_declared_operand_shape(c), listed_axes = get_dims_operand(c, 1);
    if (!listed_axes.count && !kiln_dim_is_constant(get_element_count(c, shape)) &&
        allows_rank_variants(c))
        return squeeze_unit_axes(c);
    kiln_dims axes = listed_axes.count ? listed_axes : make_arithmetic_dims(shape.count, 0, 1);
    unsigned dropped_mask = 0;
    for (int i = 0; i < axes.count && shape.count > 0; i++) {
        int axis = normalize_axis(axes.at[i], shape.count);
        bool is_dropped =
            shape.at[axis] == 1 || (listed_axes.count && !kiln_dim_is_constant(shape.at[axis]));
        assert_squeezed_rank(c, get_var_shape(c, x).at[axis], axis, is_dropped);
        dropped_mask |= (unsigned)is_dropped << axis;
    }
    return squeeze_axis_mask(c, x, dropped_mask);
}

/// The axes are inserted one at a time, in the order listed.
static kiln_var convert_unsqueeze(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = get_dims_operand(c, 1);
    for (int i = 0; i < axes.count; i++)
        x = kiln_expand_dims(c->p, x, KILN_DIMS(get_constant_axis(axes.at[i])));
    return x;
}

static kiln_var convert_transpose(const struct conversion *c) {
    kiln_dims order = get_dims_attribute(c, "perm");
    return is_complex_operand(c, 0) ? transpose_complex_operand(c, order)
                                    : kiln_transpose(c->p, get_operand(c, 0), order);
}

static kiln_var convert_flip(const struct conversion *c) {
    return kiln_flip(c->p, get_operand(c, 0), get_dims_attribute(c, "axis"));
}

/// If `axis` is empty, x is flattened, rolled and reshaped back.
static kiln_var convert_roll(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x), shifts = get_dims_operand(c, 1);
    kiln_dims axes = get_dims_attribute(c, "axis");
    REQUIRE(shifts.count == (axes.count ? axes.count : 1),
            "its shifts has %d entries, but must have %d, one per axis", shifts.count,
            axes.count ? axes.count : 1);
    if (axes.count == 0)
        return reshape_exact(c, roll_axis(c, flatten_tensor(c, x), 0, shifts.at[0]), shape);
    for (int i = 0; i < axes.count; i++)
        x = roll_axis(c, x, normalize_axis(axes.at[i], shape.count), shifts.at[i]);
    return x;
}

// ---- Shuffles of images

static kiln_var get_nchw_image(const struct conversion *c) {
    kiln_var x = transpose_to_nchw(c, get_operand(c, 0));
    get_shape_of_rank(c, x, 4);
    return x;
}

static kiln_var convert_channel_shuffle(const struct conversion *c) {
    kiln_var x = split_axis(c, get_nchw_image(c), 1, get_int_attribute(c, "groups", 1));
    return transpose_from_nchw(c, merge_axes(c, move_axis(c, x, 1, 2), 1, 2));
}

static kiln_var convert_pixel_shuffle(const struct conversion *c) {
    int block_size = get_int_attribute(c, "upscale_factor", 1);
    return transpose_from_nchw(c, build_depth_to_space(c, get_nchw_image(c), block_size, false));
}

static kiln_var convert_pixel_unshuffle(const struct conversion *c) {
    int block_size = get_int_attribute(c, "downscale_factor", 1);
    return transpose_from_nchw(c, build_space_to_depth(c, get_nchw_image(c), block_size, false));
}

/// Moves channels [first, end) of `frames`, which is [batch, time, channel, ...], `shift` frames
/// later. Zeros fill the gap.
static kiln_var shift_frames(const struct conversion *c, kiln_var frames, kiln_dim first,
                             kiln_dim end, int shift) {
    frames = slice_axis(c, frames, 2, first, end);
    frames = kiln_pad(c->p, frames, KILN_DIMS(0, 1, 0, 0, 0), KILN_DIMS(0, 1, 0, 0, 0),
                      KILN_PAD_CONSTANT, 0);
    return slice_axis(c, frames, 1, 1 - shift, shift < 0 ? INT64_MAX : -1 - shift);
}

static kiln_var convert_temporal_shift(const struct conversion *c) {
    kiln_var x = get_nchw_image(c);
    kiln_dims shape = get_var_shape(c, x);
    int frame_count = get_int_attribute(c, "seg_num", 1);
    REQUIRE(frame_count > 0, "its seg_num is %d, but must be positive", frame_count);
    double ratio = get_float_attribute(c, "shift_ratio", 0.25);
    kiln_dim first_end = scale_dim(c, shape.at[1], build_scalar(c, KILN_F32, ratio)),
             second_end = scale_dim(c, shape.at[1], build_scalar(c, KILN_F32, 2 * ratio));
    kiln_var frames =
        reshape_exact(c, x,
                      KILN_SHAPE(kiln_dim_floor_divide(c->p, shape.at[0], frame_count), frame_count,
                                 shape.at[1], shape.at[2], shape.at[3]));
    kiln_var parts[3] = {shift_frames(c, frames, 0, first_end, 1)};
    parts[1] = shift_frames(c, frames, first_end, second_end, -1);
    parts[2] = slice_axis(c, frames, 2, second_end, INT64_MAX);
    return transpose_from_nchw(c, reshape_exact(c, kiln_concat(c->p, parts, 3, 2), shape));
}

// ---- Concatenating and splitting

static kiln_var convert_concat(const struct conversion *c) {
    int count = 0;
    const kiln_var *inputs = get_tuple_operand(c, 0, &count);
    return kiln_concat(c->p, inputs, count, get_axis_operand(c, 1));
}

static kiln_var convert_stack(const struct conversion *c) {
    int count = 0;
    const kiln_var *inputs = get_tuple_operand(c, 0, &count);
    return kiln_stack(c->p, inputs, count, get_int_attribute(c, "axis", 0));
}

static kiln_var convert_split(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = get_axis_operand(c, 2);
    kiln_ints sizes = resolve_split_sizes(c, get_int_list_operand(c, 1), get_axis_size(c, x, axis));
    set_tuple_result(c, 0, split_by_sizes(c, x, axis, sizes), sizes.count);
    return KILN_NO_VAR;
}

static kiln_var convert_split_with_num(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int count = get_int_attribute(c, "num", 0),
        axis = normalize_axis(get_axis_operand(c, 1), get_var_rank(c, x));
    set_tuple_result(c, 0, split_evenly(c, x, axis, count), count);
    return KILN_NO_VAR;
}

static kiln_var convert_unstack(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = normalize_axis(get_int_attribute(c, "axis", 0), get_var_rank(c, x));
    kiln_dim count = get_int_attribute(c, "num", 0);
    count = count > 0 ? count : get_var_shape(c, x).at[axis];
    set_tuple_result(c, 0, build_unstack(c, x, axis, count), (int)count);
    return KILN_NO_VAR;
}

// ---- Repeating

/// Broadcasts `x` to `shape`, in which -1 keeps the size of x's axis.
static kiln_var expand_to_shape(const struct conversion *c, kiln_var x, kiln_dims shape) {
    kiln_dims input_shape = get_var_shape(c, x);
    for (int offset = 1; offset <= input_shape.count && offset <= shape.count; offset++)
        shape.at[shape.count - offset] = replace_minus_one(
            c, shape.at[shape.count - offset], input_shape.at[input_shape.count - offset]);
    return build_broadcast(c, x, shape);
}

static kiln_var convert_expand(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return expand_to_shape(c, x, get_dims_operand(c, 1));
}

static kiln_var convert_expand_as(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return expand_to_shape(c, x,
                           has_operand(c, 1) ? get_var_shape(c, get_operand(c, 1))
                                             : get_dims_attribute(c, "target_shape"));
}

static kiln_var convert_repeat_interleave(const struct conversion *c) {
    return repeat_interleave(c, get_operand(c, 0), get_int_attribute(c, "axis", 0),
                             get_int_attribute(c, "repeats", 1));
}

static kiln_var convert_broadcast_tensors(const struct conversion *c) {
    int count = 0;
    kiln_var *members = get_tuple_operand(c, 0, &count);
    broadcast_to_common_shape(c, members, count);
    set_tuple_result(c, 0, members, count);
    return KILN_NO_VAR;
}

static kiln_var convert_meshgrid(const struct conversion *c) {
    int count = 0;
    kiln_var *members = get_tuple_operand(c, 0, &count);
    REQUIRE(count <= KILN_MAX_RANK, "it has %d inputs, above the rank limit of %d", count,
            KILN_MAX_RANK);
    for (int i = 0; i < count; i++)
        members[i] = reshape_for_broadcast(c, members[i], i, count);
    broadcast_to_common_shape(c, members, count);
    set_tuple_result(c, 0, members, count);
    return KILN_NO_VAR;
}

const struct converter paddle_shape_converters[] = {
    {"builtin.combine", convert_combine},
    {"builtin.split", convert_unpack},
    {"builtin.slice", convert_tuple_element},
    {"assign", convert_identity},
    {"assign_out", convert_identity},
    {"share_data", convert_identity},
    {"memcpy", convert_identity},
    {"reshape", convert_reshape},
    {"flatten", convert_flatten},
    {"squeeze", convert_squeeze},
    {"unsqueeze", convert_unsqueeze},
    {"transpose", convert_transpose},
    {"flip", convert_flip},
    {"roll", convert_roll},
    {"channel_shuffle", convert_channel_shuffle},
    {"pixel_shuffle", convert_pixel_shuffle},
    {"pixel_unshuffle", convert_pixel_unshuffle},
    {"concat", convert_concat},
    {"stack", convert_stack},
    {"split", convert_split},
    {"split_with_num", convert_split_with_num},
    {"unstack", convert_unstack},
    {"unbind", convert_unstack},
    {"expand", convert_expand},
    {"expand_as", convert_expand_as},
    {"tile", convert_tile_by_operand},
    {"repeat_interleave", convert_repeat_interleave},
    {"broadcast_tensors", convert_broadcast_tensors},
    {"meshgrid", convert_meshgrid},
    {"temporal_shift", convert_temporal_shift},
    {"print", convert_identity},
    {0},
};
