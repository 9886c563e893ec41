// The choice of algorithm for one Fourier transform, and its tables.
//
// A transform reduces to a complex one of `core_length`, whose prime factors are small:
// - a real signal of even length is a complex one of half that length;
// - a length with large prime factors is a convolution (Bluestein's algorithm).
// A short core transforms several signals at once, one in each vector lane. A long one views its
// signal as a matrix, and transforms the columns and then the rows (the four-step algorithm).
//
// A plan depends on neither the batch size nor the ISA, and so no result does.
#pragma once

#include "base/dim.h"

enum fft_kind { FFT_FORWARD, FFT_INVERSE, FFT_REAL_FORWARD, FFT_REAL_INVERSE };

enum {
    FFT_MAX_RADIX = 127,
    FFT_MAX_SHORT_LENGTH = 1024,
    FFT_MAX_LANES = 8,
    FFT_MAX_PASSES = 40,
};

/// Longer transforms are rejected, so that no size below overflows.
#define FFT_MAX_LENGTH ((int64_t)1 << 40)

/// A mixed-radix transform of vectors.
struct fft_stage {
    int64_t length;
    int64_t roots;                   ///< The table of the `length` roots of unity.
    uint8_t radices[FFT_MAX_PASSES]; ///< From the last pass to the first, and then zeros.
};

/// The tables follow the plan in memory. Each is given as an offset in complex elements from the
/// plan's end. Their exponents have the sign of the transform's direction.
struct fft_plan {
    int64_t kind, length;
    int64_t complex_length; ///< `length`, or half of it for a real signal of even length.
    int64_t core_length;    ///< Above `complex_length` for Bluestein's algorithm.
    /// The complex transform's leading inputs that may be non-zero, and its outputs that are
    /// needed.
    int64_t input_count, output_count;
    /// A short core has only the first. A long one's matrix has stages[0].length rows.
    struct fft_stage stages[2];

    int64_t real_twiddles; ///< Separate the spectra of the even and the odd samples.
    int64_t chirp, filter; ///< Bluestein's chirp, and its filter's conjugated transform.
    /// The four-step twiddle of (row, column) is the product of the block twiddle at
    /// [column / FFT_MAX_LANES][row] and the lane twiddle at [row][column % FFT_MAX_LANES]. A row
    /// of the latter has its real parts, and then its imaginary parts.
    int64_t block_twiddles, lane_twiddles;

    int64_t table_length, scratch_length; ///< In complex elements.
};

static inline bool fft_is_inverse(const struct fft_plan *plan) {
    return plan->kind == FFT_INVERSE || plan->kind == FFT_REAL_INVERSE;
}

static inline bool fft_is_long(const struct fft_plan *plan) {
    return plan->core_length > FFT_MAX_SHORT_LENGTH;
}

static inline bool fft_is_convolution(const struct fft_plan *plan) {
    return plan->core_length != plan->complex_length;
}

/// `length` is from 1 to FFT_MAX_LENGTH.
struct fft_plan fft_create_plan(enum fft_kind kind, int64_t length);

/// Upper bounds on a plan's `table_length` and `scratch_length`, for a dynamic `length`.
dim fft_bound_table_length(dim length);
dim fft_bound_scratch_length(dim length);

/// Fills the tables that follow `plan`, as f32 or f64. `filter` gets the filter itself, which
/// `transform_filter` of kernel.h then transforms.
void fft_fill_tables(struct fft_plan *plan, kiln_dtype dtype);
