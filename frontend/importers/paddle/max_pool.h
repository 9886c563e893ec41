// Max pooling that also finds the maxima's indices. The input's channels are axis 1.
//
// Both functions return the maxima, and set the op's result 1 to the i32 index of each in the
// flattened spatial axes. Of equal elements, that is the first.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Unless `options` is global or adaptive, it has a stride and two paddings for each spatial axis.
kiln_var pool_with_indices(const struct conversion *c, kiln_var x,
                           const kiln_pool_options *options);

/// Graham's fractional max pooling, with the op's attribute `random_u`. Along an axis whose
/// `kernel_size` is 0, the windows are disjoint and cover the input.
kiln_var pool_fractionally(const struct conversion *c, kiln_var x, kiln_dims output_size,
                           kiln_dims kernel_size);
