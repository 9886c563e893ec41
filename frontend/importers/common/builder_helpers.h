// Short sequences of builder calls that converters share. Also includes the other headers that
// every converter needs.
#pragma once

#include "frontend/importers/common/attributes.h"
#include "frontend/importers/common/direct_converters.h"
#include "frontend/importers/common/operands.h"
#include "frontend/importers/common/results.h"
#include "frontend/importers/common/sizes.h"

// ---- Arithmetic

typedef kiln_var binary_builder(kiln_program *p, kiln_var a, kiln_var b);

kiln_var cast_to_dtype(const struct conversion *c, kiln_var x, kiln_dtype dtype);

kiln_var build_constant(const struct conversion *c, kiln_dtype dtype, kiln_dims shape,
                        const double *numbers, int count);

/// Casts `x` to f32 if it is f16 or bf16.
kiln_var widen_half(const struct conversion *c, kiln_var x);

/// These three return tensors of rank 0. build_scalar_like takes the type of `reference`.
kiln_var build_scalar(const struct conversion *c, kiln_dtype dtype, double value);
kiln_var build_scalar_like(const struct conversion *c, kiln_var reference, double value);
kiln_var build_dim_scalar(const struct conversion *c, kiln_dtype dtype, kiln_dim size);

/// Returns the value of `x`, an integer tensor of one element, as a symbolic expression.
kiln_dim read_scalar_as_dim(const struct conversion *c, kiln_var x);

/// floor(size * scale), with the product in the type of `scale`, a floating-point scalar.
kiln_dim scale_dim(const struct conversion *c, kiln_dim size, kiln_var scale);

/// op(x, number)
kiln_var apply_with_scalar(const struct conversion *c, binary_builder *op, kiln_var x,
                           double number);

kiln_var build_one_minus(const struct conversion *c, kiln_var x);

/// condition ? x : else_value
kiln_var build_where(const struct conversion *c, kiln_var condition, kiln_var x, double else_value);

/// from + weight * (to - from)
kiln_var build_lerp(const struct conversion *c, kiln_var from, kiln_var to, kiln_var weight);

/// min(max(x, low), high)
kiln_var build_clamp(const struct conversion *c, kiln_var x, kiln_var low, kiln_var high);

/// NumPy's matmul: an operand of rank 1 is not transposed, and the axis added to it is removed from
/// the result.
kiln_var build_numpy_matmul(const struct conversion *c, kiln_var a, kiln_var b, bool transpose_a,
                            bool transpose_b);

// ---- Movement

/// Unlike in kiln_reshape, a 0 in `shape` is a size and does not copy one.
kiln_var reshape_exact(const struct conversion *c, kiln_var x, kiln_dims shape);
kiln_var flatten_tensor(const struct conversion *c, kiln_var x);
kiln_var build_broadcast(const struct conversion *c, kiln_var x, kiln_dims shape);
kiln_var move_axis(const struct conversion *c, kiln_var x, int from, int to);

/// Merges the axes from `first` to `last`, inclusive.
kiln_var merge_axes(const struct conversion *c, kiln_var x, int first, int last);

/// Splits `axis` into two axes, the first of size `outer_size`.
kiln_var split_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim outer_size);

/// Reshapes `vector` to broadcast along `axis` of a tensor of rank `rank`.
kiln_var reshape_for_broadcast(const struct conversion *c, kiln_var vector, int axis, int rank);

kiln_var slice_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim start, kiln_dim end);

/// Returns `x`, with a check that `axis` has size `size`.
kiln_var check_axis_size(const struct conversion *c, kiln_var x, int axis, kiln_dim size);

/// x[index] along `axis`, which is removed.
kiln_var select_index(const struct conversion *c, kiln_var x, int axis, int64_t index);

/// [0, 1, ..., count - 1] as i64, shaped to broadcast along `axis` of a tensor of rank `rank`.
kiln_var build_iota(const struct conversion *c, kiln_dim count, int axis, int rank);

/// mask[row, column] = compare(column, row + offset), where `offset` is an i64 scalar.
kiln_var build_diagonal_mask(const struct conversion *c, binary_builder *compare, kiln_dim rows,
                             kiln_dim columns, kiln_var offset);

/// x[..., row, column] where compare(column, row + offset) holds, and 0 elsewhere.
kiln_var build_triangle(const struct conversion *c, kiln_var x, binary_builder *compare,
                        kiln_var offset);

/// Broadcasts the `count` tensors in `vars` to a common shape, in place.
void broadcast_to_common_shape(const struct conversion *c, kiln_var *vars, int count);
