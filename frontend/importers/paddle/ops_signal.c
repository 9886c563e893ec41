// Converters for Fourier transforms of real signals, and for the parts of their complex results.
#include "frontend/importers/common/fourier.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/paddle/convert.h"

/// Along the last axis the result ends in [length, frames]; along axis 0 it starts with [frames,
/// length].
static kiln_var convert_frame(const struct conversion *c) {
    int axis = get_int_attribute(c, "axis", -1), hop = get_int_attribute(c, "hop_length", 0);
    REQUIRE(axis == 0 || axis == -1, "axis is %d, but must be 0 or -1", axis);
    REQUIRE(hop > 0, "hop_length is %d, but must be positive", hop);
    kiln_var frames =
        build_frames(c, get_operand(c, 0), axis, get_int_attribute(c, "frame_length", 0), hop);
    return axis == 0 ? frames : move_axis(c, frames, -1, -2);
}

static kiln_var normalize_transform(const struct conversion *c, kiln_var x, kiln_dim length,
                                    bool is_forward) {
    enum { BACKWARD, FORWARD, ORTHO };
    int mode = GET_ENUM_ATTRIBUTE(c, "normalization", "backward", "forward", "ortho");
    if (mode == (is_forward ? BACKWARD : FORWARD))
        return x;
    kiln_var divisor = build_dim_scalar(c, kiln_var_dtype(c->p, x), length);
    return kiln_primitive_divide(c->p, x,
                                 mode == ORTHO ? kiln_primitive_sqrt(c->p, divisor) : divisor);
}

/// Only the last of `axes` can be one-sided. The inverse transform of a real signal is the
/// conjugate of the forward one.
static kiln_var convert_real_transform(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = get_dims_attribute(c, "axes"), shape = get_var_shape(c, x);
    REQUIRE(axes.count > 0, "axes is empty");
    kiln_dim length = 1;
    for (int i = axes.count - 1; i >= 0; i--) {
        int axis = normalize_axis(axes.at[i], shape.count), last = shape.count - 1;
        length = kiln_dim_multiply(c->p, length, shape.at[axis]);
        x = swap_axes(c, x, axis, last);
        x = i == axes.count - 1
                ? build_real_transform(c, x, get_bool_attribute(c, "onesided", true))
                : kiln_fft(c->p, x, false);
        x = swap_axes(c, x, axis, last);
    }
    bool is_forward = get_bool_attribute(c, "forward", true);
    x = normalize_transform(c, x, length, is_forward);
    return set_complex_result(c, is_forward ? x : build_conjugate(c, x));
}

static kiln_var convert_as_real(const struct conversion *c) {
    return get_complex_operand(c, 0);
}

const struct converter paddle_signal_converters[] = {
    {"frame", convert_frame},
    {"fft_r2c", convert_real_transform},
    {"real", convert_complex_part, .variant = REAL_PART},
    {"imag", convert_complex_part, .variant = IMAGINARY_PART},
    {"angle", convert_complex_part, .variant = COMPLEX_ANGLE},
    {"as_real", convert_as_real},
    {0},
};
