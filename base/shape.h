// Shapes and multidimensional indices.
#pragma once

#include "base/dim_evaluate.h"
#include "base/dim_walk.h"

enum { MAX_RANK = KILN_MAX_RANK };

/// One dim for each axis: the sizes of a tensor, or an index into one. Unused entries are zero.
struct shape {
    int rank;
    dim dims[MAX_RANK];
};

/// Fails if `count` exceeds MAX_RANK.
struct shape shape_from_dims(const dim *dims, int count);
kiln_dims shape_export(const struct shape *shape);

/// Appends an axis of `size`. Fails if the rank would exceed MAX_RANK.
void shape_append(struct shape *shape, dim size);

bool shape_equal(const struct shape *a, const struct shape *b);
bool shape_is_constant(const struct shape *shape);

/// Returns the innermost block that binds a data-dependent symbol of `shape`, or 0 if there is
/// none.
int shape_get_block(const struct shape *shape);

/// The product of the sizes of axes [from, to).
dim shape_get_product(const struct shape *shape, int from, int to);
dim shape_count_elements(const struct shape *shape);

/// Returns (i0, i1, ...), in which index variable k ranges over axis k of `shape`.
struct shape shape_make_identity_index(struct dim_pool *pool, const struct shape *shape);

/// Convert between a multidimensional `index` into `shape` and its row-major `offset`.
dim shape_flatten_index(const struct shape *shape, const struct shape *index);
struct shape shape_unflatten_offset(const struct shape *shape, dim offset);

/// Replace each index variable k below index->rank with index->dims[k], and simplify.
dim dim_substitute_index(dim value, const struct shape *index);
struct shape shape_substitute_index(const struct shape *values, const struct shape *index);

index_var_set shape_get_index_vars(const struct shape *index);
struct shape shape_evaluate(struct bindings *bindings, const struct shape *shape);

/// Inserts `axis` into `axes`, which has `count` entries sorted by decreasing strides[axis] (memory
/// order, outermost first), after those of equal stride. Returns the insertion index.
int insert_axis_by_stride(int *axes, int count, int axis, const double *strides);

/// Return "[batch, 784]" or "f32[batch, 784]". Allocated in the scratch arena.
const char *dims_format(const dim *dims, int count);
const char *shape_format(const struct shape *shape);
const char *tensor_type_format(kiln_dtype dtype, const struct shape *shape);

/// Fails unless the user-supplied `tensor` has a valid dtype and shape. Returns its size in bytes.
size_t tensor_validate(const kiln_tensor *tensor);

/// Fails if `bytes` exceeds KILN_MAX_TENSOR_BYTES.
void check_tensor_byte_limit(int64_t bytes);

/// Returns `shape` with size 1 along the axes that are not in `axes`.
struct shape shape_keep_axes(struct shape shape, index_var_set axes);
