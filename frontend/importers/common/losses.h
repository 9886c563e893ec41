// Losses that several formats have.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Returns the negative log-likelihood of each label in operand 1, times its class's weight in the
/// optional operand 2. The classes are along `axis` of `log_likelihoods`, which the labels may lack
/// or have with size 1. A label that equals the attribute `ignore_index` has weight 0. Sets
/// `*total_weight` to the sum of the labels' weights.
kiln_var build_nll_losses(const struct conversion *c, kiln_var log_likelihoods, int axis,
                          kiln_var *total_weight);
