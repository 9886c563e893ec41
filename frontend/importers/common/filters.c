#include "frontend/importers/common/filters.h"

kiln_var build_keys_cubic(const struct conversion *c, kiln_var distance, double a) {
    kiln_program *p = c->p;
    kiln_var square = kiln_multiply(p, distance, distance);
    kiln_var from_two =
        apply_with_scalar(c, kiln_primitive_min, apply_with_scalar(c, kiln_add, distance, -2), 0);
    kiln_var near = apply_with_scalar(
        c, kiln_add, kiln_multiply(p, square, kiln_scale(p, distance, a + 2, -a - 3, true)), 1);
    kiln_var far = kiln_multiply(p, kiln_multiply(p, from_two, from_two),
                                 kiln_scale(p, distance, a, -1, false));
    return kiln_select(p, apply_with_scalar(c, kiln_primitive_less_equal, distance, 1), near, far);
}

kiln_var sum_filter_taps(const struct conversion *c, kiln_var taps, int axis, kiln_var weights) {
    weights = kiln_expand_dims(c->p, cast_to_dtype(c, weights, kiln_var_dtype(c->p, taps)),
                               make_arithmetic_dims(get_var_rank(c, taps) - 2 - axis, 2, 1));
    return kiln_reduce_sum(c->p, kiln_multiply(c->p, taps, weights), KILN_DIMS(axis + 1), false);
}
