// Rectangular parts of a checkpoint's tensors. A partitioned variable is restored from one, and a
// sharding policy may store any tensor as several.
#pragma once

#include "base/file.h"
#include "kiln/program.h"
#include "tensorflow.pb-c.h"

struct tensor_slice {
    kiln_dims start, shape;
};

struct tensor_slice make_whole_slice(kiln_dims shape);

/// Returns the slice that RestoreV2's `spec` selects of the tensor `key`, which has `shape`. An
/// empty `spec` selects all of it, and "6 4 2,3:-" selects 3 rows from row 2 of a 6 by 4 matrix.
struct tensor_slice parse_slice_spec(const char *spec, const char *key, kiln_dims shape);

/// Converts `stored`, a slice of the tensor `key`. Fails unless it is inside `shape`.
struct tensor_slice convert_stored_slice(const Tf__Slice *stored, const char *key, kiln_dims shape);

/// Returns the key of the index entry for `stored`, which convert_stored_slice has accepted.
struct bytes encode_slice_key(const Tf__Slice *stored, const char *key);

bool are_slices_equal(const struct tensor_slice *a, const struct tensor_slice *b);
struct tensor_slice intersect_slices(const struct tensor_slice *a, const struct tensor_slice *b);

/// Copies the elements that are in both slices. Each buffer holds its slice in row-major order.
void copy_slice_intersection(void *destination, const struct tensor_slice *destination_slice,
                             const void *source, const struct tensor_slice *source_slice,
                             size_t element_size);
