// The memory of a tensor that has spare capacity along one axis: equal rows at a constant stride.
#pragma once

#include "base/shape.h"

/// A dense tensor is one row.
struct row_layout {
    int64_t row_count, row_bytes;
    int64_t stride; ///< In bytes.
};

static inline struct row_layout make_dense_layout(int64_t bytes) {
    return (struct row_layout){1, bytes, bytes};
}

/// Returns the layout of a tensor of constant `shape` in a dense array whose size along `axis` is
/// `axis_capacity`, which must be at least the tensor's. Fails if that array is too large.
struct row_layout make_row_layout(kiln_dtype dtype, const struct shape *shape, int axis,
                                  int64_t axis_capacity);

/// Returns the bytes from the start of the first row to the end of the last.
static inline int64_t row_layout_get_span(struct row_layout layout) {
    return (layout.row_count - 1) * layout.stride + layout.row_bytes;
}

/// Copies the rows of `layout`, which start every `source_stride` bytes in `source` and every
/// `destination_stride` bytes in `destination`.
void copy_rows(struct row_layout layout, void *destination, int64_t destination_stride,
               const void *source, int64_t source_stride);
