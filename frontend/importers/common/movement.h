// Slicing, padding, splitting and reshaping, as all formats need them.
//
// Axes may be dynamic where the builder allows that. Returned arrays are in the scratch arena.
#pragma once

#include "frontend/importers/common/builder_helpers.h"
#include "frontend/importers/common/reshape.h"

/// The arguments of kiln_slice, except that `steps` may be dynamic.
struct slice {
    kiln_dims axes, starts, ends, steps;
};

bool has_constant_steps(const struct slice *slice);
kiln_var build_slice(const struct conversion *c, kiln_var x, const struct slice *slice);

/// x[index] along `axis`, for an integer scalar `index`. A constant index produces only a view.
kiln_var select_dynamic_index(const struct conversion *c, kiln_var x, int axis, kiln_var index);

/// Removes axis i of `x` for each bit i that is set in `axis_mask`.
kiln_var squeeze_axis_mask(const struct conversion *c, kiln_var x, unsigned axis_mask);

/// Pads with operand `fill_operand`, which need not be a constant, or with `value` if it is absent.
kiln_var pad_with_operand(const struct conversion *c, kiln_var x, kiln_dims before, kiln_dims after,
                          int fill_operand, double value);

/// For the first operand's shape: shape[start:end], as in Python; and the product of all its sizes.
kiln_var build_shape_tensor(const struct conversion *c, kiln_dtype dtype, int64_t start,
                            int64_t end);
kiln_var build_element_count(const struct conversion *c, kiln_dtype dtype);

/// Cumulative sum of operand 0 along the axis in operand 1, with the attributes `exclusive` and
/// `reverse`.
kiln_var convert_cumsum_by_operand(const struct conversion *c);

/// Tiles operand 0 by the repeat counts in operand 1.
kiln_var convert_tile_by_operand(const struct conversion *c);

/// Replaces a dynamic entry of `sizes` that is -1 at run time with `axis_size` minus the others.
kiln_ints resolve_split_sizes(const struct conversion *c, kiln_ints sizes, kiln_dim axis_size);

/// Like kiln_split, for any number of outputs.
kiln_var *split_by_sizes(const struct conversion *c, kiln_var x, kiln_dim axis, kiln_ints sizes);
kiln_var *split_evenly(const struct conversion *c, kiln_var x, kiln_dim axis, kiln_dim count);

/// Returns `count` copies of `size`; `count` must be a constant. If `has_remainder` is set, the
/// last entry is -1, which takes the rest of the axis.
kiln_ints make_uniform_split_sizes(const struct conversion *c, kiln_dim size, kiln_dim count,
                                   bool has_remainder);

/// Returns the `count` slices of `x` along `axis`, each with that axis removed.
kiln_var *build_unstack(const struct conversion *c, kiln_var x, int axis, kiln_dim count);

/// `axis` may be dynamic.
kiln_var swap_axes(const struct conversion *c, kiln_var x, kiln_dim axis, int other_axis);

/// y[(i + shift) % size] = x[i] along `axis`, which must be normalised.
kiln_var roll_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim shift);

/// Returns the elements of the matrices in the last two axes whose column minus row is `offset`.
kiln_var extract_diagonal(const struct conversion *c, kiln_var x, kiln_dim offset);

/// Move data between NCHW channels and square blocks of pixels. If `is_block_major` is set, the
/// channel axis is ordered [block row, block column, channel], and otherwise [channel, block row,
/// block column].
kiln_var build_depth_to_space(const struct conversion *c, kiln_var x, kiln_dim block_size,
                              bool is_block_major);
kiln_var build_space_to_depth(const struct conversion *c, kiln_var x, kiln_dim block_size,
                              bool is_block_major);

/// Repeats each slice along `axis` consecutively: y[i] = x[i / repeat_count].
kiln_var repeat_interleave(const struct conversion *c, kiln_var x, int axis, kiln_dim repeat_count);

/// Reverses each sequence of operand 0 up to its length, which is in operand 1.
kiln_var reverse_sequences(const struct conversion *c, int batch_axis, int time_axis);

/// `on_value` where the index along the new `axis` equals `indices`, and `off_value` elsewhere. An
/// index outside [0, depth) is not an error.
kiln_var build_one_hot(const struct conversion *c, kiln_var indices, kiln_dim depth, int axis,
                       kiln_var on_value, kiln_var off_value);
