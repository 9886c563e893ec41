// Converters for random ops.
#include "frontend/importers/common/random.h"
#include "frontend/importers/paddle/convert.h"

/// Paddle restarts from a non-zero attribute `seed` in every run, so such an op's key is constant.
static kiln_var build_key(const struct conversion *c) {
    double seed = get_float_attribute(c, "seed", 0);
    if (seed == 0)
        return kiln_random_key(c->p, NO_SEED);
    return kiln_constant(c->p, KILN_I64, KILN_SHAPE(3), (int64_t[]){hash_seeds(&seed, 1), 0, 0});
}

static kiln_var convert_uniform(const struct conversion *c) {
    kiln_dtype dtype = paddle_get_dtype_attribute(c, "dtype");
    kiln_var u =
        widen_half(c, kiln_random_uniform(c->p, build_key(c), dtype, get_dims_operand(c, 0), 0, 1));
    kiln_var low = get_scalar_argument(c, 1, "min", kiln_var_dtype(c->p, u));
    kiln_var high = get_scalar_argument(c, 2, "max", kiln_var_dtype(c->p, u));
    return cast_to_dtype(c, build_lerp(c, low, high, u), dtype);
}

static kiln_var convert_gaussian(const struct conversion *c) {
    return kiln_random_normal(c->p, build_key(c), paddle_get_dtype_attribute(c, "dtype"),
                              get_dims_operand(c, 0), get_float_attribute(c, "mean", 0),
                              get_float_attribute(c, "std", 1));
}

static kiln_var convert_randint(const struct conversion *c) {
    kiln_dtype dtype = paddle_get_dtype_attribute(c, "dtype");
    return build_random_integers(c, build_key(c), get_dims_operand(c, 0),
                                 build_scalar(c, dtype, get_float_attribute(c, "low", 0)),
                                 build_scalar(c, dtype, get_float_attribute(c, "high", 0)));
}

static kiln_var convert_randperm(const struct conversion *c) {
    kiln_dim count = get_int_attribute(c, "n", 0);
    kiln_var bits = kiln_random_bits(c->p, build_key(c), KILN_I64, KILN_SHAPE(count)), order;
    kiln_topk(c->p, bits, count, 0, true, &order);
    return cast_to_dtype(c, order, paddle_get_dtype_attribute(c, "dtype"));
}

static kiln_var convert_bernoulli(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), probabilities = widen_half(c, x);
    kiln_assert_all(c->p,
                    kiln_primitive_equal(c->p, kiln_clip(c->p, probabilities, 0, 1), probabilities),
                    "each probability must be from 0 to 1");
    return build_bernoulli(c, build_key(c), probabilities, kiln_var_dtype(c->p, x));
}

/// Takes the largest ratios of a weight to an exponential variate (Efraimidis and Spirakis, 2006).
static kiln_var sample_without_replacement(const struct conversion *c, kiln_var weights,
                                           kiln_dim sample_count) {
    kiln_program *p = c->p;
    kiln_var u = kiln_random_uniform(p, build_key(c), KILN_F64, get_var_shape(c, weights), 0, 1);
    kiln_var variates = apply_with_scalar(c, kiln_multiply, kiln_primitive_log(p, u), -1), indices;
    kiln_topk(p, kiln_primitive_divide(p, weights, variates), sample_count, -1, true, &indices);
    return indices;
}

static kiln_var convert_multinomial(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var weights = cast_to_dtype(c, get_operand(c, 0), KILN_F64);
    kiln_dim sample_count =
        has_operand(c, 1) ? get_int_operand(c, 1) : get_int_attribute(c, "num_samples", 1);
    bool has_replacement = get_bool_attribute(c, "replacement", false);
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater_equal, weights, 0),
                    "each weight must be at least 0");
    kiln_var is_positive = apply_with_scalar(c, kiln_primitive_greater, weights, 0);
    kiln_var positive_counts =
        kiln_reduce_sum(p, kiln_cast(p, is_positive, KILN_I64), KILN_DIMS(-1), false);
    kiln_var min_count = build_dim_scalar(c, KILN_I64, has_replacement ? 1 : sample_count);
    kiln_assert_all(p, kiln_primitive_greater_equal(p, positive_counts, min_count),
                    has_replacement ? "each row must have a positive weight"
                                    : "without replacement, each row must have at least "
                                      "num_samples positive weights");
    return has_replacement ? sample_by_weights(c, build_key(c), weights, sample_count)
                           : sample_without_replacement(c, weights, sample_count);
}

const struct converter paddle_random_converters[] = {
    {"uniform", convert_uniform},
    {"gaussian", convert_gaussian},
    {"randint", convert_randint},
    {"randperm", convert_randperm},
    {"bernoulli", convert_bernoulli},
    {"multinomial", convert_multinomial},
    {0},
};
