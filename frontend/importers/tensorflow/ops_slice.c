// Converters for slicing and padding.
#include "base/dim.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

// ---- Slices

/// A size of -1 extends to the end of the axis. This uses a split, which unlike a slice fails on a
/// range that is out of bounds.
static kiln_var convert_slice(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x), starts = get_dims_operand(c, 1),
              sizes = get_dims_operand(c, 2);
    REQUIRE(starts.count == shape.count && sizes.count == shape.count,
            "its begin has %d entries and its size has %d, but both must equal the input rank, %d",
            starts.count, sizes.count, shape.count);
    for (int axis = 0; axis < shape.count; axis++) {
        assert_size_at_most(c, -1, sizes.at[axis], "an entry of size must be -1 or more");
        kiln_dim rest = kiln_dim_subtract(c->p, shape.at[axis], starts.at[axis]);
        kiln_dim size = wrap_negative_index(c, sizes.at[axis], kiln_dim_add(c->p, rest, 1));
        x = split_by_sizes(c, x, axis, (kiln_ints){(kiln_dim[]){starts.at[axis], size, -1}, 3})[1];
    }
    return x;
}

enum { BEGINS = 1, ENDS, STRIDES }; // A StridedSlice's operands.

/// A StridedSlice's masks, with one bit per entry. Where two overlap, the earlier field has
/// priority.
struct slice_masks {
    unsigned ellipsis, new_axis, shrink, begin, end;
};

static struct slice_masks read_masks(const struct conversion *c, int count) {
    unsigned unclaimed = (1U << count) - 1;
    struct slice_masks masks = {get_int_attribute(c, "ellipsis_mask", 0) & unclaimed};
    REQUIRE(__builtin_popcount(masks.ellipsis) <= 1,
            "its ellipsis_mask is %#x, but must have at most one bit set", masks.ellipsis);
    unclaimed &= ~masks.ellipsis;
    masks.new_axis = get_int_attribute(c, "new_axis_mask", 0) & unclaimed;
    unclaimed &= ~masks.new_axis;
    masks.shrink = get_int_attribute(c, "shrink_axis_mask", 0) & unclaimed;
    unclaimed &= ~masks.shrink;
    masks.begin = get_int_attribute(c, "begin_mask", 0) & unclaimed;
    masks.end = get_int_attribute(c, "end_mask", 0) & unclaimed;
    return masks;
}

/// Returns element `entry` of operand `operand_index`. The other elements, such as a loop counter,
/// then need not become symbolic sizes.
static kiln_var get_slice_entry(const struct conversion *c, int operand_index, int entry) {
    return select_index(c, cast_to_dtype(c, get_operand(c, operand_index), KILN_I64), 0, entry);
}

/// Returns the begin or end of `entry`. An open bound lies beyond the end of the axis that the sign
/// of `step` selects.
static kiln_dim get_slice_bound(const struct conversion *c, int operand_index, int entry,
                                bool is_open, kiln_dim step, kiln_dim size) {
    if (!is_open)
        return read_scalar_as_dim(c, get_slice_entry(c, operand_index, entry));
    if (kiln_dim_is_constant(step))
        return (step > 0) == (operand_index == ENDS) ? INT64_MAX : INT64_MIN;
    kiln_dim out_of_range = kiln_dim_add(c->p, size, 1);
    kiln_dim sign =
        kiln_dim_subtract(c->p, 1, kiln_dim_multiply(c->p, 2, is_dim_negative(c, step)));
    return kiln_dim_multiply(c->p, kiln_dim_multiply(c->p, sign, operand_index == ENDS ? 1 : -1),
                             out_of_range);
}

static kiln_var convert_strided_slice(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims steps = get_dims_operand(c, STRIDES);
    struct slice_masks masks = read_masks(c, steps.count);
    int ellipsis_rank =
        get_var_rank(c, x) - (steps.count - __builtin_popcount(masks.ellipsis | masks.new_axis));
    REQUIRE(ellipsis_rank >= 0, "it indexes %d axes, but its input has rank %d",
            get_var_rank(c, x) - ellipsis_rank, get_var_rank(c, x));
    for (int i = 0, axis = 0; i < steps.count; i++) {
        if (masks.ellipsis >> i & 1) {
            axis += ellipsis_rank;
        } else if (masks.new_axis >> i & 1) {
            x = kiln_expand_dims(c->p, x, KILN_DIMS(axis));
            axis++;
        } else if (masks.shrink >> i & 1) {
            x = select_dynamic_index(c, x, axis, get_slice_entry(c, BEGINS, i));
        } else {
            kiln_dim size = get_axis_size(c, x, axis), step = steps.at[i];
            kiln_dim start = get_slice_bound(c, BEGINS, i, masks.begin >> i & 1, step, size);
            kiln_dim end = get_slice_bound(c, ENDS, i, masks.end >> i & 1, step, size);
            x = build_slice(c, x,
                            &(struct slice){KILN_DIMS(axis), KILN_DIMS(start), KILN_DIMS(end),
                                            KILN_DIMS(step)});
            axis++;
        }
    }
    return x;
}

// ---- Padding

/// Reads (before, after) pairs from operand `operand_index`, for the axes from `first` on.
static void read_padding_pairs(const struct conversion *c, int operand_index, int first, int rank,
                               kiln_dims *before, kiln_dims *after) {
    kiln_dims pairs = get_dims_operand(c, operand_index);
    REQUIRE(pairs.count % 2 == 0 && first + pairs.count / 2 <= rank &&
                (first || pairs.count == 2 * rank),
            "its paddings or crops has %d entries, but must have 2 per axis, for %s%d axes",
            pairs.count, first ? "at most " : "", rank - first);
    *before = *after = (kiln_dims){rank};
    for (int i = 0; i < pairs.count; i++) {
        assert_size_at_most(c, 0, pairs.at[i], "paddings and crops must not be negative");
        (i % 2 ? after : before)->at[first + i / 2] = kiln_dim_max(c->p, pairs.at[i], 0);
    }
}

static kiln_var convert_pad(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims before, after;
    read_padding_pairs(c, 1, 0, get_var_rank(c, x), &before, &after);
    return pad_with_operand(c, x, before, after, 2, 0);
}

/// SYMMETRIC padding repeats the edge element, which REFLECT omits.
static kiln_var convert_mirror_pad(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims before, after;
    read_padding_pairs(c, 1, 0, get_var_rank(c, x), &before, &after);
    bool is_symmetric = GET_ENUM_ATTRIBUTE(c, "mode", "REFLECT", "SYMMETRIC");
    for (int axis = 0; axis < before.count; axis++) {
        kiln_dim limit = kiln_dim_subtract(c->p, get_axis_size(c, x, axis), !is_symmetric);
        assert_size_at_most(c, kiln_dim_max(c->p, before.at[axis], after.at[axis]),
                            kiln_dim_max(c->p, limit, 0),
                            "paddings must not exceed the elements that there are to mirror");
    }
    if (!is_symmetric)
        return kiln_pad(c->p, x, before, after, KILN_PAD_REFLECT, 0);
    for (int axis = 0; axis < before.count; axis++) {
        kiln_var mirrored = kiln_flip(c->p, x, KILN_DIMS(axis)), parts[3] = {{0}, x};
        parts[0] = slice_axis(c, mirrored, axis,
                              kiln_dim_subtract(c->p, get_axis_size(c, x, axis), before.at[axis]),
                              INT64_MAX);
        parts[2] = slice_axis(c, mirrored, axis, 0, after.at[axis]);
        x = kiln_concat(c->p, parts, COUNT_OF(parts), axis);
    }
    return x;
}

// ---- Between space and the batch, which is how a convolution is dilated

enum { ANY_BLOCK, SQUARE_BLOCK }; // A converter's `variant`.

static kiln_dims get_block_shape(const struct conversion *c, int rank) {
    kiln_dims block = c->converter->variant == SQUARE_BLOCK
                          ? make_arithmetic_dims(2, get_int_attribute(c, "block_size", 0), 0)
                          : get_dims_operand(c, 1);
    REQUIRE(block.count < rank,
            "its block_shape has %d entries, but must have fewer than the input rank, %d",
            block.count, rank);
    for (int i = 0; i < block.count; i++)
        if (block.at[i] < 1)
            UNSUPPORTED("its block_shape[%d] is %s, but must be a positive constant", i,
                        dim_format(block.at[i]));
    return block;
}

static kiln_var convert_space_to_batch(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims block = get_block_shape(c, get_var_rank(c, x)), before, after;
    read_padding_pairs(c, c->converter->variant == SQUARE_BLOCK ? 1 : 2, 1, get_var_rank(c, x),
                       &before, &after);
    x = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, 0);
    for (int axis = block.count; axis > 0; axis--) {
        kiln_dims shape = insert_dim(get_var_shape(c, x), axis + 1, block.at[axis - 1]);
        shape.at[axis] = kiln_dim_floor_divide(c->p, shape.at[axis], shape.at[axis + 1]);
        x = merge_axes(c, move_axis(c, reshape_exact(c, x, shape), axis + 1, 0), 0, 1);
    }
    return x;
}

static kiln_var convert_batch_to_space(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims block = get_block_shape(c, get_var_rank(c, x)), before, after;
    read_padding_pairs(c, c->converter->variant == SQUARE_BLOCK ? 1 : 2, 1, get_var_rank(c, x),
                       &before, &after);
    for (int axis = 1; axis <= block.count; axis++) {
        x = move_axis(c, split_axis(c, x, 0, block.at[axis - 1]), 0, axis + 1);
        x = merge_axes(c, x, axis, axis + 1);
        assert_size_at_most(c, kiln_dim_add(c->p, before.at[axis], after.at[axis]),
                            get_axis_size(c, x, axis),
                            "crops must not exceed the size of their axis");
        x = slice_axis(c, x, axis, before.at[axis],
                       kiln_dim_subtract(c->p, get_axis_size(c, x, axis), after.at[axis]));
    }
    return x;
}

const struct converter tensorflow_slice_converters[] = {
    {"Slice", convert_slice},
    {"StridedSlice", convert_strided_slice},
    {"Pad", convert_pad},
    {"PadV2", convert_pad},
    {"MirrorPad", convert_mirror_pad},
    {"SpaceToBatch", convert_space_to_batch, .variant = SQUARE_BLOCK},
    {"BatchToSpace", convert_batch_to_space, .variant = SQUARE_BLOCK},
    {"SpaceToBatchND", convert_space_to_batch},
    {"BatchToSpaceND", convert_batch_to_space},
    {0},
};
