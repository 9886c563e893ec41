#include "frontend/importers/paddle/casts.h"

#include "frontend/importers/paddle/convert.h"

#include <math.h>

static bool is_narrow_integer(kiln_dtype dtype) {
    return dtype == KILN_I8 || dtype == KILN_U8 || dtype == KILN_I16;
}

/// Rounds the f32 tensor `x` towards zero, to a value of the 16-bit type `dtype`. Where rounding to
/// nearest increases the magnitude, subtracting between half an ulp and one ulp undoes that.
static kiln_var truncate_to_half(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    bool is_f16 = dtype == KILN_F16;
    double unit_roundoff = is_f16 ? 0x1p-11 : 0x1p-8, min_subnormal = is_f16 ? 0x1p-24 : 0x1p-133;
    double max_finite = is_f16 ? 65504 : 0x1.fep127;
    kiln_var magnitude = kiln_primitive_abs(c->p, x);
    kiln_var finite = apply_with_scalar(c, kiln_primitive_min, magnitude, max_finite);
    kiln_var nearest = widen_half(c, kiln_cast(c->p, finite, dtype));
    kiln_var decrement = apply_with_scalar(
        c, kiln_primitive_max, apply_with_scalar(c, kiln_multiply, nearest, unit_roundoff),
        min_subnormal);
    decrement = build_where(c, kiln_primitive_greater(c->p, nearest, magnitude), decrement, 0);
    kiln_var truncated = kiln_primitive_subtract(c->p, nearest, decrement);
    // Paddle's f16 overflows to infinity; its bf16 only drops bits.
    kiln_var is_finite =
        is_f16 ? apply_with_scalar(c, kiln_primitive_less_equal, magnitude, max_finite)
               : kiln_primitive_isfinite(c->p, magnitude);
    truncated = build_where(c, is_finite, truncated, INFINITY);
    return kiln_cast(c->p, kiln_multiply(c->p, truncated, kiln_primitive_sign(c->p, x)), dtype);
}

kiln_var cast_tensor(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    kiln_dtype source_dtype = kiln_var_dtype(c->p, x);
    if (dtype_is_floating(source_dtype) && is_narrow_integer(dtype))
        x = kiln_cast(c->p, x, KILN_I32);
    if (follows_paddle_2(c) && dtype_is_in(dtype, HALF_TYPES) && source_dtype != dtype)
        return truncate_to_half(c, cast_to_dtype(c, x, KILN_F32), dtype);
    return cast_to_dtype(c, x, dtype);
}

kiln_dtype get_staging_dtype(kiln_dtype dtype) {
    return is_narrow_integer(dtype) || dtype_is_in(dtype, HALF_TYPES) ? KILN_F64 : dtype;
}
