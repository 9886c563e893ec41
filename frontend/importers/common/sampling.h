// Sampling an image at a grid of points.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

struct grid_sample_options {
    bool nearest; ///< Nearest-neighbour interpolation if set, and otherwise linear.
    bool align_corners;

    // Only if `nearest` is set.
    bool rounds_ties_away;     ///< Round ties away from zero instead of to the even index.
    bool pads_before_rounding; ///< Whether a point beyond the outermost pixel centre is padding.

    bool cubic; ///< Cubic convolution with a coefficient of -0.75, instead of linear interpolation.
};

/// PyTorch's grid_sample of the op's two operands, with its attribute `padding_mode`. They may
/// differ in type, and have any number of spatial axes.
kiln_var build_grid_sample(const struct conversion *c, struct grid_sample_options options);
