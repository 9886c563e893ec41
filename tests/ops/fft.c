// The FFT's plans and its kernel for each ISA. tests/python/fourier.py checks the values.
#include "ops/fft/kernel.h"
#include "tests/support/run.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

Test(fft, the_bounds_for_dynamic_lengths_cover_every_plan) {
    for (int64_t length = 1; length < FFT_MAX_LENGTH; length += 1 + length / 8192 * 400)
        for (enum fft_kind kind = FFT_INVERSE; kind <= FFT_REAL_FORWARD; kind++) {
            struct fft_plan plan = fft_create_plan(kind, length);
            if (plan.table_length > fft_bound_table_length(length) ||
                plan.scratch_length > fft_bound_scratch_length(length))
                cr_assert_fail("length %lld, kind %d", (long long)length, kind);
        }
}

static void *allocate_aligned(size_t size) {
    void *data = NULL;
    cr_assert_eq(posix_memalign(&data, DATA_ALIGNMENT, size), 0);
    return data;
}

/// Each buffer has its exact size, so that a sanitizer detects any access outside it.
static kiln_tensor run_kernels(const struct fft_kernels *kernels, struct fft_plan layout,
                               kiln_tensor x) {
    size_t complex_size = 2 * kiln_dtype_size(x.dtype);
    struct fft_plan *plan = allocate_aligned(sizeof layout + layout.table_length * complex_size);
    void *scratch = allocate_aligned(layout.scratch_length * complex_size);
    *plan = layout;
    fft_fill_tables(plan, x.dtype);
    kernels->transform_filter(plan, scratch);
    kiln_tensor y =
        tensor_random(x.dtype, KILN_SHAPE(x.shape.at[0], fft_get_row_size(plan, false)));
    kernels->transform_rows(plan, x.data, (void *)y.data, x.shape.at[0], scratch, NULL);
    free(scratch);
    free(plan);
    return y;
}

static kiln_tensor run_op(struct fft_plan plan, kiln_tensor x) {
    kiln_program *p = create_test_program();
    kiln_var signals = add_input_like(p, x);
    kiln_var pairs =
        plan.kind == FFT_REAL_FORWARD ? signals : kiln_reshape(p, signals, KILN_SHAPE(0, -1, 2));
    add_output(p, plan.kind == FFT_REAL_FORWARD   ? kiln_rfft(p, signals)
                  : plan.kind == FFT_REAL_INVERSE ? kiln_irfft(p, pairs, plan.length)
                                                  : kiln_fft(p, pairs, plan.kind == FFT_INVERSE));
    return run_program(p, NULL, &x)[0];
}

Test(fft, the_baseline_kernels_give_the_same_bits_as_the_hosts) {
    const int64_t lengths[] = {1, 2, 3, 6, 34, 280, 509, 1143, 2062};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        for (kiln_dtype dtype = KILN_F32; dtype <= KILN_F64; dtype++)
            for (enum fft_kind kind = FFT_FORWARD; kind <= FFT_REAL_INVERSE; kind++) {
                struct fft_plan plan = fft_create_plan(kind, lengths[i]);
                kiln_tensor x = tensor_random(dtype, KILN_SHAPE(9, fft_get_row_size(&plan, true)));
                kiln_tensor y =
                    run_kernels(dtype == KILN_F32 ? &fft_kernels_f32 : &fft_kernels_f64, plan, x);
                size_t size = tensor_count_elements(y) * kiln_dtype_size(dtype);
                cr_expect_eq(memcmp(y.data, run_op(plan, x).data, size), 0, "length %d, kind %d",
                             (int)lengths[i], kind);
            }
}
