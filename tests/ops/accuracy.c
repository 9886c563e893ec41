// The worst error of each transcendental function, in units in the last place. Setting
// KILN_TEST_ULP_POINTS widens the sample to that many points, and prints the errors.
#include "tests/support/run.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ULP_ERROR = 4, BATCH_SIZE = 1 << 15 };

struct function {
    const char *op;
    double span; ///< The function varies most in [-span, span].
    double (*unary)(double);
    long double (*long_unary)(long double);
    double (*binary)(double, double);
    long double (*long_binary)(long double, long double);
};

static double compute_rsqrt(double x) {
    return 1 / sqrt(x);
}

static long double compute_rsqrtl(long double x) {
    return 1 / sqrtl(x);
}

static double compute_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static long double compute_sigmoidl(long double x) {
    return 1 / (1 + expl(-x));
}

#define PRIMITIVE(name, span) {"primitive_" #name, span, name, name##l}

static const struct function functions[] = {
    PRIMITIVE(exp, 10),
    PRIMITIVE(erf, 6),
    {"erfc", 28, erfc, erfcl},
    PRIMITIVE(sqrt, 4),
    {"primitive_rsqrt", 4, compute_rsqrt, compute_rsqrtl},
    PRIMITIVE(log, 4),
    PRIMITIVE(log2, 4),
    PRIMITIVE(log10, 10),
    PRIMITIVE(sin, 130),
    PRIMITIVE(cos, 130),
    PRIMITIVE(tan, 130),
    PRIMITIVE(sinh, 10),
    PRIMITIVE(cosh, 10),
    PRIMITIVE(tanh, 4),
    PRIMITIVE(asin, 1),
    PRIMITIVE(acos, 1),
    PRIMITIVE(atan, 4),
    PRIMITIVE(asinh, 4),
    PRIMITIVE(acosh, 4),
    PRIMITIVE(atanh, 1),
    {"primitive_power", 10, .binary = pow, powl},
    {"atan2", 4, .binary = atan2, atan2l},
    {"sigmoid", 20, compute_sigmoid, compute_sigmoidl},
};

struct format {
    kiln_dtype dtype;
    int digits, min_exponent, max_exponent; ///< The exponents are those of normal numbers.
    double max_value;
};

static const struct format f32 = {KILN_F32, FLT_MANT_DIG, FLT_MIN_EXP - 1, FLT_MAX_EXP - 1,
                                  FLT_MAX};
static const struct format f64 = {KILN_F64, DBL_MANT_DIG, DBL_MIN_EXP - 1, DBL_MAX_EXP - 1,
                                  DBL_MAX};

// ---- The sample

static double apply_random_sign(double x) {
    return random_below(2) ? x : -x;
}

/// Uniform between -limit and limit, with every bit of its fraction random.
static double sample_uniform(double limit) {
    double unit = (random_below(1 << 30) + random_below(1 << 30) * 0x1p-30) * 0x1p-30;
    return apply_random_sign(limit * unit);
}

/// Equally likely in each binade, from the least subnormal to the largest number.
static double sample_any_binade(const struct format *format) {
    int lowest = format->min_exponent - format->digits + 1;
    double fraction = sample_uniform(1);
    return ldexp(fraction + copysign(1, fraction),
                 lowest + random_below(format->max_exponent - lowest + 1));
}

static double sample_near(double x, const struct format *format) {
    return x * (1 + sample_uniform(ldexp(1, -random_below(format->digits + 1))));
}

/// The magnitude just beyond which exp(-x) underflows to 0.
static double get_exp_range(const struct format *format) {
    return (format->digits - format->min_exponent + 2) * M_LN2;
}

static double sample_point(const struct function *f, const struct format *format) {
    // Where functions have a pole or a zero, and where exp and then sinh overflow.
    const double edges[] = {1, 1, log(format->max_value), log(format->max_value) + M_LN2};
    switch (random_below(8)) {
    case 0:
    case 1: return sample_any_binade(format);
    case 2: return sample_uniform(get_exp_range(format));
    case 3: return sample_near(apply_random_sign(edges[random_below(4)]), format);
    case 4: return sample_near(M_PI_2 * rint(sample_uniform(ldexp(1, random_below(40)))), format);
    case 5: return sample_uniform(ldexp(1, -random_below(format->digits)));
    default: return sample_uniform(f->span);
    }
}

/// Most random pairs have a power of 0, infinity or NaN, so half of the exponents avoid those.
static double sample_exponent(const struct function *f, const struct format *format, double base) {
    if (random_below(2))
        return sample_point(f, format);
    double logarithm = random_below(4) ? sample_uniform(get_exp_range(format))
                                       : sample_near(log(format->max_value), format);
    double exponent = logarithm / log(fabs(base));
    return base < 0 ? rint(exponent) : exponent;
}

/// Starts with every pair of special values.
static void fill_sample(const struct function *f, const struct format *format, kiln_tensor x,
                        kiln_tensor y) {
    double normal = ldexp(1, format->min_exponent), epsilon = ldexp(1, 1 - format->digits);
    const double special[] = {0,           normal * epsilon,  normal,   0.5, 1 - epsilon / 2,
                              1,           1 + epsilon,       2,        3,   2 / epsilon - 1,
                              2 / epsilon, format->max_value, INFINITY, NAN};
    const int count = 2 * sizeof special / sizeof *special;
    for (int i = 0; i < count * count; i++) {
        int first = i / count, second = i % count;
        tensor_set(x, i, first % 2 ? -special[first / 2] : special[first / 2]);
        tensor_set(y, i, second % 2 ? -special[second / 2] : special[second / 2]);
    }
    for (int i = count * count; i < BATCH_SIZE; i++) {
        tensor_set(x, i, sample_point(f, format));
        if (f->binary)
            tensor_set(y, i,
                       f->binary == pow ? sample_exponent(f, format, tensor_get(x, i))
                                        : sample_point(f, format));
    }
}

// ---- Measuring

static long double compute_reference(const struct function *f, kiln_dtype dtype, double x,
                                     double y) {
    if (dtype == KILN_F32)
        return f->binary ? f->binary(x, y) : f->unary(x);
    return f->binary ? f->long_binary(x, y) : f->long_unary(x);
}

/// NaN, infinities, zeros and signs must be exact. A result that overflows counts as the successor
/// of the largest finite number.
static double compute_ulp_error(double actual, long double exact, const struct format *format) {
    if (isnan(exact) || isnan(actual))
        return isnan(exact) && isnan(actual) ? 0 : INFINITY;
    if (!signbit(exact) != !signbit(actual))
        return INFINITY;
    if (isinf(exact) || exact == 0)
        return actual == exact ? 0 : INFINITY;
    long double limit = ldexpl(1, format->max_exponent + 1);
    long double difference = fminl(fabs(actual), limit) - fminl(fabsl(exact), limit);
    double exponent = fmin(fmax(ilogbl(exact), format->min_exponent), format->max_exponent);
    return (double)ldexpl(fabsl(difference), format->digits - 1 - (int)exponent);
}

struct worst_case {
    double error, x, y, result;
    const char *target;
};

static void measure_batch(const struct function *f, const struct format *format,
                          struct worst_case *worst) {
    kiln_tensor x = tensor_zeros(format->dtype, KILN_SHAPE(BATCH_SIZE)),
                y = tensor_zeros(format->dtype, KILN_SHAPE(BATCH_SIZE));
    fill_sample(f, format, x, y);
    long double *exact = test_allocate(BATCH_SIZE * sizeof *exact);
    for (int i = 0; i < BATCH_SIZE; i++)
        exact[i] = compute_reference(f, format->dtype, tensor_get(x, i), tensor_get(y, i));
    kiln_program *p = kiln_program_create();
    kiln_var operands[] = {add_input_like(p, x), f->binary ? add_input_like(p, y) : KILN_NO_VAR};
    add_output(p, kiln_append(p, &(kiln_instruction){f->op, operands, f->binary ? 2 : 1}));
    for (int t = 0; get_test_target(t); t++) {
        kiln_tensor *z = run_program(p, &(kiln_options){1, get_test_target(t)}, TENSORS(x, y));
        for (int i = 0; i < BATCH_SIZE; i++) {
            double result = tensor_get(*z, i), error = compute_ulp_error(result, exact[i], format);
            if (error > worst->error)
                *worst = (struct worst_case){error, tensor_get(x, i), tensor_get(y, i), result,
                                             get_test_target(t)};
        }
    }
    kiln_program_destroy(p);
    release_test_memory();
}

static void measure_all(const struct format *format) {
    const char *requested_points = getenv("KILN_TEST_ULP_POINTS");
    long point_count = requested_points ? strtol(requested_points, NULL, 10) : BATCH_SIZE;
    cr_assert_gt(point_count, 0, "KILN_TEST_ULP_POINTS is %s, but must be a positive number",
                 requested_points);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        const struct function *f = &functions[i];
        struct worst_case worst = {.target = "every target"};
        for (long measured_count = 0; measured_count < point_count; measured_count += BATCH_SIZE)
            measure_batch(f, format, &worst);
        const char *line = test_format("%s %-16s %.3f ULP on %s: (%a, %a) gives %a",
                                       kiln_dtype_name(format->dtype), f->op, worst.error,
                                       worst.target, worst.x, worst.y, worst.result);
        cr_expect_leq(worst.error, MAX_ULP_ERROR, "%s", line);
        if (requested_points)
            fprintf(stderr, "%s\n", line);
    }
}

Test(accuracy, f32_functions_against_double) {
    measure_all(&f32);
}

Test(accuracy, f64_functions_against_long_double) {
    measure_all(&f64);
}
