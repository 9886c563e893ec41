#include "frontend/importers/common/ranges.h"

#include "base/dim.h"

#include <math.h>

kiln_dim compute_range_length(const struct conversion *c, kiln_var start, kiln_var end,
                              kiln_var step, kiln_dtype float_dtype) {
    kiln_var span = cast_to_dtype(c, kiln_primitive_subtract(c->p, end, start), float_dtype);
    kiln_var steps = kiln_primitive_divide(c->p, span, cast_to_dtype(c, step, float_dtype));
    kiln_var count = kiln_relu(c->p, kiln_cast(c->p, kiln_primitive_ceil(c->p, steps), KILN_I64));
    count = build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, step, 0), count,
                        -1); // An error.
    return read_scalar_as_dim(c, count);
}

kiln_var build_range(const struct conversion *c, kiln_var start, kiln_var end, kiln_var step) {
    return build_range_of_length(c, start, step,
                                 compute_range_length(c, start, end, step, KILN_F64));
}

kiln_var build_range_of_length(const struct conversion *c, kiln_var start, kiln_var step,
                               kiln_dim count) {
    kiln_var indices = kiln_arange(c->p, kiln_var_dtype(c->p, start), count, 0, 1);
    return kiln_add(c->p, kiln_multiply(c->p, indices, step), start);
}

/// If the range's length depends only on constants and shapes, sets `*length` and returns true.
static bool try_get_static_length(const struct conversion *c, bool is_integral, kiln_dim *length) {
    double start = 0, end = 0, step = 0;
    if (!try_get_constant_operand(c, 2, &step))
        return false;
    REQUIRE(step != 0, "step is 0, but must be non-zero");
    bool has_constant_bounds =
        try_get_constant_operand(c, 0, &start) && try_get_constant_operand(c, 1, &end);
    if (has_constant_bounds &&
        (!is_integral || fmax(fabs(start), fabs(end)) < 0x1p52)) { // Exact in a double.
        *length = scalar_from_double(fmax(ceil((end - start) / step), 0), KILN_I64).integer;
        return true;
    }
    if (!is_integral || fabs(step) > INT32_MAX)
        return false;
    kiln_dim low = get_int_operand(c, step < 0), high = get_int_operand(c, step > 0);
    // A data-dependent size is clamped at run time, which would lose the span of two large bounds.
    kiln_dim first = step > 0 ? low : high;
    if (dim_get_block(first) || (fabs(start) > INT32_MAX && dim_get_block(step > 0 ? high : low)))
        return false;
    kiln_dim stride = (kiln_dim)fabs(step), span = kiln_dim_subtract(c->p, high, low);
    *length = kiln_dim_max(c->p, ceil_divide_dim(c, span, stride), 0);
    return true;
}

kiln_var build_range_from_operands(const struct conversion *c, kiln_dtype dtype) {
    bool is_integral = true;
    for (int i = 0; i < 3; i++)
        is_integral &= dtype_is_in(kiln_var_dtype(c->p, get_operand(c, i)), INTEGER_TYPES);
    kiln_dtype wide_dtype = is_integral ? KILN_I64 : KILN_F64;
    kiln_var start = get_scalar_operand(c, 0, wide_dtype),
             step = get_scalar_operand(c, 2, wide_dtype);
    kiln_dim length = 0;
    kiln_var range = try_get_static_length(c, is_integral, &length)
                         ? build_range_of_length(c, start, step, length)
                         : build_range(c, start, get_scalar_operand(c, 1, wide_dtype), step);
    return cast_to_dtype(c, range, dtype);
}

kiln_var convert_range(const struct conversion *c) {
    return build_range_from_operands(c, kiln_var_dtype(c->p, get_operand(c, 0)));
}
