#include "frontend/importers/common/random.h"

#include <math.h>
#include <xxhash.h>

kiln_dim hash_seeds(const double *seeds, int count) {
    return (kiln_dim)(XXH3_64bits(seeds, count * sizeof *seeds) >> 2);
}

// ---- Integers

/// x % divisor, for i64 tensors whose bits are read as unsigned.
static kiln_var build_unsigned_remainder(const struct conversion *c, kiln_var x, kiln_var divisor) {
    kiln_program *p = c->p;
    // For a divisor below 2^63: reduce x / 2, double it, and subtract the divisor if that fits.
    kiln_var half =
        kiln_primitive_bitwise_and(p, apply_with_scalar(c, kiln_primitive_right_shift, x, 1),
                                   kiln_constant(p, KILN_I64, KILN_SCALAR, &(int64_t){INT64_MAX}));
    half = kiln_primitive_mod(p, half, divisor);
    kiln_var doubled = kiln_add(p, kiln_add(p, half, half),
                                apply_with_scalar(c, kiln_primitive_bitwise_and, x, 1));
    kiln_var excess = kiln_primitive_subtract(p, doubled, divisor);
    kiln_var small_remainder =
        kiln_select(p, apply_with_scalar(c, kiln_primitive_less, excess, 0), doubled, excess);
    // For any other, the quotient is 0 or 1.
    kiln_var is_below =
        kiln_primitive_logical_or(p, apply_with_scalar(c, kiln_primitive_greater_equal, x, 0),
                                  kiln_primitive_less(p, x, divisor));
    kiln_var large_remainder = kiln_select(p, is_below, x, kiln_primitive_subtract(p, x, divisor));
    return kiln_select(p, apply_with_scalar(c, kiln_primitive_less, divisor, 0), large_remainder,
                       small_remainder);
}

static kiln_var zero_extend(const struct conversion *c, kiln_var x) {
    return apply_with_scalar(c, kiln_primitive_bitwise_and, kiln_cast(c->p, x, KILN_I64),
                             UINT32_MAX);
}

kiln_var build_random_integers(const struct conversion *c, kiln_var key, kiln_dims shape,
                               kiln_var low, kiln_var high) {
    kiln_program *p = c->p;
    kiln_dtype dtype = kiln_var_dtype(p, low);
    kiln_dims checked_shape = KILN_SHAPE(kiln_dim_min(p, get_element_count(c, shape), 1));
    kiln_assert_all(p, build_broadcast(c, kiln_primitive_less(p, low, high), checked_shape),
                    "the lower bound must be less than the upper bound");
    kiln_var bits = kiln_random_bits(p, key, dtype, shape);
    kiln_var range = kiln_primitive_subtract(p, high, low);
    kiln_var offset = dtype == KILN_I64
                          ? build_unsigned_remainder(c, bits, range)
                          : kiln_primitive_mod(p, zero_extend(c, bits), zero_extend(c, range));
    return kiln_add(p, low, cast_to_dtype(c, offset, dtype));
}

// ---- Other distributions

/// Solves erf(x) = u by Newton's method, from Polya's approximation. Rejection sampling would need
/// a data-dependent number of draws.
kiln_var build_truncated_normal(const struct conversion *c, kiln_var key, kiln_dtype dtype,
                                kiln_dims shape) {
    enum { BOUND = 2, F32_ITERATION_COUNT = 3, F64_ITERATION_COUNT = 4 };
    kiln_program *p = c->p;
    double limit = erf(BOUND / M_SQRT2);
    kiln_var u =
        kiln_random_uniform(p, key, dtype == KILN_F64 ? dtype : KILN_F32, shape, -limit, limit);
    kiln_var x = kiln_primitive_log(p, build_one_minus(c, kiln_multiply(p, u, u)));
    x = kiln_multiply(p, kiln_primitive_sign(p, u),
                      kiln_primitive_sqrt(p, apply_with_scalar(c, kiln_multiply, x, -M_PI_4)));
    for (int i = 0; i < (dtype == KILN_F64 ? F64_ITERATION_COUNT : F32_ITERATION_COUNT); i++) {
        kiln_var inverse_slope = apply_with_scalar(
            c, kiln_multiply, kiln_primitive_exp(p, kiln_multiply(p, x, x)), 1 / M_2_SQRTPI);
        kiln_var residual = kiln_primitive_subtract(p, u, kiln_primitive_erf(p, x));
        x = kiln_add(p, x, kiln_multiply(p, residual, inverse_slope));
    }
    x = kiln_clip(p, apply_with_scalar(c, kiln_multiply, x, M_SQRT2), -BOUND, BOUND);
    return cast_to_dtype(c, x, dtype);
}

kiln_var build_bernoulli(const struct conversion *c, kiln_var key, kiln_var probabilities,
                         kiln_dtype dtype) {
    probabilities = widen_half(c, probabilities);
    kiln_var u = kiln_random_uniform(c->p, key, kiln_var_dtype(c->p, probabilities),
                                     get_var_shape(c, probabilities), 0, 1);
    return cast_to_dtype(c, kiln_primitive_less(c->p, u, probabilities), dtype);
}

kiln_var sample_by_weights(const struct conversion *c, kiln_var key, kiln_var weights,
                           kiln_dim sample_count) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, weights);
    int last = normalize_axis(-1, shape.count);
    kiln_var cumulative = kiln_cumsum(p, cast_to_dtype(c, weights, KILN_F64), last, false, false);
    shape.at[last] = sample_count;
    kiln_var thresholds = kiln_multiply(p, kiln_random_uniform(p, key, KILN_F64, shape, 0, 1),
                                        kiln_reduce_max(p, cumulative, KILN_DIMS(last), true));
    kiln_var is_passed =
        kiln_primitive_less_equal(p, kiln_expand_dims(p, cumulative, KILN_DIMS(last)),
                                  kiln_expand_dims(p, thresholds, KILN_DIMS(last + 1)));
    return kiln_reduce_sum(p, kiln_cast(p, is_passed, KILN_I64), KILN_DIMS(last + 1), false);
}

kiln_var sample_by_logits(const struct conversion *c, kiln_var key, kiln_var logits,
                          kiln_dim sample_count) {
    kiln_program *p = c->p;
    get_shape_of_rank(c, logits, 2);
    logits = widen_half(c, logits);
    kiln_var is_finite = kiln_primitive_isfinite(p, logits);
    kiln_var maxima =
        kiln_reduce_max(p, build_where(c, is_finite, logits, -INFINITY), KILN_DIMS(1), true);
    kiln_var weights = kiln_primitive_exp(p, kiln_primitive_subtract(p, logits, maxima));
    kiln_var indices =
        sample_by_weights(c, key, build_where(c, is_finite, weights, 0), sample_count);
    kiln_var class_count =
        build_dim_scalar(c, kiln_var_dtype(p, indices), get_axis_size(c, logits, 1));
    return kiln_check_indices(p, indices, class_count); // Fails if there is no class.
}
