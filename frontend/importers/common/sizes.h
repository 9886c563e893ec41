// Shapes, axes and lists of sizes. Nothing here adds an instruction.
#pragma once

#include "frontend/importers/common/conversion.h"

/// These fail if the builder has an error, since a failed call's result would appear to have rank
/// 0.
kiln_dims get_var_shape(const struct conversion *c, kiln_var x);
int get_var_rank(const struct conversion *c, kiln_var x);

/// Returns the shape of `x`. Fails unless its rank is `rank`.
kiln_dims get_shape_of_rank(const struct conversion *c, kiln_var x, int rank);

/// The product of the sizes of axes [from, to), and of all of them.
kiln_dim multiply_dims(const struct conversion *c, kiln_dims shape, int from, int to);
kiln_dim get_element_count(const struct conversion *c, kiln_dims shape);

/// These fail if `axis` is dynamic or out of range. normalize_axis adds `rank` to a negative one.
int get_constant_axis(kiln_dim axis);
int normalize_axis(kiln_dim axis, int rank);

/// Like normalize_axis, but `axis` may be dynamic.
kiln_dim normalize_dynamic_axis(const struct conversion *c, kiln_dim axis, int rank);

/// Casts `number` to a constant dim. A value in the range reserved for symbolic handles becomes
/// INT64_MIN.
kiln_dim make_constant_dim(scalar number, kiln_dtype dtype);

/// Fails if `list` has more than KILN_MAX_DIMS entries.
kiln_dims make_dims_from_ints(kiln_ints list);

/// first + i * step for i in [0, count).
kiln_dims make_arithmetic_dims(int count, kiln_dim first, kiln_dim step);

/// Returns entries [from, to) of `list`.
kiln_dims slice_dims(kiln_dims list, int from, int to);
kiln_dims insert_dim(kiln_dims shape, int axis, kiln_dim size);

/// These return a symbolic expression that is 1 if the condition holds, and otherwise 0.
kiln_dim is_dim_negative(const struct conversion *c, kiln_dim size);
kiln_dim are_dims_equal(const struct conversion *c, kiln_dim a, kiln_dim b);

/// index < 0 ? index + size : index
kiln_dim wrap_negative_index(const struct conversion *c, kiln_dim index, kiln_dim size);
kiln_dim ceil_divide_dim(const struct conversion *c, kiln_dim size, kiln_dim divisor);

/// Returns the size of `x` along `axis`, which may be dynamic.
kiln_dim get_axis_size(const struct conversion *c, kiln_var x, kiln_dim axis);

/// `replacement` if `size` is -1, which may be known only at run time, and otherwise `size`.
kiln_dim replace_minus_one(const struct conversion *c, kiln_dim size, kiln_dim replacement);
