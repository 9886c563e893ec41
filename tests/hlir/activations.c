// GELU as an op, and in the forms that exporters write, against its definition in double.
#include "tests/support/run.h"

#include <float.h>
#include <string.h>

enum { FORM_COUNT = 5, POINT_COUNT = 20003 };

static kiln_var add_scalar(kiln_program *p, double value) {
    return add_tensor_constant(p, F32(KILN_SHAPE(1), value));
}

static kiln_var multiply_by_scalar(kiln_program *p, kiln_var x, double factor) {
    return kiln_multiply(p, x, add_scalar(p, factor));
}

/// Returns erf(x / sqrt(2)), or its approximation by tanh.
static kiln_var build_odd_part(kiln_program *p, kiln_var x, bool approximate) {
    if (!approximate)
        return kiln_primitive_erf(p, kiln_primitive_divide(p, x, add_scalar(p, M_SQRT2)));
    kiln_var cube = kiln_primitive_power(p, x, add_scalar(p, 3));
    return kiln_primitive_tanh(
        p, multiply_by_scalar(p, kiln_add(p, x, multiply_by_scalar(p, cube, 0.044715)),
                              sqrt(2 / M_PI)));
}

static kiln_program *build_gelu_forms(kiln_tensor input, bool approximate) {
    kiln_program *p = create_test_program();
    kiln_var x = add_input_like(p, input);
    kiln_var sum = kiln_add(p, build_odd_part(p, x, approximate), add_scalar(p, 1));
    add_output(p, kiln_gelu(p, x, approximate));
    add_output(p, multiply_by_scalar(p, kiln_multiply(p, x, sum), 0.5));
    add_output(p, kiln_multiply(p, multiply_by_scalar(p, x, 0.5), sum));
    add_output(p, kiln_multiply(p, x, kiln_multiply(p, add_scalar(p, 0.5), sum)));
    // The factors do not cancel.
    add_output(p, kiln_multiply(p, multiply_by_scalar(p, sum, 0.25), multiply_by_scalar(p, x, 2)));
    return p;
}

static double compute_gelu(double x, bool approximate) {
    double u = sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
    return x * (1 + (approximate ? tanh(u) : erf(x / M_SQRT2))) / 2;
}

/// The factor of x may err by 2 ULP of 1, and must be exactly 0 or 1 in the far tails.
static bool is_accurate(double x, double actual, double expected) {
    if (isnan(expected))
        return isnan(actual);
    return fabs(x) >= 20 ? actual == expected
                         : fabs(actual - expected) <= 2 * FLT_EPSILON * fabs(x);
}

static void check_gelu_forms(bool approximate) {
    const double special[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 1e6, -1e6, 20, -20, 1e-30};
    const int special_count = sizeof special / sizeof *special;
    kiln_tensor x = tensor_zeros(KILN_F32, KILN_SHAPE(POINT_COUNT));
    for (int i = 0; i < POINT_COUNT; i++)
        tensor_set(x, i, i < special_count ? special[i] : 16.0 * i / POINT_COUNT - 8);
    kiln_program *p = build_gelu_forms(x, approximate);
    for (int t = 0; get_test_target(t); t++) {
        kiln_tensor *y = run_program(p, &(kiln_options){1, get_test_target(t)}, &x);
        for (int i = 0; i < FORM_COUNT * POINT_COUNT; i++) {
            double input = tensor_get(x, i % POINT_COUNT),
                   actual = tensor_get(y[i / POINT_COUNT], i % POINT_COUNT),
                   expected = compute_gelu(input, approximate);
            if (!is_accurate(input, actual, expected))
                cr_assert_fail("form %d on %s: gelu(%a) is %a, expected %a", i / POINT_COUNT,
                               get_test_target(t), input, actual, expected);
        }
    }
    char *dump = kiln_dump(p, NULL, "fusion");
    cr_expect(!strstr(dump, approximate ? "tanh(" : "erf("), "%s", dump);
    kiln_free(dump);
}

Test(activations, gelu_with_erf_is_recognised_and_accurate) {
    check_gelu_forms(false);
}

Test(activations, gelu_with_tanh_is_recognised_and_accurate) {
    check_gelu_forms(true);
}
