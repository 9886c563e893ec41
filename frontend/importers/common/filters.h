// Resampling one axis of a tensor with an interpolation filter.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Keys's cubic convolution kernel, with free coefficient `a`, at a non-negative `distance`.
kiln_var build_keys_cubic(const struct conversion *c, kiln_var distance, double a);

/// Returns the weighted sum along axis `axis + 1` of `taps`. `weights` has the sizes of axes `axis`
/// and `axis + 1`.
kiln_var sum_filter_taps(const struct conversion *c, kiln_var taps, int axis, kiln_var weights);
