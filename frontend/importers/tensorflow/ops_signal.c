// Converters for Fourier transforms along the last axis, and for their complex operands and
// results.
#include "frontend/importers/common/fourier.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/ops_complex.h"

static kiln_var convert_fft(const struct conversion *c) {
    return set_complex_result(c, kiln_fft(c->p, get_complex_operand(c, 0), c->converter->variant));
}

/// An fft_length of 0 gives no bins, where kiln_rfft gives one.
static kiln_var convert_rfft(const struct conversion *c) {
    kiln_dim length = get_int_operand(c, 1);
    kiln_var bins = kiln_rfft(c->p, resize_axis(c, get_operand(c, 0), -1, length));
    kiln_dim bin_count = kiln_dim_min(c->p, count_one_sided_bins(c, length), length);
    return set_complex_result(c, resize_axis(c, bins, -2, bin_count));
}

static kiln_var convert_irfft(const struct conversion *c) {
    return build_inverse_real_transform(c, get_complex_operand(c, 0), get_int_operand(c, 1));
}

const struct converter tensorflow_signal_converters[] = {
    {"FFT", convert_fft},
    {"IFFT", convert_fft, .variant = true},
    {"RFFT", convert_rfft},
    {"IRFFT", convert_irfft},
    {"Complex", convert_complex},
    {"Real", convert_complex_part, .variant = REAL_PART},
    {"Imag", convert_complex_part, .variant = IMAGINARY_PART},
    {"ComplexAbs", convert_complex_part, .variant = COMPLEX_MAGNITUDE},
    {"Angle", convert_complex_part, .variant = COMPLEX_ANGLE},
    {COMPLEX_OP_TYPE, convert_complex_op},
    {0},
};
