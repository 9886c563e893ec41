// Deformable convolution, in which each tap of each window reads the input at its own offset.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// All tensors are channels-first, with any number of spatial axes.
struct deformable_convolution {
    kiln_var x, filter;
    kiln_var offsets; ///< [batch, offset groups * taps * spatial rank, output sizes...]
    kiln_var mask;    ///< [batch, offset groups * taps, output sizes...], or KILN_NO_VAR.
    kiln_dims strides, dilations;
    kiln_dims padding; ///< For each axis; or all leading and then all trailing pads.
    int group_count, offset_group_count;
};

/// Adds no bias. The input is interpolated linearly, and is 0 outside its bounds.
kiln_var build_deformable_convolution(const struct conversion *c,
                                      const struct deformable_convolution *convolution);
