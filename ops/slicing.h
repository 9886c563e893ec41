// The attributes that select a slice, shared by `slice` and `update_slice`.
#pragma once

#include "ops/op.h"

#define SLICE_ATTRIBUTES                                                                           \
    ATTRIBUTES(OPTIONAL_INTS("axes"), REQUIRED("starts", INTS), REQUIRED("ends", INTS),            \
               OPTIONAL_INTS("strides"))

/// `count` indices along `axis`: start, start + step, and so on.
struct slice_range {
    int axis;
    dim start, count;
    int64_t step;
};

/// Checks the list attributes, and returns the number of sliced axes.
int count_sliced_axes(const struct lowering *lowering, int rank);

/// Returns the indices that entry `entry` of the lists selects from a tensor of `shape`.
struct slice_range get_slice_range(const struct lowering *lowering, const struct shape *shape,
                                   int entry);
