// Distributions that several formats have, composed from the builder's random ops.
//
// `key` is an operand for those ops. A seed in a model becomes that of kiln_random_key.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// The seed of kiln_random_key for an op that has none.
enum { NO_SEED = -1 };

/// Returns a seed for kiln_random_key that depends on all `count` numbers.
kiln_dim hash_seeds(const double *seeds, int count);

/// Uniform integers in [low, high), for scalars `low` and `high` of the result's type, i32 or i64.
/// A run fails unless low < high, or the result is empty.
kiln_var build_random_integers(const struct conversion *c, kiln_var key, kiln_dims shape,
                               kiln_var low, kiln_var high);

/// Standard normal values that are conditioned on a magnitude of at most 2.
kiln_var build_truncated_normal(const struct conversion *c, kiln_var key, kiln_dtype dtype,
                                kiln_dims shape);

/// 1 with the probability in each element of `probabilities`, and otherwise 0.
kiln_var build_bernoulli(const struct conversion *c, kiln_var key, kiln_var probabilities,
                         kiln_dtype dtype);

/// Samples the last axis of the non-negative `weights` with replacement. Returns i64 indices, with
/// `sample_count` as the last size. A row of zeros gives the number of classes.
kiln_var sample_by_weights(const struct conversion *c, kiln_var key, kiln_var weights,
                           kiln_dim sample_count);

/// The same for a matrix of log-probabilities. A class whose logit is not finite is never drawn.
kiln_var sample_by_logits(const struct conversion *c, kiln_var key, kiln_var logits,
                          kiln_dim sample_count);
