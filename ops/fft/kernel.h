// The Fourier transform's kernels. kernel.c is compiled once for each element type and ISA, and
// all ISAs give the same bits.
#pragma once

#include "base/cancellation.h"
#include "ops/fft/plan.h"

struct fft_kernels {
    /// Completes the tables that fft_fill_tables began.
    void (*transform_filter)(struct fft_plan *plan, void *scratch);

    /// Transforms `row_count` consecutive signals. `cancellation` may be NULL.
    void (*transform_rows)(const struct fft_plan *plan, const void *input, void *output,
                           int64_t row_count, void *scratch, struct cancellation *cancellation);
};

/// The last two exist only on x86-64.
extern const struct fft_kernels fft_kernels_f32, fft_kernels_f64, fft_kernels_f32_avx2,
    fft_kernels_f64_avx2;

/// The number of real elements in one signal's input, or else in its output.
static inline int64_t fft_get_row_size(const struct fft_plan *plan, bool is_input) {
    if (plan->kind < FFT_REAL_FORWARD)
        return 2 * plan->length;
    return is_input == (plan->kind == FFT_REAL_FORWARD) ? plan->length : plan->length / 2 * 2 + 2;
}
