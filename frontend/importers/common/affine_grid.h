// The sampling grid of an affine transform.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// PyTorch's affine_grid. `shape` is that of the sampled result: NCHW or NCDHW.
kiln_var build_affine_grid(const struct conversion *c, kiln_var theta, kiln_dims shape,
                           bool align_corners);
