// Checks for the inputs that TensorFlow's kernels reject and the builder's ops accept.
//
// Each fails a run, naming the node. One that follows from constants or shapes launches no kernel.
#pragma once

#include "frontend/importers/common/conversion.h"

void assert_sizes_equal(const struct conversion *c, kiln_dim a, kiln_dim b, const char *message);
void assert_size_at_most(const struct conversion *c, kiln_dim a, kiln_dim b, const char *message);

/// Returns `indices`, for one of the builder's gathers or scatters along an axis of `size`. That
/// then fails on a negative index, instead of counting it from the end.
kiln_var check_index_range(const struct conversion *c, kiln_var indices, kiln_dim size);
