// Converters for window functions and Fourier transforms.
#include "frontend/importers/common/fourier.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// ---- Windows

enum { HANN, HAMMING, BLACKMAN };

static kiln_var convert_window(const struct conversion *c) {
    enum { ADJUSTABLE_OPSET = 29 };
    double coefficients[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    if (c->op->opset_version >= ADJUSTABLE_OPSET) {
        coefficients[HAMMING][0] = get_float_attribute(c, "alpha", 0.54);
        coefficients[HAMMING][1] = -get_float_attribute(c, "beta", 0.46);
    }
    kiln_program *p = c->p;
    kiln_dim size = get_int_operand(c, 0);
    kiln_dim period = kiln_dim_subtract(p, size, !get_bool_attribute(c, "periodic", true));
    kiln_var angles =
        kiln_primitive_divide(p, kiln_arange(p, KILN_F64, size, 0, 2 * M_PI),
                              build_dim_scalar(c, KILN_F64, kiln_dim_max(p, period, 1)));
    kiln_var sum = build_scalar_like(c, angles, coefficients[c->converter->variant][0]);
    for (int i = 1; i < 3; i++) {
        kiln_var wave = kiln_primitive_cos(p, apply_with_scalar(c, kiln_multiply, angles, i));
        sum = kiln_add(
            p, sum,
            apply_with_scalar(c, kiln_multiply, wave, coefficients[c->converter->variant][i]));
    }
    return cast_to_dtype(c, sum, get_dtype_attribute(c, "output_datatype", KILN_F32));
}

// ---- Transforms

static bool has_arctangent(const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        if (op->is_live && strcmp(op->type, "Atan") == 0)
            return true;
        FOR_EACH (nested_block, op->blocks)
            if (has_arctangent(nested_block))
                return true;
    }
    return false;
}

static bool may_compute_phases(const struct conversion *c) {
    while (c->outer)
        c = c->outer;
    return has_arctangent(&c->graph->root_block);
}

/// Exported forms of atan2 divide the imaginary part by the real one, and test whether it is above
/// 0, so they rely on rounding errors. A negligible offset gives PyTorch's phase without those: pi
/// for a negative real bin, and 0 instead of NaN for a zero bin.
static kiln_var offset_real_bins(const struct conversion *c, kiln_var bins) {
    const double relative_offset = 0x1p-60;
    kiln_program *p = c->p;
    kiln_var peaks = kiln_reduce_max(p, kiln_primitive_abs(p, bins), KILN_DIMS(-2, -1), true);
    // For each part, the sign that the real part must have for the offset to replace it.
    kiln_var signs =
        build_constant(c, kiln_var_dtype(p, bins), KILN_SHAPE(2), (double[]){0, -1}, 2);
    kiln_var is_offset = kiln_primitive_logical_and(
        p, kiln_primitive_equal(p, kiln_primitive_sign(p, slice_axis(c, bins, -1, 0, 1)), signs),
        apply_with_scalar(c, kiln_primitive_equal, slice_axis(c, bins, -1, 1, 2), 0));
    return kiln_select(p, is_offset, apply_with_scalar(c, kiln_multiply, peaks, relative_offset),
                       bins);
}

/// Transforms `x`, of shape [..., samples, 1 or 2], zero-padded or truncated to `length` samples.
static kiln_var build_dft(const struct conversion *c, kiln_var x, kiln_dim length, bool one_sided,
                          bool inverse) {
    kiln_dim part_count = get_axis_size(c, x, -1);
    REQUIRE(!kiln_dim_is_constant(part_count) || part_count == 1 || part_count == 2,
            "the last axis of the input has size %" PRId64 ", but must have size 1 or 2",
            part_count);
    if (inverse && one_sided)
        return kiln_expand_dims(
            c->p, build_inverse_real_transform(c, resize_axis(c, x, -1, 2), length), KILN_DIMS(-1));
    x = resize_axis(c, x, -2, length);
    if (part_count == 1 && !inverse) {
        x = build_real_transform(c, select_index(c, x, -1, 0), one_sided);
        return may_compute_phases(c) ? offset_real_bins(c, x) : x;
    }
    x = kiln_fft(c->p, resize_axis(c, x, -1, 2), inverse);
    return one_sided ? resize_axis(c, x, -2, count_one_sided_bins(c, length)) : x;
}

static kiln_var convert_dft(const struct conversion *c) {
    enum { AXIS_OPERAND_OPSET = 20 };
    kiln_var x = get_operand(c, 0);
    bool one_sided = get_bool_attribute(c, "onesided", false);
    bool inverse = get_bool_attribute(c, "inverse", false);
    REQUIRE(get_var_rank(c, x) >= 2,
            "input has rank %d, but must have at least 2 axes: samples and complex components",
            get_var_rank(c, x));
    kiln_dim axis =
        has_operand(c, 2)
            ? get_int_operand(c, 2)
            : get_int_attribute(c, "axis", c->op->opset_version < AXIS_OPERAND_OPSET ? 1 : -2);
    x = swap_axes(c, x, axis, -2);
    kiln_dim length = get_axis_size(c, x, -2);
    if (has_operand(c, 1))
        length = get_int_operand(c, 1);
    else if (one_sided && inverse)
        length = kiln_dim_multiply(c->p, kiln_dim_subtract(c->p, length, 1), 2);
    return swap_axes(c, build_dft(c, x, length, one_sided, inverse), axis, -2);
}

static kiln_var convert_stft(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0), window = get_optional_operand(c, 2);
    x = get_var_rank(c, x) == 2 ? kiln_expand_dims(p, x, KILN_DIMS(2)) : x;
    kiln_dim sample_count = get_shape_of_rank(c, x, 3).at[1];
    kiln_dim length = window.id           ? get_axis_size(c, window, 0)
                      : has_operand(c, 3) ? get_int_operand(c, 3)
                                          : sample_count;
    x = build_frames(c, x, 1, length, kiln_dim_max(p, get_int_operand(c, 1), 1));
    if (window.id)
        x = kiln_multiply(p, x, reshape_for_broadcast(c, window, 2, 4));
    return build_dft(c, x, length, get_bool_attribute(c, "onesided", true), false);
}

const struct converter onnx_signal_converters[] = {
    {"HannWindow", convert_window, .variant = HANN},
    {"HammingWindow", convert_window, .variant = HAMMING},
    {"BlackmanWindow", convert_window, .variant = BLACKMAN},
    {"DFT", convert_dft},
    {"STFT", convert_stft},
    {0},
};
