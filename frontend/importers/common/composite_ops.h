// Activations, reductions and normalisations that several formats have, composed from builder ops.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

// ---- Converters for unary ops without attributes

kiln_var convert_square(const struct conversion *c);
kiln_var convert_softsign(const struct conversion *c);
kiln_var convert_default_softplus(const struct conversion *c);

/// These three cast an integer operand to f32.
kiln_var convert_reciprocal(const struct conversion *c);
kiln_var convert_expm1(const struct conversion *c);
kiln_var convert_log1p(const struct conversion *c);

/// Returns the first operand, cast to f32 unless it is floating-point.
kiln_var get_float_operand(const struct conversion *c);

// ---- Activations

/// x > threshold ? x : else_value
kiln_var build_threshold(const struct conversion *c, kiln_var x, double threshold,
                         kiln_var else_value);

/// x > 0 ? x : alpha * (exp(x / width) - 1), where x is the first operand.
kiln_var build_elu(const struct conversion *c, double alpha, double width);

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

/// x > threshold ? x : log(1 + exp(x))
kiln_var build_softplus(const struct conversion *c, kiln_var x, double threshold);
enum { SOFTPLUS_LINEAR_THRESHOLD = 40 }; // Above it, softplus(x) rounds to x even in f64.

kiln_var build_mish(const struct conversion *c, kiln_var x, double threshold);

// ---- Reductions. An empty `axes` means all axes.

/// Applies the converter's `builder_op`, which must be a reduction.
kiln_var reduce_with_builder_op(const struct conversion *c, kiln_var x, kiln_dims axes,
                                bool keep_dims);

/// The mean of integers is truncated.
kiln_var build_reduce_mean(const struct conversion *c, kiln_var x, kiln_dims axes, bool keep_dims);
kiln_var build_p_norm(const struct conversion *c, kiln_var x, double order, kiln_dims axes,
                      bool keep_dims);
kiln_var build_log_sum_exp(const struct conversion *c, kiln_var x, kiln_dims axes, bool keep_dims);

/// log(exp(a) + exp(b)), elementwise and without overflow.
kiln_var build_log_add_exp(const struct conversion *c, kiln_var a, kiln_var b);

/// x - max(x) is clamped to at least -max_distance.
kiln_var build_log_softmax(const struct conversion *c, kiln_var x, kiln_dims axes,
                           double max_distance);

/// Returns the variance and sets `*mean`. Both keep `axes`, with size 1.
kiln_var build_variance(const struct conversion *c, kiln_var x, kiln_dims axes, kiln_var *mean);

// ---- Normalisation

/// x / sqrt(mean(x^2) + epsilon), with the mean along `axes`.
kiln_var normalize_by_rms(const struct conversion *c, kiln_var x, kiln_dims axes, double epsilon);

/// Normalises each of `group_count` groups of channels of each NCHW image.
kiln_var normalize_channel_groups(const struct conversion *c, kiln_var x, kiln_dim group_count,
                                  double epsilon);

/// Adds operand `operand_index`, if present, along the NCHW channel axis.
kiln_var add_channel_bias(const struct conversion *c, kiln_var x, int operand_index);

/// Multiplies by operand 1 and adds operand 2, each if present, along the NCHW channel axis.
kiln_var apply_channel_affine(const struct conversion *c, kiln_var x);

/// Local response normalisation along `axis`:
/// y[i] = x[i] / (bias + alpha * sum(x[j]^2 for i - before <= j <= i + after))^beta
struct lrn_options {
    int axis;
    int64_t before, after;
    double bias, alpha, beta;
};
kiln_var build_lrn(const struct conversion *c, kiln_var x, struct lrn_options options);
